"""Compile one function for one signature."""

import re
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from numba import njit
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from replay_study.jit.cache import CacheFile, cache_key, is_ours
from replay_study.messages.errors import ContractError, UsageError
from replay_study.usercode.blame import place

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


def compile_function(function: Any, signature: Any, label: str) -> MachineCode:
    twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    twin.__qualname__ = f"{label}_{cache_key(function, signature)}"
    dispatcher = njit(**_OPTIONS)(twin)
    if dispatcher is twin:
        raise UsageError(
            "NUMBA_DISABLE_JIT is set, but the engine runs only compiled; unset it. "
            "To debug a method of your own, remove its @compiled"
        )
    dispatcher._cache = CacheFile(twin.__qualname__, is_ours(function))
    try:
        dispatcher.compile(signature)
    except (NumbaError, UnsupportedBytecodeError) as error:
        raise ContractError(_explain(error, function)) from error
    (result,) = dispatcher.overloads.values()
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return MachineCode(address, result.entry_point, dispatcher)


def _explain(error: Exception, function: Any) -> str:
    """Numba's pages, cut down to the place and the cause."""
    text, code = re.sub(r"\x1b\[\d+m", "", str(error)), function.__code__
    found = re.search(r'File "(.+)", line (\d+)', text)
    where = (
        place(found[1], int(found[2])) if found else place(code.co_filename, code.co_firstlineno)
    )
    cause = re.split(r"\n\s*(?:There are|During:|File )", re.sub(r"Failed in .*\n", "", text))[0]
    return f"{where}: cannot compile {code.co_qualname}: {' '.join(cause.split())[:300]}"
