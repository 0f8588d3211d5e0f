"""A compiled graph, and the table of addresses by which compiled code runs it on some arrays."""

import ctypes
import pickle
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from replay_study.codegen.kernels import Array, Kernel, Slots, arrays_of
from replay_study.codegen.loops import emit
from replay_study.codegen.schedule import Output, Schedule
from replay_study.codegen.vectors import FLOAT, Vectors
from replay_study.jit import Floats, aligned_floats
from replay_study.jit.native import NativeFunction
from replay_study.jit.operands import INT

Arrays = Mapping[str, NDArray[Any]]


def compile_graph(outputs: Sequence[Output], inputs: Mapping[str, Array | Slots]) -> "Program":
    """Equal graphs are one object, so the runs of a sweep share a program."""
    return _compile(tuple(outputs), tuple(inputs.items()))


@lru_cache(maxsize=64)
def _compile(outputs: tuple[Output, ...], inputs: tuple[tuple[str, Any], ...]) -> "Program":
    schedule = Schedule(outputs, dict(inputs))
    return Program(schedule.kernels, schedule.constants, *schedule.lay_out())


class Program:
    """It is pickled as its kernels, so that a checkpoint may resume on another CPU."""

    def __init__(
        self, kernels: list[Kernel], constants: Floats, offsets: list[int], scratch: int
    ) -> None:
        self.kernels, self.constants, self.offsets, self.scratch = (
            kernels,
            constants,
            offsets,
            scratch,
        )
        blocks = [array.block for kernel in kernels for array in arrays_of(kernel)]
        blocks += [
            name for kernel in kernels for it in kernel if isinstance(it, Slots) for name in it[:2]
        ]
        self.names = sorted({"scratch", *(block for block in blocks if isinstance(block, str))})
        self.function = NativeFunction(pickle.dumps((kernels, offsets)), self._module)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.kernels, self.constants, self.offsets, self.scratch)

    def _module(self) -> Any:
        """Each kernel is a function, which keeps LLVM's work in proportion to their number."""
        module = ir.Module()
        kind = ir.FunctionType(ir.VoidType(), [FLOAT.as_pointer().as_pointer()])
        main = ir.IRBuilder(ir.Function(module, kind, "main").append_basic_block())
        for number, kernel in enumerate(self.kernels):
            function = ir.Function(module, kind, f"{type(kernel).__name__}{number}")
            function.linkage = "internal"
            function.attributes.add("noinline")
            builder = ir.IRBuilder(function.append_basic_block())
            emit(Vectors(builder, self._blocks(builder, kernel)), kernel)
            builder.ret_void()
            main.call(function, main.function.args)
        main.ret_void()
        return module

    def _blocks(self, builder: Any, kernel: Kernel) -> dict[str | int, Any]:
        def bound(name: str) -> Any:
            return builder.load(
                builder.gep(builder.function.args[0], [INT(1 + self.names.index(name))])
            )

        names = [array.block for array in arrays_of(kernel)]
        names += [name for part in kernel if isinstance(part, Slots) for name in part[:2]]
        scratch = bound("scratch")
        return {
            name: bound(name)
            if isinstance(name, str)
            else builder.gep(scratch, [INT(self.offsets[name])])
            for name in dict.fromkeys(names)
        }

    def bind(self, arrays: Arrays) -> "Call":
        """An array of floats needs a vector to spare after its last element."""
        own = {
            "scratch": aligned_floats(self.scratch),
            "constants": aligned_floats(len(self.constants)),
        }
        own["constants"][:] = self.constants
        call = np.zeros(1 + len(self.names), np.int64).view(Call)
        call.program, call.own = self, own
        call.arrays = {name: arrays[name] for name in self.names if name not in own}
        call[:] = [
            self.function.address,
            *((own | call.arrays)[name].ctypes.data for name in self.names),
        ]
        return call


class Call(np.ndarray[Any, np.dtype[np.int64]]):
    """The address of a program's code, and then those of its arrays. `jit.native.run` takes it."""

    program: Program
    arrays: dict[str, NDArray[Any]]
    own: dict[str, Any]

    def __call__(self) -> None:
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(int(self[0]))(self.ctypes.data)

    def __reduce_ex__(self, _protocol: Any) -> tuple[Any, ...]:
        return Program.bind, (self.program, self.arrays)
