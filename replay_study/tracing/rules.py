"""The graph of each of torch's operations, by the name and arguments that its dispatcher has.

A rule is given nodes in place of tensors, and gives a node or a list of them. A pointwise
operation needs no rule here, only its entry in `graph.pointwise`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from replay_study.graph.pointwise import POINTWISE, call
from replay_study.tracing import indexing, layers, reductions

HIDDEN_WRITES = {"native_batch_norm": (3, 4)}
"""Arguments that an operation changes without saying so. Its rule gives them after its results."""


def _divide(left: Any, right: Any, rounding_mode: str | None = None) -> Any:
    return (
        call(rounding_mode, call("div", left, right)) if rounding_mode else call("div", left, right)
    )


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha=1: a + alpha * b,
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "rsub": lambda a, b, alpha=1: b - alpha * a,
    "div": _divide,
    "max.other": partial(call, "maximum"),
    "min.other": partial(call, "minimum"),
    "bitwise_not": partial(call, "logical_not"),
    "bitwise_and": partial(call, "logical_and"),
    "bitwise_or": partial(call, "logical_or"),
    "bitwise_xor": partial(call, "logical_xor"),
    "clone": lambda x: x,
    "_to_copy": lambda x: x,
    "copy": lambda _, source, _non_blocking=False: source,
    "fill": lambda _, value: value,
    "zero": lambda _: 0.0,
}
_RULES = _ARITHMETIC | indexing.RULES | reductions.RULES | layers.RULES


def rule_for(name: str, overload: str) -> Callable[..., Any] | None:
    rule = _RULES.get(f"{name}.{overload}") or _RULES.get(name)
    return rule or (partial(call, name) if name in POINTWISE else None)
