"""Split off what a loss computes from a slot and a fixed network alone, so that it can be kept."""

from collections.abc import Collection

from replay_study.config.schema import RunConfig
from replay_study.graph.node import Node, given, in_order
from replay_study.graph.operations import rewrite
from replay_study.graph.rows import MIXED, Rows
from replay_study.graph.shapes import move_axis
from replay_study.jit.lanes import LANES
from replay_study.training.traced.traces import Trace

KEPT_ROWS = LANES
"""The stale slots that are worked out at once."""
_MOST_FLOATS = 2**24


def split_kept(
    config: RunConfig, trace: Trace, rows: Rows, written: Collection[str]
) -> tuple[dict[str, Node], Trace]:
    """What to keep, for `KEPT_ROWS` rows, and the trace that reads those names in its place."""
    nodes = _last_steady_nodes(trace, rows, written)
    if not _pays(config, sum(node.size for node in nodes) // rows.count):
        return {}, trace
    kept, stand_ins = dict[str, Node](), dict[Node, Node]()
    for node, resized in zip(nodes, rows.resized(nodes, KEPT_ROWS), strict=True):
        name, axis = f"kept {len(kept)}", rows.axes[node]
        kept[name] = move_axis(resized, axis, 0)
        stand_ins[node] = move_axis(given(name, move_axis(node, axis, 0).shape), 0, axis)

    def reading_kept(named: dict[str, Node]) -> dict[str, Node]:
        new = rewrite([*named.values()], lambda node, _: stand_ins.get(node))
        return dict(zip(named, new, strict=True))

    return kept, Trace(reading_kept(trace.results), reading_kept(trace.writes), trace.noise)


def _pays(config: RunConfig, floats_per_slot: int) -> bool:
    target = config.target
    counts_updates = target.unit == "update" or (target.unit == "step" and config.tau <= 1)
    if counts_updates and (target.period or 1) == 1:
        return False
    return floats_per_slot <= LANES or floats_per_slot * config.replay.capacity <= _MOST_FLOATS


def _last_steady_nodes(trace: Trace, rows: Rows, written: Collection[str]) -> list[Node]:
    """A node is steady if it changes only with its own slot and the target network."""
    order, steady, costly = in_order(trace.outputs), set[Node](), set[Node]()
    changing = {"progress", *written, *(node.detail for node in trace.noise)}
    for node in order:
        name = node.detail if node.op == "input" else ""
        is_changing = node.op == "parameter" or name in changing or rows.axes.get(node) == MIXED
        if not is_changing and steady.issuperset(node.sources):
            steady.add(node)
            if name.startswith(("target ", "first ")) or costly.intersection(node.sources):
                costly.add(node)
    wanted = (source for node in order if node not in steady for source in node.sources)
    by_row = (node for node in wanted if node in costly and node in rows.axes)
    # Several slices of one tensor, or a broadcast of it, are kept as that tensor.
    return list(dict.fromkeys(node.sources[0] if node.op == "view" else node for node in by_row))
