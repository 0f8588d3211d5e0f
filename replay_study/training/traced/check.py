"""A traced agent is trusted only if its programs give torch's own numbers."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from replay_study.config.schema import RunConfig
from replay_study.config.validate import replace
from replay_study.jit.lanes import pad
from replay_study.tracing.noise import FromUniform
from replay_study.tracing.storage import UntraceableError
from replay_study.training.blueprint import Blueprint
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, Query
from replay_study.training.objectives.in_torch import read_field
from replay_study.training.traced.learner import Routine, TracedLearner
from replay_study.training.traced.objective import TracedObjective
from replay_study.training.traced.plain import describe_if_plain
from replay_study.training.traced.traces import ROLES, Tracer, tensors_of

_SLOTS = 64


class Obstacles(NamedTuple):
    """Why a part cannot be compiled, each as the end of a sentence."""

    update: str | None = None
    optimizer: str | None = None


def find_obstacles(config: RunConfig, blueprint: Blueprint, starts: NDArray[Any]) -> Obstacles:
    """`starts` are real observations."""
    try:
        Tracer(config, blueprint, blueprint.module()).refuse_python_state()
        if describe_if_plain(config, blueprint):
            return Obstacles()
        buffer = _random_buffer(config, blueprint, starts)
        objective = TracedObjective(config, buffer, blueprint)
    except UntraceableError as obstacle:
        return Obstacles(str(obstacle))
    except RecursionError:
        return Obstacles("has too long a chain of operations")
    if not _agree(list(_both_results(config, blueprint, objective))):
        return Obstacles("gives other numbers when it is compiled")
    optimizer = cast(TracedLearner, objective.learner).optimizer
    return Obstacles(optimizer=getattr(optimizer, "obstacle", None))


def _random_buffer(config: RunConfig, blueprint: Blueprint, starts: NDArray[Any]) -> Buffer:
    """Whole numbers may be indices, so those are only shuffled."""
    random = np.random.default_rng(0)
    buffer = Buffer(replace(config, "replay.capacity", _SLOTS), blueprint.encoding)
    seen = starts[random.integers(len(starts), size=2 * _SLOTS)]
    if (starts == starts.round()).all():
        seen = np.array(
            [np.roll(each, random.integers(each.size) * (starts.max() <= 1)) for each in seen]
        )
    else:
        seen = seen * random.uniform(0.5, 1.5, seen.shape) + random.uniform(0, 0.1, seen.shape)
    stored = seen.astype(blueprint.encoding.dtype).reshape(_SLOTS, 2, -1).view(np.uint8)
    for before, after in stored:
        is_last = random.random() < 0.2
        buffer.begin(before, int(random.integers(blueprint.actions)))
        buffer.complete(random.normal(), after, is_last and random.random() < 0.5, is_last)
    return buffer


def _both_results(
    config: RunConfig, blueprint: Blueprint, objective: TracedObjective
) -> Iterator[tuple[Any, Any]]:
    """Of an update and an action, with each network moved off any special values."""
    random, buffer = np.random.default_rng(0), objective.buffer
    learner = cast(TracedLearner, objective.learner)
    vectors, layout, programs = learner.vectors, learner.layout, learner.programs
    tracer = Tracer(config, blueprint, blueprint.module())
    networks = tracer.networks
    for role in ROLES:
        for name in layout.learned:
            weights = layout.view(vectors[role], name)
            weights += random.normal(0, 0.02 + 0.1 * weights.std(), weights.shape)
        layout.copy_into(tensors_of(getattr(networks, role)), vectors[role])
    batch = Batch(buffer, min(config.largest_batch, programs.rows), 1)
    batch.slots[:], batch.progress = random.integers(buffer.filled, size=batch.size), 0.3
    batch.weights[:] = random.uniform(0.5, 1, batch.size)

    objective.add_gradient(batch)
    with _replaying(objective.resetting, programs.reset.draws):
        networks.reset_noise()
    with _replaying(objective.learning, programs.learn.draws):
        losses, errors, _ = networks.apply_loss(
            tracer.loss, partial(read_field, buffer, blueprint, batch)
        )
    torch.autograd.backward(losses, torch.from_numpy(batch.weights / batch.size))
    yield objective.losses[: batch.size], losses
    yield batch.errors, errors
    learned = {
        name: it.grad for name, it in networks.online.named_parameters() if it.grad is not None
    }
    gradients = [(layout.view(vectors["gradient"], name), it) for name, it in learned.items()]
    # Some gradients are 0 but for rounding, as a bias's is before a norm, which may magnify that
    # rounding 300 times. So a gap of 1e-4 of the whole gradient is allowed in each.
    floor = 0.1 * float(np.linalg.norm([np.linalg.norm(ours) for ours, _ in gradients]))
    yield from ((np.append(ours, floor), np.append(theirs, floor)) for ours, theirs in gradients)

    learner.evaluate(query := Query(buffer.observations, 1, learner), False)
    with _replaying(learner.actor.routine, programs.act.draws):
        yield query.outputs, networks.values(blueprint.observations(query))[0]
    for role in ROLES:
        for name, tensor in getattr(networks, role).named_buffers():
            yield layout.view(vectors[role], name), tensor


def _replaying(routine: Routine, draws: list[Any]) -> FromUniform:
    starts = np.cumsum([0, *(pad(node.size) for node in draws)])
    drawn = (routine.noise[at : at + node.size] for at, node in zip(starts, draws, strict=False))
    return FromUniform(lambda shape: torch.tensor(next(drawn)).view(shape))


def _agree(pairs: list[tuple[Any, Any]]) -> bool:
    for ours, tensor in pairs:
        theirs = tensor.numpy(force=True) if isinstance(tensor, Tensor) else tensor
        is_finite = np.isfinite(theirs)
        gap = np.linalg.norm(np.where(is_finite, ours, 0) - np.where(is_finite, theirs, 0))
        size = np.linalg.norm(np.where(is_finite, theirs, 0))
        if not gap <= 1e-3 * size + 1e-6 or (np.isfinite(ours) != is_finite).any():
            return False
    return True
