"""Report an exception in a user's code in one line, with the place in their own file."""

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from replay_study.messages.errors import ContractError, UsageError
from replay_study.usercode.locations import is_users_file


@contextmanager
def blame(label: str) -> Iterator[None]:
    """Whatever is raised inside becomes a `UsageError` that starts with, say, `agent.loss=a:b`."""
    try:
        yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"{label}: {describe_error(error)}") from error


def describe_error(error: BaseException) -> str:
    """As in `maze.py, line 12: KeyError: 'door'`."""
    text = " ".join(str(error).split())[:400]
    if isinstance(error, ContractError):
        return text
    cause = f"{type(error).__name__}: {text}" if text else type(error).__name__
    if isinstance(error, SyntaxError) and error.filename:
        return f"{place(error.filename, error.lineno)}: {type(error).__name__}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_users_file(frame.filename)]
    if not own and (text or not frames):
        return cause
    last = (own or frames)[-1]  # With no message, a library's line is all there is to go on.
    return f"{place(last.filename, last.lineno)}: {cause}"


def place(file: str, line: int | None) -> str:
    with suppress(ValueError):
        file = str(Path(file).relative_to(Path.cwd()))
    return f"{file}, line {line}"


def where_defined(function: Any) -> str:
    """For a function that gave the wrong thing, and so left no traceback."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return place(code.co_filename, code.co_firstlineno) if code else "it"
