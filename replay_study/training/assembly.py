"""The learner and the objective that a config asks for."""

from typing import Any

from replay_study.config.schema import RunConfig
from replay_study.training.blueprint import Blueprint
from replay_study.training.buffer import Buffer
from replay_study.training.fused.learner import TunedLearner
from replay_study.training.learner import Learner
from replay_study.training.objectives import Objective
from replay_study.training.objectives.distributional import C51, QrDqn
from replay_study.training.objectives.dqn import Dqn, Munchausen

_TUNED: dict[str, Any] = {
    "dqn": Dqn,
    "double_dqn": Dqn,
    "munchausen": Munchausen,
    "c51": C51,
    "rainbow": C51,
    "qr_dqn": QrDqn,
}


def make_objective(config: RunConfig, blueprint: Blueprint) -> Objective:
    """With its learner, and an empty buffer."""
    buffer = Buffer(config, blueprint.encoding)
    learner: Learner
    if config.learner == "torch":
        from replay_study.networks.roles import loss_of
        from replay_study.training.objectives.in_torch import TorchLoss
        from replay_study.training.torch_learner import TorchLearner

        learner = TorchLearner(config, blueprint)
        if config.is_in_pytorch:
            return TorchLoss(config, buffer, learner, loss_of(config.agent))
    else:
        if config.is_in_pytorch:
            from replay_study.training.traced.objective import TracedObjective
            from replay_study.training.traced.plain import describe_if_plain

            if not (described := describe_if_plain(config, blueprint)):
                return TracedObjective(config, buffer, blueprint)
            blueprint.description = described
        learner = TunedLearner(config, blueprint)
    tuned: Objective = _TUNED[config.agent.name](config, buffer, learner)
    return tuned
