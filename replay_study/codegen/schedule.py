"""Turn a graph into a list of kernels, choosing for each the axis that its vectors lie along."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from replay_study.codegen import costs
from replay_study.codegen.fusion import fused_nodes
from replay_study.codegen.kernels import (
    Array,
    Indexed,
    Product,
    Reduce,
    Slots,
    Term,
    Transfer,
    dense,
    load,
)
from replay_study.codegen.memory import Memory
from replay_study.graph.lowering import lower
from replay_study.graph.node import Node, Shape, in_order
from replay_study.graph.operations import REDUCTIONS
from replay_study.graph.shapes import dense_strides, replaced
from replay_study.jit.lanes import LANES, pad

_LONGEST_EPILOGUE = 8
"""Steps that may follow a product inside its tiles, each of which repeats them."""
_WIDE = 128
"""The columns at which it pays to skip the zeros of a product's left side."""
_PRODUCT, _ZERO = Term("product"), Term("number")


class Output(NamedTuple):
    node: Node
    to: Array | Slots
    adds: bool = False


class Schedule(Memory):
    """Inputs lie where the caller says. Those that are also written are read as they were."""

    def __init__(self, outputs: Sequence[Output], inputs: Mapping[str, Array | Slots]) -> None:
        super().__init__()
        self.constants = np.zeros(0, np.float32)
        self._inputs, self._arrays = inputs, dict[Node, Array]()
        nodes = lower([output.node for output in outputs])
        outputs = [it._replace(node=node) for it, node in zip(outputs, nodes, strict=True)]
        order, self._fused = in_order(nodes), fused_nodes(nodes)
        read = {inputs[node.detail].block for node in order if node.op in ("input", "parameter")}
        self._wishes = dict(map(_origin, (it for it in outputs if it.to.block not in read)))
        for node in order:
            if node not in self._fused:
                self._arrays[node] = self._compute(node)

        written = {output.to.block for output in outputs}
        results = [self._arrays[node] for node in nodes]
        for place, (node, result) in enumerate(zip(nodes, results, strict=True)):
            if result.block in written & read:
                results[place] = self.new(node.shape)
                self.copy(node.shape, results[place], result)
        for output, result in zip(outputs, results, strict=True):
            self._deliver(output, result)

    def _deliver(self, output: Output, result: Array) -> None:
        (node, to, adds), shape = output, output.node.shape
        if isinstance(to, Slots):
            self.copy(shape, records := self.new(shape, spaced=False), result)
            self.kernels.append(Transfer(False, node.size // to.width, to, records))
        elif adds:
            if (axis := costs.unit_axis(to)) is not None:
                result = self.along(result, shape, axis)
            self.map(shape, to, Term("add", (load(to), load(result))))
        elif result != to:
            self.copy(shape, to, result)

    def _compute(self, node: Node) -> Array:
        match node.op:
            case "input" | "parameter":
                return self._fetched(node, self._inputs[node.detail])
            case "constant":
                values, start = np.frombuffer(node.detail, np.float32), len(self.constants)
                spare = np.zeros(pad(node.size) - node.size + LANES, np.float32)
                self.constants = np.concatenate([self.constants, values, spare])
                return dense("constants", start, node.shape)
            case "view":
                return self._arrays[node.sources[0]].viewed(node.detail)
            case "merge":
                return self._merged(node)
            case "place":
                return self._placed(node)
            case "product":
                return self._product(node, node, _PRODUCT)
            case "gather" | "scatter":
                return self._indexed(node)
            case op if op in REDUCTIONS:
                (source,) = node.sources
                return self._reduced(node, op, source.shape, node.shape, self._term(source))
        return self._mapped(node)

    def _term(self, node: Node, is_root: bool = False, products: list[Node] | None = None) -> Term:
        """Its expression, down to what is stored. It lists the product that it begins with."""
        known: dict[Node, Term] = {}

        def build(own: Node) -> Term:
            if own in self._arrays and not (is_root and own is node):
                return load(self._arrays[own])
            if own.op == "product" and products is not None:
                products.append(own)
                return _PRODUCT
            if own.op == "number":
                return Term("number", number=own.number or 0.0)
            sources = [known.get(it) or known.setdefault(it, build(it)) for it in own.sources]
            if own.op == "view":
                return sources[0].with_arrays(lambda array: array.viewed(own.detail))
            return Term(own.op, tuple(sources))

        return build(node)

    def _out(self, node: Node, shape: Shape, axis: int | None) -> Array:
        """Its final place, if it has one that is contiguous along this axis."""
        wish = self._wishes.get(node)
        return wish if wish and costs.unit_axis(wish) == axis else self.new(shape, axis)

    def _cost_of_leaving(self, node: Node, axis: int) -> float:
        wanted = costs.unit_axis(wish) if (wish := self._wishes.get(node)) else None
        return 0.0 if wanted in (None, axis) else costs.transposing(node.shape, axis, wanted or 0)

    def _cost_of_term(self, term: Term, shape: Shape, axis: int) -> float:
        copies = sum(self.cost_along(array, shape, axis) for array in term.arrays())
        return copies + costs.vectors(shape, axis) * (costs.steps(term) + 1) * costs.STEP

    def _term_along(self, term: Term, shape: Shape, axis: int | None) -> Term:
        return term if axis is None else term.with_arrays(lambda it: self.along(it, shape, axis))

    def _fetched(self, node: Node, source: Array | Slots) -> Array:
        if isinstance(source, Array):
            return source
        out = self.new(node.shape, spaced=False)
        self.kernels.append(Transfer(True, node.size // source.width, source, out))
        return out

    def _mapped(self, node: Node) -> Array:
        term, shape = self._term(node, True, products := list[Node]()), node.shape
        if products and costs.steps(term) <= _LONGEST_EPILOGUE:
            return self._product(node, products[0], term)
        if products:
            self._arrays[products[0]] = self._compute(products[0])
            term = self._term(node, True)
        axis = _cheapest(
            shape, lambda it: self._cost_of_term(term, shape, it) + self._cost_of_leaving(node, it)
        )
        term, out = self._term_along(term, shape, axis), self._out(node, shape, axis)
        self.map(shape, out, term)
        return out

    def _reduced(self, node: Node | None, op: str, shape: Shape, kept: Shape, term: Term) -> Array:
        def cost(axis: int) -> float:
            folds = math.prod(kept) * costs.FOLD if kept[axis] == 1 else 0.0
            return self._cost_of_term(term, shape, axis) + folds

        lanes = axis = _cheapest(shape, cost) or 0
        term, innermost = self._term_along(term, shape, lanes), None
        innermost = axis if kept[axis] > 1 else _cheapest(kept, partial(costs.vectors, kept))
        out = self._out(node, kept, innermost) if node else self.new(kept, innermost)
        self.kernels.append(Reduce(op, shape, out, term, lanes))
        return out

    def _product(self, node: Node, product: Node, term: Term) -> Array:
        """Vectors lie along its columns, or its rows, or the depth that it sums over."""
        shape, depth = product.shape, product.sources[0].shape[-1]
        rows, columns = len(shape) - 2, len(shape) - 1
        left, right = (self._arrays[source] for source in product.sources)
        shapes = [source.shape for source in product.sources]
        skips = {
            axis: shape[axis] >= _WIDE
            and _has_zeros(product.sources[side], self._inputs)
            and 1 in own.strides[-2:]
            for axis, side, own in ((columns, 0, left), (rows, 1, right))
        }

        def tiled(axis: int) -> float:
            operand = self.cost_along(
                *((right, shapes[1]) if axis == columns else (left, shapes[0])), axis, False
            )
            sums = costs.vectors(shape, axis) * depth * (0.3 if skips[axis] else 0.5)
            finish = self._cost_of_term(term, shape, axis) + self._cost_of_leaving(node, axis)
            return operand + sums + finish

        terms = (*shape, depth)
        factors = (
            left._replace(strides=(*left.strides[:-1], 0, left.strides[-1])),
            right._replace(strides=(*right.strides[:-2], 0, *right.strides[:-3:-1])),
        )
        dots = Term("mul", tuple(map(load, factors)))
        axis = min((columns, rows), key=tiled)
        if self._cost_of_term(dots, terms, columns + 1) * 0.6 + product.size * costs.FOLD < tiled(
            axis
        ):
            sums = self._reduced(None, "sum", terms, (*shape, 1), dots)
            self._arrays[product] = sums._replace(strides=sums.strides[:-1])
            return self._arrays[product] if node is product else self._mapped(node)

        term = self._term_along(term, shape, axis)
        out = result = self._out(node, shape, axis if shape[axis] > 1 else None)
        if axis == columns:
            right = self.along(right, shapes[1], columns, False)
        else:  # The transposed product.
            swap = [*range(rows), columns, rows]
            left, right = (
                right.permuted(swap),
                self.along(left, shapes[0], rows, False).permuted(swap),
            )
            shape, out = tuple(shape[own] for own in swap), out.permuted(swap)
            term = term.with_arrays(lambda array: array.permuted(swap))
        self.kernels.append(Product(shape, depth, out, left, right, term, skips[axis]))
        return result

    def _merged(self, node: Node) -> Array:
        """A copy is needed only if the source is not laid out as the merged shape could be."""
        (source,), strides = node.sources, dense_strides(node.shape)
        array = self._arrays[source]
        groups = [
            next(own for own, unit in enumerate(strides) if unit <= stride) if size > 1 else 0
            for size, stride in zip(source.shape, dense_strides(source.shape), strict=True)
        ]

        def split(merged: Array) -> Array:
            axes = zip(source.shape, dense_strides(source.shape), groups, strict=True)
            own = (merged.strides[g] * (step // strides[g]) if n > 1 else 0 for n, step, g in axes)
            return merged._replace(strides=tuple(own))

        last = {group: axis for axis, group in enumerate(groups) if source.shape[axis] > 1}
        as_is = array._replace(strides=tuple(array.strides[last[it]] for it in range(node.rank)))
        if split(as_is) == array:
            return as_is
        unit = costs.unit_axis(array)
        out = self.new(
            node.shape, groups[unit] if unit in last.values() and unit is not None else None
        )
        self.copy(source.shape, split(out), array)
        return out

    def _placed(self, node: Node) -> Array:
        parts = [
            (it.shape, self._term(it), how)
            for it, how in zip(node.sources, node.detail, strict=True)
        ]

        def cost(axis: int) -> float:
            layout, sum_ = dense(0, 0, node.shape, axis), self._cost_of_leaving(node, axis)
            for shape, term, how in parts:
                own = costs.unit_axis(layout.viewed(how))
                sum_ += (
                    2 * math.prod(shape) if own is None else self._cost_of_term(term, shape, own)
                )
            return sum_

        out, is_tiled = self._out(node, node.shape, _cheapest(node.shape, cost)), _is_tiled(node)
        if not is_tiled:
            self.map(node.shape, out, _ZERO)
        for shape, term, how in parts:
            to = out.viewed(how)
            term = self._term_along(term, shape, costs.unit_axis(to))
            self.map(shape, to, term if is_tiled else Term("add", (load(to), term)))
        return out

    def _indexed(self, node: Node) -> Array:
        (source, index), axis = (self._arrays[it] for it in node.sources), node.detail
        is_scatter = node.op == "scatter"
        shape = node.sources[0].shape if is_scatter else node.shape
        size = (node if is_scatter else node.sources[0]).shape[axis]
        unit = costs.unit_axis(source)
        lanes = unit if unit is not None and unit != axis and not index.strides[unit] else None
        out = self.new(node.shape, axis if lanes is None and is_scatter else lanes)
        if is_scatter:
            self.map(node.shape, out, _ZERO)
        elements, table = (source, out) if is_scatter else (out, source)
        fixed = table._replace(strides=replaced(table.strides, axis, 0))
        # A scatter's own axis goes first, so that one addition need not wait for the last.
        order = sorted(range(len(shape)), key=lambda own: (own == lanes, own != axis))
        elements, index, fixed = (it.permuted(order) for it in (elements, index, fixed))
        stride, has_lanes = table.strides[axis], lanes is not None
        sizes = tuple(shape[own] for own in order)
        self.kernels.append(
            Indexed(is_scatter, sizes, elements, index, fixed, stride, size, has_lanes)
        )
        return out


def _cheapest(shape: Shape, cost: Callable[[int], float]) -> int | None:
    """The last of the best axes."""
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    return min(reversed(long_axes), key=cost, default=None)


def _origin(output: Output) -> tuple[Node, Array | None]:
    """The node that could be computed straight into an output's place, and its layout there."""
    node, to, adds = output
    if isinstance(to, Slots) or adds:
        return node, None
    while node.op in ("view", "merge") and node.size == node.sources[0].size:
        source = node.sources[0]
        if node.op == "merge":
            units = dense_strides(node.shape)
            groups = (
                next(own for own, unit in enumerate(units) if unit <= it)
                for it in dense_strides(source.shape)
            )
            axes = zip(source.shape, dense_strides(source.shape), groups, strict=True)
            strides = [to.strides[g] * (step // units[g]) if n > 1 else 0 for n, step, g in axes]
        else:
            strides = [0] * source.rank
            for (axis, step), stride in zip(node.detail.steps, to.strides, strict=True):
                strides[axis] = stride if step == 1 else strides[axis]
            if to._replace(strides=tuple(strides)).viewed(node.detail) != to:
                break
        node, to = source, to._replace(strides=tuple(strides))
    return node, to


def _is_tiled(node: Node) -> bool:
    """Whether the parts of a `place` cover each element once."""
    if sum(source.size for source in node.sources) != node.size:
        return False
    covered = np.zeros(node.size, bool)
    for source, how in zip(node.sources, node.detail, strict=True):
        _, offset, strides = dense(0, 0, node.shape).viewed(how)
        np.lib.stride_tricks.as_strided(covered[offset:], source.shape, strides)[...] = True
    return bool(covered.all())


def _has_zeros(node: Node, inputs: Mapping[str, Array | Slots]) -> bool:
    """Whether about half of it is, as after a ReLU, or more, as on a screen of booleans."""
    while node.op in ("view", "merge"):
        node = node.sources[0]
    if node.op == "input":
        return getattr(inputs[node.detail], "kind", None) == "bool"
    return node.op == "where" and any(source.number == 0 for source in node.sources[1:])
