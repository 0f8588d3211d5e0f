"""The error that users are meant to read."""


class UsageError(ValueError):
    """Bad input. The command line prints the message alone, without a traceback."""


class ContractError(Exception):
    """A user's part gave something that it must not, such as a reward that is not a number."""
