"""Notice if other code of a user's changes a Python value that a graph has frozen."""

import hashlib

from replay_study.config.schema import RunConfig
from replay_study.graph.node import in_order
from replay_study.messages.errors import ContractError
from replay_study.networks.state import python_state
from replay_study.tracing.storage import UntraceableError
from replay_study.training.blueprint import Blueprint
from replay_study.training.traced.traces import Tracer
from replay_study.usercode.generators import seeded_generators
from replay_study.usercode.sources import import_object


class Frozen:
    """The graphs are traced again only if something that their code can reach has changed."""

    def __init__(self, config: RunConfig, blueprint: Blueprint) -> None:
        self._config, self._blueprint = config, blueprint
        self._graphs, self._reachable = self._hash_graphs(), self._hash_reachable()

    def refuse_changes(self) -> None:
        if self._hash_reachable() != self._reachable:
            if self._hash_graphs() != self._graphs:
                raise ContractError(
                    "a Python value that the network or the loss reads has changed since it was "
                    "compiled; keep it in a buffer of the network, or write learner=torch"
                )
            self._reachable = self._hash_reachable()

    def _hash_reachable(self) -> str:
        names = self._config.agent.network, self._config.agent.loss
        return python_state(*(import_object(name) for name in names if name and ":" in name))

    def _hash_graphs(self) -> str | None:
        try:
            with seeded_generators(0, "tracing"):
                traces = Tracer(
                    self._config, self._blueprint, self._blueprint.module()
                ).everything()
        except UntraceableError:
            return None
        outputs = [node for trace in traces for node in trace.outputs]
        places = {node: place for place, node in enumerate(in_order(outputs))}
        rows = [(it.op, it.shape, it.detail, [*map(places.get, it.sources)]) for it in places]
        return hashlib.sha256(repr((rows, [*map(places.get, outputs)])).encode()).hexdigest()
