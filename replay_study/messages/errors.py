"""The error that users are meant to read."""


class UsageError(ValueError):
    """Bad input. The command line prints the message alone, without a traceback."""
