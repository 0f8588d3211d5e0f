"""Your own loss and metric, in plain PyTorch."""

from typing import Any

from torch import Tensor


def squared_error(batch: Any) -> Tensor:
    target = batch.reward + batch.discount * batch.next_target_q.max(dim=1).values
    return (batch.q.gather(1, batch.action[:, None])[:, 0] - target) ** 2


def conservative(batch: Any, weight: float) -> Tensor:
    taken = batch.q.gather(1, batch.action[:, None])[:, 0]
    return squared_error(batch) + weight * (batch.q.logsumexp(dim=1) - taken)


def action_gap(probe: Any) -> float:
    best, second = probe.network(probe.observations).topk(2).values.T
    return float((best - second).mean())
