"""The objective that a config asks for."""

from typing import Any

from replay_study.config.schema import RunConfig
from replay_study.messages.errors import ContractError
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, Learner
from replay_study.training.objectives.base import Objective
from replay_study.training.objectives.distributional import C51, QrDqn
from replay_study.training.objectives.dqn import Dqn, Munchausen
from replay_study.training.objectives.own import CompiledLoss, RowByRow
from replay_study.usercode.sources import import_object

AGENTS: dict[str, Any] = {
    "dqn": Dqn,
    "double_dqn": Dqn,
    "munchausen": Munchausen,
    "c51": C51,
    "qr_dqn": QrDqn,
}


def make_objective(config: RunConfig, buffer: Buffer, learner: Learner, batch: Batch) -> Objective:
    agent = config.agent
    if not agent.has_own_loss:
        built_in: Objective = AGENTS[agent.name](config, buffer, learner)
        return built_in
    own = import_object(str(agent.loss))
    if isinstance(own, type) and issubclass(own, CompiledLoss):
        rule = own(actions=learner.actions, **agent.loss_kwargs)
        rule.refuse_unset_fields()
        if not hasattr(own.loss, "source"):
            raise ContractError(f"{own.__name__}.loss must be @compiled")
        return RowByRow(config, buffer, learner, batch, rule)
    from replay_study.training.objectives.functions import loss_function
    from replay_study.training.objectives.in_torch import TorchLoss

    return TorchLoss(config, buffer, learner, batch, loss_function(agent))
