"""The random generators that a whole process shares, and that a user's code may draw from."""

import hashlib
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from replay_study.jit.compiler import numba_generators

States = dict[str, Any]


class _Generator(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]
    seed: Callable[[int], Any]


@contextmanager
def seeded_generators(seed: int, purpose: str) -> Iterator[None]:
    """What is drawn inside depends on these two alone, and changes no draw outside."""
    before = generator_states()
    seed_generators(seed, purpose)
    try:
        yield
    finally:
        restore_generators(before)


def seed_generators(seed: int, purpose: str) -> None:
    for name, generator in _generators().items():
        digest = hashlib.sha256(f"{seed} {purpose} {name}".encode()).digest()
        generator.seed(int.from_bytes(digest[:4], "little"))


def generator_states() -> States:
    """They can be pickled."""
    return {name: generator.get() for name, generator in _generators().items()}


def restore_generators(states: States) -> None:
    for name, generator in _generators().items():
        if name in states:
            generator.set(states[name])


def _generators() -> dict[str, _Generator]:
    found = {"random": _operations(random), "numpy": _operations(np.random)}
    found |= {name: _Generator(*parts) for name, parts in numba_generators().items()}
    if torch := sys.modules.get("torch"):
        found["torch"] = _operations(torch.default_generator)
        for index, generator in enumerate(torch.cuda.default_generators):
            found[f"cuda:{index}"] = _operations(generator)
    return found


def _operations(source: Any) -> _Generator:
    if hasattr(source, "getstate"):
        return _Generator(source.getstate, source.setstate, source.seed)
    if hasattr(source, "manual_seed"):
        return _Generator(source.get_state, source.set_state, source.manual_seed)
    return _Generator(partial(source.get_state, legacy=False), source.set_state, source.seed)
