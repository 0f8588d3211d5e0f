"""The Python state that a user's code can reach, and that a trace of it would freeze."""

import pickle
from functools import cache
from types import ModuleType
from typing import Any

from replay_study.usercode.fingerprint import Fingerprint
from replay_study.usercode.generators import generator_states
from replay_study.usercode.locations import is_users_module


def python_state(*owners: object) -> str:
    """A hash of their attributes, and of the classes, globals and closures that their code uses."""
    is_users = cache(is_users_module)

    def looks_inside(part: Any) -> bool:
        module = part.__name__ if isinstance(part, ModuleType) else part.__module__ or ""
        return module == "__main__" or is_users(module)

    found = Fingerprint(owners, looks_inside)
    return Fingerprint((found.digest, found.generators), looks_inside).digest


def python_draws() -> bytes:
    """It changes with each draw from one of the process's generators, other than torch's."""
    states = generator_states().items()
    return pickle.dumps([state for name, state in states if not name.startswith(("torch", "cuda"))])
