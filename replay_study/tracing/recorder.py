"""Follow torch's operations as they run, and build the graph of each tensor."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from replay_study.graph.node import Node, as_node, expand, given, straight_through
from replay_study.graph.pointwise import call
from replay_study.networks.watching import name_of
from replay_study.tracing.indexing import Mask, UnsupportedError
from replay_study.tracing.noise import FromUniform
from replay_study.tracing.rules import HIDDEN_WRITES, rule_for
from replay_study.tracing.storage import Storage, UntraceableError
from replay_study.usercode.blame import describe_error, place
from replay_study.usercode.locations import is_users_file

Result = TypeVar("Result")

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_PLACEMENT = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "out"}
_LEAVES_TORCH = {
    "numpy",
    "array",
    "tolist",
    "data_ptr",
    "untyped_storage",
    "dlpack",
    "tensor",
    "set",
}
_UNMARKED_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}
_STEERS_AUTOGRAD = {"register_hook", "backward", "grad"}


class Recorder(TorchDispatchMode):
    """Write what is given to `storage`, record a call, and read its results from there."""

    def __init__(self, storage: Storage) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.storage = storage
        self.noise: list[Node] = []
        """The uniform draws, in order."""
        self._obstacle: str | None = None
        self._random_state = torch.get_rng_state()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or torch would import its own compiler, which takes a second."""
        return False

    def record(self, function: Callable[[], Result]) -> Result:
        self._random_state = torch.get_rng_state()
        unchecked = patch.object(torch.distributions.Distribution, "_validate_args", False)
        try:
            with unchecked, _without_onednn(), _Guard(self), self, FromUniform():
                result = function()
        except UntraceableError as error:
            raise UntraceableError(self._obstacle or str(error)) from None
        except Exception as error:  # The torch learner reports code that is simply broken.
            raise UntraceableError(self._obstacle or f"raises {describe_error(error)}") from error
        if self._obstacle:
            raise UntraceableError(self._obstacle)
        self._refuse_reseeding()
        return result

    @contextmanager
    def noting_obstacles(self) -> Iterator[None]:
        """With the user's line, and even if their code catches the exception."""
        try:
            yield
        except UntraceableError as error:
            self._obstacle = self._obstacle or f"{error}{_users_line()}"
            raise

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with self.noting_obstacles():
            return self._dispatch(func.overloadpacket.__name__, func, args, kwargs or {})

    def _dispatch(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        rule = rule_for(name.removesuffix("_"), func._overloadname)
        # Torch's own `decompose` would depend on whether its compiler had been imported.
        if rule is None and torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), _COMPOSITE):
            with self:  # Autograd has usually taken it apart already.
                return func._op_dk(_COMPOSITE, *args, **kwargs)
        if name == "rand" and kwargs.get("generator") is None:
            return self._draw(func, args, kwargs)
        if rule is None and torch.Tag.nondeterministic_seeded in func.tags:
            raise UntraceableError(f"draws random numbers with {name}")
        if "empty" in name:  # Its garbage would become a constant.
            return func(*args, **kwargs).zero_()
        only_views = func.is_view or torch.Tag.inplace_view in func.tags or name in _UNMARKED_VIEWS
        takes_shape = name.endswith("_like") or name.startswith("new_")
        if (
            only_views
            or takes_shape
            or not any(map(self.storage.is_computed, _tensors(args, kwargs)))
        ):
            return func(*args, **kwargs)
        if name in ("_local_scalar_dense", "equal"):
            raise UntraceableError("turns a tensor into a Python value")
        if rule is None or (name.startswith("bitwise") and not _is_mask(args[0])):
            raise UntraceableError(f"uses {name}")
        return self._follow(name, rule, func, args, kwargs)

    def _draw(self, func: Any, args: Any, kwargs: Any) -> Any:
        self._refuse_reseeding()
        result, self._random_state = func(*args, **kwargs), torch.get_rng_state()
        self.noise.append(given(f"noise {len(self.noise)}", result.shape))
        self.storage.write(result, self.noise[-1])
        return result

    def _refuse_reseeding(self) -> None:
        """A graph's noise is new at each call."""
        if not torch.get_rng_state().equal(self._random_state):
            raise UntraceableError("sets the state of torch's generator as it runs")

    def _follow(self, name: str, rule: Any, func: Any, args: Any, kwargs: Any) -> Any:
        changed = kwargs.get("out", args[0] if func._schema.is_mutable else None)
        if changed is not None:
            self.storage.adopt(changed)
        operands, options = self._operands(name, args, kwargs)
        result = func(*args, **kwargs)
        try:
            made = rule(*operands, **options)
        except Exception as error:
            how = error if isinstance(error, UnsupportedError) else "in a way that has no rule"
            raise UntraceableError(f"uses {name} {how}") from error

        written = [*tree_leaves(result), *(args[at] for at in HIDDEN_WRITES.get(name, ()))]
        is_seen = torch.is_grad_enabled() and any(it.requires_grad for it in _tensors(args))
        for tensor, node in zip(written, made if isinstance(made, list) else [made], strict=False):
            if node is not None and tensor.numel():
                node = _converted(as_node(node), tensor, name, args)
                if tensor is changed and not is_seen:  # Autograd passes the gradient as before.
                    before = self.storage.read_with_history(tensor)
                    node = straight_through(expand(node, before.shape), before)
                self.storage.write(tensor, node)
        return result

    def _operands(self, name: str, args: Any, kwargs: Any) -> tuple[list[Any], dict[str, Any]]:
        """With a node for each tensor, or None for an empty one."""

        def read(tensor: Tensor) -> Node | None:
            return self.storage.read(tensor) if tensor.numel() else None

        options = {key: value for key, value in kwargs.items() if key not in _PLACEMENT}
        operands, options = tree_map_only(Tensor, read, (list(args), options))
        if name in ("index", "index_put", "index_put_"):
            pairs = zip(operands[1], args[1], strict=True)
            operands[1] = [Mask([node]) if _is_mask(index) else node for node, index in pairs]
        return operands, options


class _Guard(TorchFunctionMode):
    """Notices what goes round the dispatcher."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(func), kwargs or {}
        with self._recorder.noting_obstacles():
            if name in _STEERS_AUTOGRAD and func.__name__ != "__get__":
                raise UntraceableError(f"calls {name}")
            if name in _LEAVES_TORCH and self._reads_computed(args):
                raise UntraceableError("takes a tensor's values out of torch, or replaces them")
        if name == "one_hot" and (classes := (*args, *kwargs.values(), -1)[1]) > 0:
            return (args[0][..., None] == torch.arange(classes)).long()  # Torch's reads the values.
        return func(*args, **kwargs)

    def _reads_computed(self, args: Any) -> bool:
        with _disable_current_modes():
            return any(map(self._recorder.storage.is_computed, _tensors(args)))


@contextmanager
def _without_onednn() -> Iterator[None]:
    """With it, an LSTM would be one operation."""
    was_enabled = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(was_enabled)


def _tensors(*arguments: Any) -> list[Tensor]:
    return [each for each in tree_leaves(arguments) if isinstance(each, Tensor)]


def _is_mask(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.dtype in (torch.bool, torch.uint8)


def _converted(node: Node, result: Tensor, name: str, args: Any) -> Node:
    """Only these operations can give a value that the result's dtype does not hold."""
    if result.is_floating_point() or not name.startswith(("_to_copy", "copy", "add", "fill")):
        return node
    if result.dtype == torch.bool:
        return call("ne", node, 0)
    return call("trunc", node) if any(it.is_floating_point() for it in _tensors(args)) else node


def _users_line() -> str:
    """The innermost one that is running inside the recorded call."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if frame.f_code is Recorder.record.__code__:
            break
        if is_users_file(frame.f_code.co_filename):
            return f" ({place(frame.f_code.co_filename, line)})"
    return ""
