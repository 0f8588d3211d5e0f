"""Interventions: functions that are called every so often with the live network."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from replay_study.config.schema import AgentConfig, RunConfig
from replay_study.ideas import interventions
from replay_study.jit import Struct, compiled
from replay_study.messages.errors import ContractError
from replay_study.networks.description import HiddenLayer, Parameters
from replay_study.networks.own import own_function
from replay_study.networks.wiring import hidden_layers
from replay_study.training.series import PROBE_SIZE
from replay_study.training.target import TargetRule

if TYPE_CHECKING:
    from torch import Tensor, nn


class Live:
    """What an intervention is given. The learner takes up its changes when it returns."""

    def __init__(self, target: TargetRule, step: int, updates: int, progress: float) -> None:
        self._target, self._learner = target, target.objective.learner
        self._probe = target.objective.buffer.spread(PROBE_SIZE)
        self._refreshes_target = False
        self.step, self.updates, self.progress = step, updates, progress
        self.weights = self._learner.parameters()
        """The online network's arrays, by their names in its `state_dict`."""

    @cached_property
    def network(self) -> "nn.Module":
        """The online network in evaluation mode. It shares its memory with `weights`."""
        import torch

        module = self._learner.module().eval()
        for name, tensor in module.state_dict(keep_vars=True).items():
            tensor.data = torch.from_numpy(self.weights[name])
        self.weights.update({name: it.numpy() for name, it in module.state_dict().items()})
        self._as_given = _apart_from_weights(module)
        return module

    @property
    def observations(self) -> "Tensor":
        """Evenly spaced ones from the buffer."""
        return self._learner.blueprint.observations(self._probe)

    @property
    def layers(self) -> list[list[str]]:
        """The names of each layer's parameters, with those of its norm, in the order of use."""
        return [stage.names for stage in self._learner.blueprint.stages]

    @cached_property
    def hidden_layers(self) -> list[HiddenLayer]:
        """As they were when the intervention began."""
        if described := self._learner.blueprint.description:
            return hidden_layers(described, self._learner.features(self._probe))
        from replay_study.networks.units import watch_hidden_layers

        return watch_hidden_layers(self._learner.module().eval(), self.observations)

    def fresh_weights(self) -> Parameters:
        """Those of a newly initialised network."""
        return self._learner.blueprint.draw()

    def clear_moments(self, parameter: "str | Tensor", mask: Any = True) -> None:
        """Of one of `network`'s parameters, or of its name, where a broadcast mask is true."""
        if not isinstance(parameter, str):
            parameter = next(
                name for name, it in self.network.named_parameters() if it is parameter
            )
        shape = self.weights[parameter].shape
        self._learner.clear_moments(
            parameter, np.broadcast_to(np.asarray(mask, bool), shape).copy()
        )

    def restart_optimizer(self) -> None:
        self._learner.restart_optimizer()

    def refresh_target(self) -> None:
        """The target network becomes what the online one is when the intervention returns."""
        self._refreshes_target = True

    def finish(self) -> None:
        if "network" in vars(self):
            from replay_study.networks.module import state_of

            self.weights = state_of(self.network)
            if _apart_from_weights(self.network) != self._as_given:
                raise ContractError(
                    "the intervention changes more of the network than its state_dict holds; "
                    "keep what it changes in a parameter or a buffer"
                )
        self._learner.load(self.weights)
        self._target.objective.epoch += 1  # What is kept may depend on a buffer.
        if self._refreshes_target:
            self._target.move(1.0)


def _apart_from_weights(module: "nn.Module") -> list[Any]:
    """The plain settings of each part, and which of its parameters learn."""
    plain = int, float, str, tuple, type(None)
    settings = [
        {
            name: it
            for name, it in vars(part).items()
            if isinstance(it, plain) and name != "training"
        }
        for part in module.modules()
    ]
    return [
        *settings,
        *((name, it.shape, it.requires_grad) for name, it in module.named_parameters()),
    ]


class Scheduled(NamedTuple):
    period: int
    unit: str
    intervene: Callable[[Live], Any]


class Callback(Struct):
    """What compiled code calls Python for, now and then."""

    next_update: int

    @compiled
    def after_update(self, step: int, updates: int, progress: float) -> None: ...


class Interventions(Callback):
    def __init__(self, config: RunConfig, target: TargetRule) -> None:
        super().__init__()
        agent, reset, redo = config.agent, config.agent.reset, config.agent.redo
        choices: list[tuple[Any, ...]] = [
            (
                reset.period,
                reset.unit,
                partial(interventions.reset, shrink=reset.shrink or 0.0, layers=reset.layers),
            ),
            (redo.period, redo.unit, partial(interventions.redo, threshold=redo.threshold or 0.0)),
            (agent.intervention_period, agent.intervention_unit, _own_intervention(agent)),
        ]
        self._target, self.scheduled = target, [Scheduled(*it) for it in choices if it[0]]
        self._plan_next(0)
        self._frozen = None
        if config.learner == "fused" and _has_neighbours(config):
            from replay_study.training.traced.freezing import Frozen

            self._frozen = Frozen(config, target.objective.learner)

    def refuse_stale_graphs(self) -> None:
        if self._frozen:
            self._frozen.refuse_changes()

    def after_update(self, step: int, updates: int, progress: float) -> None:
        for each in self.scheduled:
            if each.unit == "update" and updates % each.period == 0:
                self.perform(each, step, updates, progress)
        self._plan_next(updates)

    def perform(self, each: Scheduled, step: int, updates: int, progress: float) -> None:
        each.intervene(live := Live(self._target, step, updates, progress))
        live.finish()
        self.refuse_stale_graphs()

    def _plan_next(self, updates: int) -> None:
        periods = [each.period for each in self.scheduled if each.unit == "update"]
        self.next_update = min(((updates // it + 1) * it for it in periods), default=0)


def _has_neighbours(config: RunConfig) -> bool:
    """Whether other code of a user's may run beside their network, loss or optimizer."""
    agent, env = config.agent, config.env
    in_graph, in_step = bool(agent.network or agent.has_own_loss), ":" in str(config.optimizer.id)
    is_named = any(":" in name for name in (env.name, agent.exploration, config.replay.name))
    has_others = bool(agent.intervention or env.wrappers or env.id or is_named)
    return in_graph + in_step + has_others > 1


def _own_intervention(agent: AgentConfig) -> Callable[[Live], Any] | None:
    if not agent.intervention:
        return None
    return partial(_without_gradients, own_function(agent.intervention, agent.intervention_kwargs))


def _without_gradients(intervene: Callable[[Live], Any], live: Live) -> None:
    import torch

    with torch.no_grad():
        intervene(live)
