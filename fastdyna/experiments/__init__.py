"""From a config to stored results. Importing this package does not import JAX."""
