"""Follow torch's operations as they run, and build the graph of each tensor.

What is followed is memory: a view is read from its strides, so no kind of view needs a rule, and a
change in place is seen through every view. A tensor that depends on nothing given is a constant.
"""

import math
import sys
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from replay_study.graph.elementary import where
from replay_study.graph.node import Node, as_node, constant, expand, given, straight_through
from replay_study.graph.pointwise import call
from replay_study.graph.shapes import permute, place, reshape, strided
from replay_study.networks.watching import name_of
from replay_study.tracing.indexing import Mask, UnsupportedError
from replay_study.tracing.noise import FromUniform
from replay_study.tracing.rules import HIDDEN_WRITES, rule_for
from replay_study.usercode.blame import describe_error
from replay_study.usercode.blame import place as place_in_source
from replay_study.usercode.locations import is_users_file

Result = TypeVar("Result")

_DTYPES = torch.float32, torch.int64, torch.int32, torch.uint8, torch.bool
_PLACEMENT = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
_LEAVES_TORCH = {"numpy", "array", "tolist", "data_ptr", "untyped_storage", "dlpack"}
_STEERS_AUTOGRAD = {"register_hook", "backward", "grad"}


class UntraceableError(Exception):
    """Its text completes the sentence "The network ..."."""


class _Memory(NamedTuple):
    node: Node
    """Its elements, in the order in which they lie."""
    tensor: Tensor
    """Keeps the memory, and so its key, from being used again."""


class Recorder(TorchDispatchMode):
    """`earlier` are the recorders of other calls, whose tensors this call must not read."""

    def __init__(self, earlier: "list[Recorder]") -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.noise: list[Node] = []
        """The uniform draws, in order."""
        self._memory: dict[int, _Memory] = {}
        self._earlier = {key for recorder in earlier for key in recorder._memory}
        self._obstacle: str | None = None
        self._caller: object = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or torch would import its own compiler, which takes a second."""
        return False

    def record(self, function: Callable[[], Result]) -> Result:
        self._caller, self._random_state = sys._getframe(), torch.get_rng_state()
        unchecked = patch.object(torch.distributions.Distribution, "_validate_args", False)
        try:
            with unchecked, _Guard(self), self, FromUniform():
                result = function()
        except Exception as error:  # The torch learner reports code that is simply broken.
            raise UntraceableError(self._obstacle or f"raises {describe_error(error)}") from error
        if self._obstacle:  # The code has caught it.
            raise UntraceableError(self._obstacle)
        self._caller = None
        self._refuse_reseeding()
        return result

    def refuse(self, reason: str) -> NoReturn:
        for frame, line in traceback.walk_stack(sys._getframe()):
            if self._caller in (None, frame):
                break
            if is_users_file(frame.f_code.co_filename):
                reason += f" ({place_in_source(frame.f_code.co_filename, line)})"
                break
        self._obstacle = self._obstacle or reason
        raise UntraceableError(reason)

    def _refuse_reseeding(self) -> None:
        """A graph's noise is new at each call."""
        if not torch.get_rng_state().equal(self._random_state):
            self.refuse("sets the state of torch's generator as it runs")

    def is_computed(self, tensor: Tensor) -> bool:
        if _key(tensor) in self._earlier and _key(tensor) not in self._memory:
            self.refuse("keeps a tensor from one call to the next, outside a buffer")
        return _key(tensor) in self._memory

    def read(self, tensor: Tensor) -> Node:
        if not self.is_computed(tensor):
            if tensor.requires_grad and tensor.is_leaf:
                self.refuse("uses a parameter that is not the network's")
            if not tensor.is_floating_point() and (tensor.long().abs() > 2**24).any():
                self.refuse("uses whole numbers above 2^24")
            return constant(tensor.detach().float().numpy())
        node, owner = self._memory[_key(tensor)]
        if tensor.dtype != owner.dtype:
            self.refuse("reads memory as another dtype")
        node = strided(node, tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))
        return node if tensor.requires_grad and torch.is_grad_enabled() else straight_through(node)

    def write(self, tensor: Tensor, node: Node) -> None:
        if tensor.dtype not in _DTYPES or not tensor.is_cpu or tensor.is_sparse:
            self.refuse(f"computes in {tensor.dtype} on {tensor.device}")
        node = (
            expand(node, tensor.shape)
            if node.size != tensor.numel()
            else reshape(node, tensor.shape)
        )
        if tensor.numel() * tensor.element_size() == tensor.untyped_storage().nbytes():
            whole = permute(node, sorted(range(node.rank), key=lambda axis: -tensor.stride()[axis]))
        else:
            whole = _overwritten(self._whole(tensor), tensor, node)
        self._memory[_key(tensor)] = _Memory(whole, tensor)

    def _whole(self, tensor: Tensor) -> Node:
        """All of the memory that it is a view of."""
        if self.is_computed(tensor):
            return self._memory[_key(tensor)].node
        flat, base = tensor.new_empty(0).set_(tensor.untyped_storage()), tensor._base
        is_shaped = base is not None and base.numel() == len(flat)
        return self.read(flat.view(base.shape) if base is not None and is_shaped else flat)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        is_composite = func.has_kernel_for_dispatch_key(
            torch._C.DispatchKey.CompositeImplicitAutograd
        )
        if is_composite and rule_for(name, func._overloadname) is None:
            with self:  # Autograd has usually taken it apart already.
                return func.decompose(*args, **kwargs)
        if name == "rand" and kwargs.get("generator") is None:
            self._refuse_reseeding()
            result, self._random_state = func(*args, **kwargs), torch.get_rng_state()
            self.noise.append(given(f"noise {len(self.noise)}", result.shape))
            self.write(result, self.noise[-1])
            return result
        if torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name:
            self.refuse(f"draws random numbers with {name}")
        if "empty" in name:  # Its garbage would become a constant.
            return func(*args, **kwargs).zero_()
        tensors = [it for it in tree_leaves((args, kwargs)) if isinstance(it, Tensor)]
        only_views = func.is_view or torch.Tag.inplace_view in func.tags or name == "_unsafe_view"
        takes_shape = name.endswith("_like") or name.startswith("new_")
        if only_views or takes_shape or not any(map(self.is_computed, tensors)):
            return func(*args, **kwargs)
        return self._follow(name, func, args, kwargs)

    def _follow(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        if name in ("_local_scalar_dense", "equal", "is_nonzero"):
            self.refuse("turns a tensor into a Python value")
        if (rule := rule_for(name.removesuffix("_"), func._overloadname)) is None:
            self.refuse(f"uses {name}")
        if name.startswith("bitwise") and not _is_mask(args[0]):
            self.refuse(f"uses {name} on whole numbers")
        options = {key: it for key, it in kwargs.items() if key not in {*_PLACEMENT, "out"}}
        changed = kwargs.get("out", args[0] if func._schema.is_mutable else None)
        if changed is not None and not self.is_computed(changed):
            self._memory[_key(changed)] = _Memory(self._whole(changed), changed)
        try:
            operands, options = tree_map_only(Tensor, self._operand, (list(args), options))
            if name in ("index", "index_put", "index_put_"):
                pairs = zip(operands[1], args[1], strict=True)
                operands[1] = [Mask([it]) if _is_mask(own) else it for it, own in pairs]
            nodes = rule(*operands, **options)
        except (UnsupportedError, TypeError, ValueError) as error:
            func(*args, **kwargs)  # If the call is wrong, torch says why.
            self.refuse(f"uses {name} {error if type(error) is UnsupportedError else 'unusually'}")

        result = func(*args, **kwargs)
        written = [*tree_leaves(result), *(args[place] for place in HIDDEN_WRITES.get(name, ()))]
        for tensor, node in zip(
            written, nodes if isinstance(nodes, list) else [nodes], strict=False
        ):
            if node is not None and tensor is not None and tensor.numel():
                self.write(
                    tensor, self._as_held(tensor, as_node(node), name, args, tensor is changed)
                )
        return result

    def _operand(self, tensor: Tensor) -> Node | None:
        return self.read(tensor) if tensor.numel() else None

    def _as_held(self, tensor: Tensor, node: Node, name: str, args: Any, was_there: bool) -> Node:
        """In the tensor's dtype. A change that autograd does not see leaves the gradient alone."""
        if name.startswith(("_to_copy", "copy", "add", "fill")) and not tensor.is_floating_point():
            source = args[0] if name == "_to_copy" else args[1]
            if tensor.dtype == torch.bool:
                node = call("ne", node, 0)
            elif isinstance(source, Tensor) and source.is_floating_point():
                node = call("trunc", node)
        if was_there and not (
            torch.is_grad_enabled()
            and any(getattr(it, "requires_grad", False) for it in tree_leaves(args))
        ):
            before = strided(
                self._whole(tensor),
                tuple(tensor.shape),
                tensor.stride(),
                int(tensor.storage_offset()),
            )
            return straight_through(expand(node, before.shape), before)
        return node


class _Guard(TorchFunctionMode):
    """Notices what goes round the dispatcher."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs, recorder = name_of(func), kwargs or {}, self._recorder
        if name in _STEERS_AUTOGRAD and func.__name__ != "__get__":
            recorder.refuse(f"calls {name}")
        if name in _LEAVES_TORCH or name in ("tensor", "set"):
            with torch.utils._python_dispatch._disable_current_modes():
                tensors = (it for it in tree_leaves(args) if isinstance(it, Tensor))
                if any(map(recorder.is_computed, tensors)):
                    recorder.refuse("takes a tensor's values out of torch, or replaces them")
        if name == "one_hot" and (classes := (*args, *kwargs.values(), -1)[1]) > 0:
            return (args[0][..., None] == torch.arange(classes)).long()  # Torch's reads the values.
        return func(*args, **kwargs)


def _is_mask(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.dtype in (torch.bool, torch.uint8)


def _key(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _overwritten(whole: Node, part: Tensor, node: Node) -> Node:
    """The whole, with new values in the part of it that a tensor views."""
    layout = tuple(part.shape), part.stride(), int(part.storage_offset())
    window = strided(given("whole", whole.shape), *layout)
    shape, is_new = window.sources[0].shape, np.zeros(math.prod(whole.shape), bool)
    np.lib.stride_tricks.as_strided(is_new[layout[2] :], *layout[:2])[...] = True
    placed = place(shape, [(node, window.detail)])
    return where(constant(is_new.reshape(shape)), placed, reshape(whole, shape))
