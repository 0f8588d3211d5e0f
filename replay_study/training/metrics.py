"""A user's own diagnostics, as plain PyTorch functions."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from replay_study.config.schema import Named
from replay_study.messages.errors import ContractError
from replay_study.messages.wording import glimpse
from replay_study.networks.module import as_q_network
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Learner
from replay_study.training.series import PROBE_SIZE
from replay_study.usercode.blame import where_defined
from replay_study.usercode.sources import import_object


class Probe(NamedTuple):
    """What a metric is given. All of it is a copy."""

    network: nn.Module
    """From observations to Q values, in evaluation mode."""
    observations: Tensor
    """Evenly spaced ones from the buffer."""
    step: int


@torch.no_grad()
def read_metrics(
    metrics: tuple[Named, ...], learner: Learner, buffer: Buffer, step: int
) -> dict[str, float]:
    rows, values = buffer.spread(PROBE_SIZE), {}
    for metric in metrics:
        network = as_q_network(learner.module(), learner.blueprint.agent).eval()
        observations = learner.blueprint.observations(rows)
        function = import_object(metric.name)
        value = function(Probe(network, observations, step), **metric.kwargs)
        try:
            values[metric.title] = float(value)
        except (TypeError, ValueError, RuntimeError):
            raise ContractError(
                f"{where_defined(function)}: the metric "
                f"returns {glimpse(value)}, and should return one number"
            ) from None
    return values
