"""How does DQN respond to replay per step, and to its other hyperparameters?"""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from replay_study.messages.errors import UsageError

if TYPE_CHECKING:
    from replay_study.store.study import Study

__all__ = ["UsageError", "load", "run"]


def load(path: str | os.PathLike[str]) -> "Study":
    """Open a study folder, such as `multirun/tau`."""
    from replay_study.store.study import open_study

    return open_study(path)


def run(arguments: str | Sequence[str] | Mapping[str, Any] = ()) -> "Study":
    """Do what `python -m replay_study` does with these arguments, and open the study.

    They are a command line, a list of its words, or a dictionary in which a list sweeps its key:

        run({"env": "cart_pole", "tau": [1, 4], "agent.hidden": [64, 64], "seeds": 10})

    Bad input raises `UsageError`. A run that fails raises nothing: its `status` says so.
    """
    from replay_study.command.arguments import run_command
    from replay_study.config.mappings import as_overrides
    from replay_study.store.study import open_study

    if isinstance(arguments, Mapping):
        arguments = list(as_overrides(arguments))
    path, _ = run_command(_split(arguments) if isinstance(arguments, str) else arguments)
    if path is None:
        raise UsageError("these arguments print something, and make no study")
    return open_study(path, may_be_absent=True)


def _split(line: str) -> list[str]:
    """As a POSIX shell does, except that on Windows a backslash is part of a path."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters = True, ""
    words.escape = "\\" * (os.name != "nt")
    return list(words)
