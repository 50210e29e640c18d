"""The error that commands report as the user's to fix."""


class InputError(ValueError):
    """A config, option or folder that cannot be used. The message says what to change."""
