"""The error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class UsageError(ValueError):
    """Bad input. The command line prints the message alone, without a traceback."""


class ContractError(Exception):
    """A user's part gave something that it must not, such as a reward that is not a number."""


class FrozenValueError(ContractError):
    """Compiled code holds a Python value as it was traced, and another part has changed it."""

    reason = "a Python value that compiled code reads is changed by another part as it runs"

    def __init__(self) -> None:
        super().__init__(f"{self.reason}; keep it in a buffer, or write learner=torch")


@contextmanager
def naming(place: str | None) -> Iterator[None]:
    """Start the message of a `UsageError` with where its cause was written."""
    try:
        yield
    except UsageError as error:
        if place is None:
            raise
        raise UsageError(f"{place}: {error}") from None
