"""A compiled graph, and the table of addresses by which compiled code runs it on some arrays."""

import ctypes
import pickle
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from replay_study.codegen.kernels import Array, Kernel, Slots, blocks_of
from replay_study.codegen.loops import emit
from replay_study.codegen.memory import Scratch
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
    return Program(schedule.kernels, schedule.constants, schedule.lay_out())


class Program:
    """It is pickled as its kernels, so that a checkpoint may resume on another CPU."""

    def __init__(self, kernels: list[Kernel], constants: Floats, scratch: Scratch) -> None:
        self.kernels, self.scratch = kernels, scratch
        self.constants = aligned_floats(len(constants))
        self.constants[:] = constants
        blocks = (block for kernel in kernels for block in blocks_of(kernel))
        self.names = sorted({"scratch", *(block for block in blocks if isinstance(block, str))})
        self.function = NativeFunction(pickle.dumps((kernels, scratch)), self._module)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.kernels, self.constants, self.scratch)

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
        def address(block: str | int) -> Any:
            if isinstance(block, int):
                return builder.gep(address("scratch"), [INT(self.scratch.offsets[block])])
            place = INT(1 + self.names.index(block))
            return builder.load(builder.gep(builder.function.args[0], [place]))

        return {block: address(block) for block in blocks_of(kernel)}

    def bind(self, arrays: Arrays) -> "Call":
        """An array of floats needs a vector to spare after its last element."""
        call = np.zeros(1 + len(self.names), np.int64).view(Call)
        call.program = self
        call.own = {"scratch": aligned_floats(self.scratch.size), "constants": self.constants}
        call.arrays = {name: arrays[name] for name in self.names if name not in call.own}
        call[0] = self.function.address
        call[1:] = [(call.own | call.arrays)[name].ctypes.data for name in self.names]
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
