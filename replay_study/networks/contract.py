"""Call a user's network on real observations, to see that it keeps its contract."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

from replay_study.config.schema import AgentConfig
from replay_study.messages.errors import ContractError
from replay_study.messages.wording import count
from replay_study.networks.modes import check_acting_mode
from replay_study.networks.module import as_q_network, build_module
from replay_study.usercode.generators import seeded_generators


def check_network(
    config: AgentConfig, observations: NDArray[Any], actions: int
) -> tuple[nn.Module, torch.Tensor]:
    """As a run does: on one observation to act, and on a batch to learn."""
    batch = torch.from_numpy(observations).float()
    with seeded_generators(0, "network"):
        module = build_module(config, tuple(batch.shape[1:]), actions)
        network = as_q_network(module, config)
        for rows in (batch[:2], batch[:1]):
            _checked(network.eval()(rows.clone()), len(rows), actions)
        values = _checked(network.train()(batch.clone()), len(batch), actions)
        if config.support:
            _refuse_probabilities(module(batch.clone()).reshape(len(batch), actions, -1))
        check_acting_mode(module, config, batch)
    if not values.requires_grad:
        raise ContractError("its Q values have no gradient, so it cannot learn")
    values.sum().backward()  # type: ignore[no-untyped-call]
    return network, values.detach()


def _refuse_probabilities(outputs: torch.Tensor) -> None:
    if (outputs >= 0).all() and ((outputs.sum(2) - 1).abs() < 0.1).all():
        raise ContractError(
            "returns probabilities, and should return logits; "
            "leave out the softmax, or make it a log_softmax"
        )


def _checked(values: Any, rows: int, actions: int) -> torch.Tensor:
    if not isinstance(values, torch.Tensor):
        raise ContractError(f"returns a {type(values).__name__}, not a tensor of Q values")
    if values.shape != (rows, actions):
        raise ContractError(
            f"returns {tuple(values.shape)} for {count(rows, 'observation')} and {actions} actions"
        )
    if values.dtype != torch.float32:
        raise ContractError(f"returns {values.dtype}, not torch.float32")
    if values.isneginf().any():
        raise ContractError(
            "returns -inf. Masking actions is not supported, since ε-greedy takes any action and "
            "then learns its Q value; let the environment make a forbidden action do nothing"
        )
    if not values.isfinite().all():
        raise ContractError(f"returns {values[~values.isfinite()][0].item()} before any update")
    return values
