"""A learner and its objective, alone, on a buffer of random transitions."""

from types import SimpleNamespace

import numpy as np
import torch

from replay_study.config.validate import replace
from replay_study.training.blueprint import Blueprint
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, Query
from replay_study.training.objectives.choice import make_objective
from replay_study.training.randomness import Random
from replay_study.training.train import make_learner

SLOTS = 150


def blueprint_of(config, shape, actions, dtype=np.float32):
    env = SimpleNamespace(observation=np.zeros(shape, dtype), actions=actions)
    return Blueprint(config, env, Random(1, "weights"))


class Rig:
    """Two with the same arguments hold the same data and draw the same batches."""

    def __init__(self, config, learner, shape, actions, dtype=np.float32):
        config = replace(replace(config, "learner", learner), "replay.capacity", SLOTS)
        blueprint = blueprint_of(config, shape, actions, dtype)
        self.learner = make_learner(config, blueprint)
        self.buffer = buffer = Buffer(config, blueprint.encoding)
        self.rng = np.random.default_rng(0)
        normal = self.rng.normal(size=(2, SLOTS, *shape))
        self.seen = {bool: normal > 1, np.uint8: 2 * abs(normal)}.get(dtype, normal).astype(dtype)
        for before, after in zip(*self.seen.reshape(2, SLOTS, -1).view(np.uint8), strict=True):
            buffer.begin(before, self.rng.integers(actions))
            buffer.complete(float(self.rng.integers(-2, 3)), after, self.rng.random() < 0.2, False)
        size, width = (
            config.largest_batch,
            actions if self.learner.learns_all else self.learner.pitch,
        )
        self.batch, self.query = (
            Batch(buffer, size, width),
            Query(buffer.observations, size, self.learner),
        )
        self.objective = make_objective(config, buffer, self.learner, self.batch)

    def draw(self):
        self.batch.slots[:] = self.query.slots[:] = self.rng.integers(SLOTS, size=self.batch.size)
        self.batch.weights[:] = self.rng.uniform(0.1, 1, self.batch.size)

    def jolt(self):
        """Move the online network off its first weights, whose biases and scales are all alike."""
        parameters = self.learner.parameters()
        noise = {k: self.rng.normal(0, 0.1, parameters[k].shape) for k in sorted(parameters)}
        self.learner.restart({k: np.float32(parameters[k] + noise[k]) for k in noise})

    def gradient(self):
        assert self.objective.add_gradient(self.batch)
        learner = self.learner
        if isinstance(learner.online, torch.nn.Module):
            return {
                name: each.grad.cpu().numpy() for name, each in learner.online.named_parameters()
            }
        learner.network.settle_gradient(learner.gradient)
        gradient = learner.network.unpack(learner.gradient)
        learner.gradient[:] = 0
        return gradient

    def update(self, rate):
        self.draw()
        return self.objective.add_gradient(self.batch) and self.learner.step(rate)

    def values(self, by_target=False):
        assert self.objective.evaluate(self.query, by_target)
        return self.query.values.copy()


def assert_alike(ours, theirs, share=1e-4):
    """Each array, to this share of its largest entry, with a floor for arrays of mere noise."""
    assert ours.keys() == theirs.keys()
    floor = 1e-6 * max(np.abs(array).max() for array in theirs.values())
    for name, array in theirs.items():
        np.testing.assert_allclose(
            ours[name], array, 0, share * np.abs(array).max() + floor, err_msg=name
        )


def assert_learners_agree(config, *task, updates=8):
    """In first weights, outputs, gradients and features, and after several steps."""
    fused, oracle = pair = [Rig(config, learner, *task) for learner in ("fused", "torch")]
    np.testing.assert_equal(fused.learner.parameters(), oracle.learner.parameters())
    for rig in pair:
        rig.jolt()
        rig.draw()
    assert_alike(*({"values": rig.values()} for rig in pair))
    assert_alike(fused.gradient(), oracle.gradient())
    before = oracle.learner.parameters()
    for update in range(updates):
        for rig in pair:
            assert rig.update(1e-4)
            rig.objective.epoch += 1
            rig.learner.move_target(1.0 if update == 2 else 0.1)
    # Adam magnifies the rounding of a gradient near zero, so the bound is on the whole distance.
    ours, theirs = (rig.learner.parameters() for rig in pair)
    moved, apart = (sum(np.abs(theirs[k] - it[k]).sum() for k in ours) for it in (before, ours))
    assert apart < 0.02 * moved
    assert_alike(*({"values": rig.values(by_target=True)} for rig in pair), share=1e-3)
    spare = np.delete(
        fused.learner.online[: fused.learner.network.size],
        np.concatenate([places.ravel() for places in fused.learner.network.places.values()]),
    )
    assert not spare.any()
    return pair
