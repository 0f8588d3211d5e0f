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
from replay_study.codegen.layouts import innermost_parts, is_tiled, origin, split
from replay_study.codegen.memory import Memory
from replay_study.graph.lowering import lower
from replay_study.graph.node import Node, Shape, in_order
from replay_study.graph.operations import REDUCTIONS
from replay_study.graph.shapes import replaced
from replay_study.jit.lanes import LANES, pad

_LONGEST_EPILOGUE = 8
"""Steps that may follow a product inside its tiles, each of which repeats them."""
_WIDE = 128
"""The columns at which it pays to skip the zeros of a product's left side."""
_DEEPEST_MARKED = 2**16
"""The marks of those zeros lie on the stack."""
_PRODUCT, _ZERO = Term("product"), Term("number")
_MakeArray = Callable[[int | None], Array]
"""Takes the axis along which it is contiguous."""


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
        direct = (it for it in outputs if not it.adds and it.to.block not in read)
        self._wishes = dict(origin(it.node, it.to) for it in direct if isinstance(it.to, Array))
        """Where some nodes will end up."""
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
                term, make = self._term(source), partial(self._out, node)
                return self._reduced(op, term, source.shape, node.shape, make)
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

    def _out(self, node: Node, axis: int | None) -> Array:
        """Its final place, if it has one that is contiguous along this axis."""
        wish = self._wishes.get(node)
        return wish if wish and costs.unit_axis(wish) == axis else self.new(node.shape, axis)

    def _cost_of_leaving(self, node: Node, axis: int) -> float:
        wanted = costs.unit_axis(wish) if (wish := self._wishes.get(node)) else None
        return 0.0 if wanted in (None, axis) else costs.transposing(node.shape, axis, wanted or 0)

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

        def cost(axis: int) -> float:
            return self.cost_of_term(term, shape, axis) + self._cost_of_leaving(node, axis)

        axis = _cheapest(shape, cost)
        term, out = self.term_along(term, shape, axis), self._out(node, axis)
        self.map(shape, out, term)
        return out

    def _reduced(self, op: str, term: Term, shape: Shape, kept: Shape, make: _MakeArray) -> Array:
        def cost(axis: int) -> float:
            folds = math.prod(kept) * costs.FOLD if kept[axis] == 1 else 0.0
            return self.cost_of_term(term, shape, axis) + folds

        axis = _cheapest(shape, cost) or 0
        term = self.term_along(term, shape, axis)
        out = make(axis if kept[axis] > 1 else _cheapest(kept, partial(costs.vectors, kept)))
        self.kernels.append(Reduce(op, shape, out, term, axis))
        return out

    def _product(self, node: Node, product: Node, term: Term) -> Array:
        """Vectors lie along its columns, or its rows, or the depth that it sums over."""
        shape, depth = product.shape, product.sources[0].shape[-1]
        rows, columns = product.rank - 2, product.rank - 1
        factors = {columns: product.sources, rows: product.sources[::-1]}

        def cost(axis: int) -> float:
            scalars, vectors = factors[axis]
            is_sparse = self._skips_zeros(scalars, shape[axis], depth)
            each = costs.SPARSE_MULTIPLY_ADD if is_sparse else costs.MULTIPLY_ADD
            copy = self.cost_along(self._arrays[vectors], vectors.shape, axis, False)
            finish = self.cost_of_term(term, shape, axis) + self._cost_of_leaving(node, axis)
            return copy + costs.vectors(shape, axis) * depth * each + finish

        axis, dots = min(factors, key=cost), _dots(*(self._arrays[it] for it in product.sources))
        by_dots = self.cost_of_term(dots, (*shape, depth), product.rank) * costs.DOT_DISCOUNT
        if by_dots + product.size * costs.FOLD < cost(axis):
            kept = *shape, 1
            sums = self._reduced("sum", dots, (*shape, depth), kept, partial(self.new, kept))
            self._arrays[product] = sums._replace(strides=sums.strides[:-1])
            return self._arrays[product] if node is product else self._mapped(node)

        scalars, vectors = factors[axis]
        order = [*range(rows), rows + columns - axis, axis]  # Along rows, it is transposed.
        term = self.term_along(term, shape, axis).with_arrays(lambda it: it.permuted(order))
        out = self._out(node, axis if shape[axis] > 1 else None)
        kernel = Product(
            shape=tuple(shape[own] for own in order),
            depth=depth,
            out=out.permuted(order),
            left=self._arrays[scalars].permuted(order),
            right=self.along(self._arrays[vectors], vectors.shape, axis, False).permuted(order),
            term=term,
            skips_zeros=self._skips_zeros(scalars, shape[axis], depth),
        )
        self.kernels.append(kernel)
        return out

    def _skips_zeros(self, factor: Node, columns: int, depth: int) -> bool:
        """It pays if half of a factor is zero, as after a ReLU, or on a screen of booleans."""
        if columns < _WIDE or depth > _DEEPEST_MARKED or 1 not in self._arrays[factor].strides[-2:]:
            return False
        while factor.op in ("view", "merge"):
            factor = factor.sources[0]
        if factor.op == "input":
            return getattr(self._inputs[factor.detail], "kind", None) == "bool"
        return factor.op == "where" and any(source.number == 0 for source in factor.sources[1:])

    def _merged(self, node: Node) -> Array:
        """A copy is needed only if the source does not lie as the merged shape could."""
        array, shapes = self._arrays[node.sources[0]], (node.shape, node.sources[0].shape)
        parts = innermost_parts(*shapes)
        if split(array.permuted(parts), *shapes) == array:
            return array.permuted(parts)
        unit = costs.unit_axis(array)
        out = self.new(node.shape, parts.index(unit) if unit in parts else None)
        self.copy(shapes[1], split(out, *shapes), array)
        return out

    def _placed(self, node: Node) -> Array:
        pairs = zip(node.sources, node.detail, strict=True)
        parts = [(source.shape, self._term(source), how) for source, how in pairs]

        def cost(axis: int) -> float:
            cycles = self._cost_of_leaving(node, axis)
            for shape, term, how in parts:
                if (own := costs.unit_axis(dense(0, 0, node.shape, axis).viewed(how))) is None:
                    cycles += 2 * math.prod(shape)
                else:
                    cycles += self.cost_of_term(term, shape, own)
            return cycles

        out, adds = self._out(node, _cheapest(node.shape, cost)), not is_tiled(node)
        if adds:
            self.map(node.shape, out, _ZERO)
        for shape, term, how in parts:
            to = out.viewed(how)
            term = self.term_along(term, shape, costs.unit_axis(to))
            self.map(shape, to, Term("add", (load(to), term)) if adds else term)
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


def _dots(left: Array, right: Array) -> Term:
    """The terms of a product, by row, column and depth."""
    *batch, depth, column = right.strides
    by_row = left._replace(strides=(*left.strides[:-1], 0, left.strides[-1]))
    return Term("mul", (load(by_row), load(right._replace(strides=(*batch, 0, column, depth)))))
