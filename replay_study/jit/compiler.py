"""Compile one function for one signature, with a disk cache that cannot go stale."""

import hashlib
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from numba import njit
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from replay_study.usercode.sources import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code allocates nothing, so it needs no reference counts.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class MachineCode(NamedTuple):
    address: int
    call: Callable[..., Any]
    """Takes the addresses of arrays and structs in their place."""
    owner: Any
    """Keeps the code in memory."""


def inline(function: Function) -> Function:
    """Let compiled methods call a plain function, at no cost."""
    register_jitable(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    return function


def cpu_features() -> set[str]:
    """The instruction sets that Numba compiles for, such as `avx2`."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return {feature[1:] for feature in features.split(",") if feature.startswith("+")}


def numba_generators() -> dict[str, tuple[Any, ...]]:
    """How to get, set and seed what `random` and `np.random` draw from in compiled code."""
    helpers = import_module("numba._helperlib")
    operations = helpers.rnd_get_state, helpers.rnd_set_state, helpers.rnd_seed
    states = {
        "numba random": helpers.rnd_get_py_state_ptr(),
        "numba numpy": helpers.rnd_get_np_state_ptr(),
    }
    return {name: tuple(partial(f, state) for f in operations) for name, state in states.items()}


def compile_function(function: Any, signature: Any, label: str) -> MachineCode:
    """Numba checks only a function's own file, so the cache's key holds every source it uses."""
    key = f"{_engine_digest()} {source_digest(function.__module__)} {label} {signature}"
    twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    twin.__qualname__ = f"{label}_{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    has_file = Path(function.__code__.co_filename).is_file()
    dispatcher = njit(signature, cache=has_file, **_OPTIONS)(twin)
    (result,) = dispatcher.overloads.values()
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return MachineCode(address, result.entry_point, dispatcher)


@cache
def _engine_digest() -> str:
    package = Path(__file__).parents[1]
    files = sorted(path for part in ("jit", "training") for path in (package / part).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
