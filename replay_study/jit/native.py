"""Machine code straight from LLVM's IR, for the CPU that Numba compiles for."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from replay_study.jit.cache import SavedBytes, surroundings


class NativeFunction:
    """The function `main` of a module. Its code stays in memory as long as this does."""

    def __init__(self, recipe: bytes, make_module: Callable[[], Any]) -> None:
        """The recipe and the engine's source decide the module, which is made only if it is new."""
        digest = hashlib.sha256(surroundings().encode() + recipe).hexdigest()
        saved = SavedBytes(f"graph_{digest[:32]}")
        if (code := saved.read()) is None:
            saved.write(code := _machine().emit_object(_optimized(str(make_module()))))
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _new_machine())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address("main")


def _optimized(text: str) -> Any:
    """The code is in vectors already, so LLVM only tidies it."""
    module, machine = binding.parse_assembly(text), _machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module


@intrinsic
def run(_typing: Any, call: Any) -> Any:
    """Call the function whose address is an array's first element, and give it the array."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [values[0].type])
        builder.call(builder.inttoptr(builder.load(values[0]), kind.as_pointer()), values)

    return types.void(call), emit


def _new_machine() -> Any:
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(
        cpu, features, opt=2, reloc="pic", codemodel="small", jit=True
    )


_machine = cache(_new_machine)
