"""Notice if other code of a user's changes a Python value that a graph has frozen."""

import hashlib

from replay_study.config.schema import RunConfig
from replay_study.graph.node import in_order
from replay_study.messages.errors import FrozenValueError
from replay_study.networks.state import python_state
from replay_study.tracing.storage import UntraceableError
from replay_study.training.learner import Learner
from replay_study.training.traced.traces import Tracer
from replay_study.usercode.generators import seeded_generators
from replay_study.usercode.sources import import_object


class Frozen:
    """The graphs are traced again only if something that their code can reach has changed.

    A compiled optimizer's step is not, so nothing that its code can reach may change.
    """

    def __init__(self, config: RunConfig, learner: Learner) -> None:
        self._config, self._blueprint = config, learner.blueprint
        self._traced = config.agent.network, config.agent.loss
        self._graphs, self._reachable = self._hash_graphs(), _hash_reachable(*self._traced)
        steps_in_python = getattr(getattr(learner, "optimizer", None), "obstacle", None)
        self._optimizer = None if steps_in_python else config.optimizer.id
        self._step = _hash_reachable(self._optimizer)

    def refuse_changes(self) -> None:
        if _hash_reachable(self._optimizer) != self._step:
            raise FrozenValueError
        if _hash_reachable(*self._traced) != self._reachable:
            if self._hash_graphs() != self._graphs:
                raise FrozenValueError
            self._reachable = _hash_reachable(*self._traced)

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


def _hash_reachable(*names: str | None) -> str:
    return python_state(*(import_object(name) for name in names if name and ":" in name))
