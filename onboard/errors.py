"""The error that is the user's to fix."""


class InputError(ValueError):
    """Bad input or configuration. The message names the cause and the fix."""
