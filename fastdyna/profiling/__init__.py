"""Measures where an experiment's time and memory go."""
