"""From an agent's traces to its programs: for resetting noise, keeping, learning and acting."""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

from replay_study.codegen.kernels import Array, Slots, dense
from replay_study.codegen.program import Program, compile_graph
from replay_study.codegen.schedule import Output
from replay_study.config.schema import RunConfig
from replay_study.graph.gradient import gradients
from replay_study.graph.node import Node, given
from replay_study.graph.rows import Rows
from replay_study.jit.lanes import LANES, pad
from replay_study.tracing.storage import UntraceableError
from replay_study.training.encoding import Encoding
from replay_study.training.traced.keeping import KEPT_ROWS, split_kept
from replay_study.training.traced.layout import Layout
from replay_study.training.traced.traces import ROLES, Trace, Tracer, tensors_of

_CHUNK = 2 * LANES
"""The rows that are learned from at once, if a batch grows."""


class Compiled(NamedTuple):
    program: Program
    draws: list[Node]
    """Its uniform noise, which lies in this order, each in whole vectors."""


class Programs:
    def __init__(self, config: RunConfig, encoding: Encoding, tracer: Tracer) -> None:
        self._inputs = _stored_fields(encoding, config.replay.sequence_length or 0)
        self.rows = config.largest_batch
        self.is_chunked = self.rows != config.replay.batch_size
        resetting, acting = tracer.resetting(), tracer.acting()
        if self.is_chunked:
            sizes = sorted({max(config.replay.batch_size, 2), self.rows})
            learning, self.rows = self._in_chunks({n: tracer.learning(n) for n in sizes}), _CHUNK
        else:
            learning = tracer.learning(self.rows)
        written = {name for trace in (resetting, learning, acting) for name in trace.writes}
        kept, learning = split_kept(config, learning, self._rows_of(learning, self.rows), written)
        self.kept_widths = {name: node.size // KEPT_ROWS for name, node in kept.items()}
        self.gives_values = "values" in learning.results

        found = gradients(learning.results["losses"], given("weights", [self.rows]))
        by_name = {node.detail.removeprefix("online "): each for node, each in found.items()}
        self.layout = layout = Layout(tensors_of(tracer.networks.online), by_name)
        self._inputs["weights"] = dense("weights", 0, (self.rows,))
        for role, name in product(ROLES, layout.shapes):
            self._inputs[f"{role} {name}"] = layout.array(role, name)
        for name, width in self.kept_widths.items():
            self._inputs[name] = Slots(name, "slots", "float32", width)
        descent = [
            Output(by_name[it], layout.array("gradient", it), self.is_chunked) for it in by_name
        ]

        self.learn = self._compile(learning, *descent)
        self.keep = self._compile(Trace({}, kept, []))
        self.reset, self.act = self._compile(resetting), self._compile(acting)
        self.value = self._compile(acting._replace(writes={}))

    def _compile(self, trace: Trace, *others: Output) -> Compiled:
        outputs = [Output(node, dense(name, 0, node.shape)) for name, node in trace.results.items()]
        outputs += [Output(node, self._inputs[name]) for name, node in trace.writes.items()]
        inputs, offset = dict(self._inputs), 0
        for node in trace.noise:
            inputs[node.detail] = dense("noise", offset, node.shape)
            offset += pad(node.size)
        return Compiled(compile_graph([*outputs, *others], inputs), trace.noise)

    def _rows_of(self, trace: Trace, count: int) -> Rows:
        return Rows(trace.outputs, count, self._inputs.keys() - {"progress"})

    def _in_chunks(self, traces: Mapping[int, Trace]) -> Trace:
        """One graph serves every size if each row is computed alone, and alike at each size."""
        chunks = []
        for count, trace in traces.items():
            rows = self._rows_of(trace, count)
            is_by_row = all(rows.axes.get(node) == 0 for node in trace.outputs)
            if trace.writes or not is_by_row:
                raise UntraceableError("does not treat each row alone, and the batch grows")
            chunks.append(rows.resized(trace.outputs, _CHUNK))
        if chunks[0] != chunks[-1]:
            raise UntraceableError("changes with the size of the batch, which grows")
        return trace._replace(results=dict(zip(trace.results, chunks[0], strict=True)))


def _stored_fields(encoding: Encoding, sequence: int) -> dict[str, Array | Slots]:
    observation = str(encoding.dtype), encoding.count
    kinds = {"observation": observation, "next_observation": observation, "action": ("int32", 1)}
    kinds |= dict.fromkeys(["reward", "discount"], ("float32", 1))
    fields: dict[str, Array | Slots] = {"progress": dense("progress", 0, ())}
    for name, kind in kinds.items():
        fields[name] = Slots(f"{name}s", "slots", *kind)
        fields[f"sequence.{name}"] = Slots(f"{name}s", "sequence slots", *kind)
    return fields | {"sequence.is_real": dense("is_real", 0, (2, sequence))}
