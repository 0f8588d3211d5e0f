"""From an agent's traces to its programs: derive the gradient, and keep what slots alone decide."""

from collections.abc import Mapping
from typing import NamedTuple

from replay_study.codegen.kernels import Array, Slots, dense
from replay_study.codegen.program import Program, compile_graph
from replay_study.codegen.schedule import Output
from replay_study.config.schema import RunConfig
from replay_study.graph.gradient import gradients
from replay_study.graph.node import Node, given, in_order
from replay_study.graph.operations import rewrite
from replay_study.graph.rows import MIXED, Rows
from replay_study.graph.shapes import move_axis
from replay_study.jit.lanes import LANES, pad
from replay_study.tracing.storage import UntraceableError
from replay_study.training.encoding import Encoding
from replay_study.training.traced.layout import Layout
from replay_study.training.traced.traces import ROLES, Trace, Tracer, tensors_of

KEPT_ROWS = LANES
"""The stale slots that are worked out at once."""
_CHUNK = 2 * LANES
"""The rows that are learned from at once, if a batch grows."""
_MOST_KEPT_FLOATS = 2**24


class Compiled(NamedTuple):
    program: Program
    draws: list[Node]
    """Its uniform noise, which lies in this order, each in whole vectors."""


class Programs:
    def __init__(self, config: RunConfig, encoding: Encoding, tracer: Tracer) -> None:
        self._inputs = _stored_fields(encoding, config.replay.sequence_length or 0)
        self.rows = config.largest_batch
        resetting, learning, acting = (
            tracer.resetting(),
            tracer.learning(self.rows),
            tracer.acting(),
        )
        self.is_chunked = self.rows != config.replay.batch_size
        if self.is_chunked:
            smallest = max(config.replay.batch_size, 2)
            learning = self._in_chunks({self.rows: learning, smallest: tracer.learning(smallest)})
        written = {name for trace in (resetting, learning, acting) for name in trace.writes}
        kept = self._worth_keeping(config, learning, written)
        self.kept_widths = {f"kept {i}": node.size // self.rows for i, node in enumerate(kept)}
        keeping, learning = self._split(learning, kept)

        found = gradients(learning.results["losses"], given("weights", [self.rows]))
        by_name = {node.detail.partition(" ")[2]: gradient for node, gradient in found.items()}
        self.layout = layout = Layout(tensors_of(tracer.networks.online), by_name)
        self._inputs |= {
            f"{role} {name}": layout.array(role, name) for role in ROLES for name in layout.shapes
        }
        descent = [
            Output(it, layout.array("gradient", name), self.is_chunked)
            for name, it in by_name.items()
        ]

        self.gives_values = "values" in learning.results
        self.learn = self._compile(learning, descent)
        self.keep = self._compile(Trace({}, {}, []), keeping)
        self.reset, self.act = self._compile(resetting), self._compile(acting)
        self.value = self._compile(acting._replace(writes={}))

    def _compile(self, trace: Trace, others: list[Output] | None = None) -> Compiled:
        outputs = [Output(node, dense(name, 0, node.shape)) for name, node in trace.results.items()]
        outputs += [Output(node, self._inputs[name]) for name, node in trace.writes.items()]
        inputs, offset = self._inputs | {"weights": dense("weights", 0, (self.rows,))}, 0
        for node in trace.noise:
            inputs[node.detail], offset = (
                dense("noise", offset, node.shape),
                offset + pad(node.size),
            )
        return Compiled(compile_graph(outputs + (others or []), inputs), trace.noise)

    def _rows_of(self, trace: Trace, count: int) -> Rows:
        by_row = self._inputs.keys() - {"progress"}
        return Rows(trace.outputs, count, by_row)

    def _in_chunks(self, traces: Mapping[int, Trace]) -> Trace:
        """One graph serves every size if each row is computed alone, and alike at each size."""
        chunks = []
        for count, trace in traces.items():
            rows, results = self._rows_of(trace, count), list(trace.results.values())
            if (
                trace.writes
                or MIXED in rows.axes.values()
                or any(rows.axes.get(it) != 0 for it in results)
            ):
                raise UntraceableError("does not treat each row alone, and the batch grows")
            chunks.append(dict(zip(trace.results, rows.resized(results, _CHUNK), strict=True)))
        if chunks[0] != chunks[-1]:
            raise UntraceableError("changes with the size of the batch, which grows")
        self.rows = _CHUNK
        return trace._replace(results=chunks[0])

    def _worth_keeping(self, config: RunConfig, trace: Trace, written: set[str]) -> list[Node]:
        """The last nodes that depend on a fixed network, and otherwise only on their own slot."""
        target, order = config.target, in_order(trace.outputs)
        moves_at_once = target.unit == "update" or (target.unit == "step" and config.tau <= 1)
        if (target.period or 1) == 1 and moves_at_once:
            return []
        axes, steady, costly = self._rows_of(trace, self.rows).axes, set[Node](), set[Node]()
        changing = {"progress", *written, *(node.detail for node in trace.noise)}
        for node in order:
            is_changing = node.op == "parameter" or (node.op == "input" and node.detail in changing)
            if not is_changing and steady.issuperset(node.sources) and axes.get(node) != MIXED:
                steady.add(node)
                is_network = node.op == "input" and node.detail.startswith(ROLES[1:])
                if is_network or costly.intersection(node.sources):
                    costly.add(node)
        wanted = [it for node in order if node not in steady for it in node.sources]
        found = dict.fromkeys(_under_views(it) for it in wanted if it in costly and it in axes)
        kept = [node for node in found if node.shape[axes[node]] % self.rows == 0]
        width = sum(node.size for node in kept) // self.rows
        is_small = width <= LANES or width * config.replay.capacity <= _MOST_KEPT_FLOATS
        return kept if is_small else []

    def _split(self, trace: Trace, kept: list[Node]) -> tuple[list[Output], Trace]:
        """The outputs that keep these nodes, and the trace that reads them in their place."""
        rows, outputs, stand_ins = self._rows_of(trace, self.rows), [], {}
        pairs = zip(kept, rows.resized(kept, KEPT_ROWS), strict=True)
        for (name, width), (node, few) in zip(self.kept_widths.items(), pairs, strict=True):
            axis = rows.axes[node]
            self._inputs[name] = records = Slots(name, "slots", "float32", width)
            outputs.append(Output(move_axis(few, axis, 0), records))
            stand_ins[node] = move_axis(given(name, move_axis(node, axis, 0).shape), 0, axis)
        results, writes = (
            dict(
                zip(own, rewrite([*own.values()], lambda node, _: stand_ins.get(node)), strict=True)
            )
            for own in (trace.results, trace.writes)
        )
        return outputs, Trace(results, writes, trace.noise)


def _under_views(node: Node) -> Node:
    """Several slices or a broadcast of one tensor are kept as that tensor."""
    return node.sources[0] if node.op == "view" else node


def _stored_fields(encoding: Encoding, sequence: int) -> dict[str, Array | Slots]:
    observation = str(encoding.dtype), encoding.count
    kinds = {"observation": observation, "next_observation": observation, "action": ("int32", 1)}
    kinds |= dict.fromkeys(["reward", "discount"], ("float32", 1))
    fields: dict[str, Array | Slots] = {"progress": dense("progress", 0, ())}
    for name, kind in kinds.items():
        fields[name] = Slots(f"{name}s", "slots", *kind)
        fields[f"sequence.{name}"] = Slots(f"{name}s", "sequence slots", *kind)
    return fields | {"sequence.is_real": dense("is_real", 0, (2, sequence))}
