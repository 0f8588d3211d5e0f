"""The random generators that a whole process shares, and that a user's code may draw from."""

import hashlib
import random
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from replay_study.usercode.fingerprint import is_generator

States = dict[str, Any]

_users: list[tuple[Collection[str], list[Any]]] = []


class _Generator(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]
    seed: Callable[[int], Any]


@contextmanager
def sharing(modules: Collection[str], generators: list[Any]) -> Iterator[None]:
    """Inside, these generators count too, and so do those in these modules' globals and classes."""
    _users.append((modules, generators))
    try:
        yield
    finally:
        _users.pop()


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
    if helpers := sys.modules.get("numba._helperlib"):  # Compiled code has two of its own.
        operations = helpers.rnd_get_state, helpers.rnd_set_state, helpers.rnd_seed
        pointers = {"random": helpers.rnd_get_py_state_ptr, "numpy": helpers.rnd_get_np_state_ptr}
        for name, pointer in pointers.items():
            found[f"numba {name}"] = _Generator(*(partial(each, pointer()) for each in operations))
    if torch := sys.modules.get("torch"):
        found["torch"] = _operations(torch.default_generator)
        for index, generator in enumerate(torch.cuda.default_generators):
            found[f"cuda:{index}"] = _operations(generator)
    for modules, generators in _users[-1:]:
        found |= {f"script {i}": _operations(each) for i, each in enumerate(generators)}
        found |= {name: _operations(each) for name, each in _in_modules(modules)}
    return found


def _in_modules(names: Collection[str]) -> Iterator[tuple[str, Any]]:
    for module in filter(sys.modules.__contains__, names):
        own = vars(sys.modules[module])
        classes = (c for c in own.values() if isinstance(c, type) and c.__module__ == module)
        for owner, space in (
            (module, own),
            *((f"{module}.{c.__name__}", vars(c)) for c in classes),
        ):
            yield from ((f"{owner}.{name}", v) for name, v in space.items() if is_generator(v))


def _operations(source: Any) -> _Generator:
    if isinstance(source, np.random.Generator):
        bits = source.bit_generator
        load = partial(setattr, bits, "state")
        return _Generator(lambda: bits.state, load, lambda seed: load(type(bits)(seed).state))
    if hasattr(source, "getstate"):
        return _Generator(source.getstate, source.setstate, source.seed)
    if hasattr(source, "manual_seed"):
        return _Generator(source.get_state, source.set_state, source.manual_seed)
    return _Generator(partial(source.get_state, legacy=False), source.set_state, source.seed)
