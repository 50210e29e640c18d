"""Comparisons with a plain baseline and with peers. Run them from the repository's root."""
