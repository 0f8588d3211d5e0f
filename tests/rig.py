"""A learner and its objective, alone, on a buffer of random transitions."""

from types import SimpleNamespace

import numpy as np

from replay_study.config.validate import replace
from replay_study.training.assembly import make_objective
from replay_study.training.blueprint import Blueprint
from replay_study.training.learner import Batch, Query
from replay_study.training.randomness import Random

SLOTS = 150


def blueprint_of(config, shape, actions, dtype=np.float32):
    env = SimpleNamespace(observation=np.zeros(shape, dtype), actions=actions)
    return Blueprint(config, env, Random(1, "weights"))


class Rig:
    """Two with the same arguments hold the same data and draw the same batches."""

    def __init__(self, config, learner, shape, actions, dtype=np.float32):
        config = replace(replace(config, "learner", learner), "replay.capacity", SLOTS)
        self.objective = make_objective(config, blueprint_of(config, shape, actions, dtype))
        self.learner, self.buffer = self.objective.learner, self.objective.buffer
        self.rng = np.random.default_rng(0)
        normal = self.rng.normal(size=(2, SLOTS, *shape))
        self.seen = {bool: normal > 1, np.uint8: 2 * abs(normal)}.get(dtype, normal).astype(dtype)
        for before, after in zip(*self.seen.reshape(2, SLOTS, -1).view(np.uint8), strict=True):
            self.buffer.begin(before, self.rng.integers(actions))
            reward, is_terminal = float(self.rng.integers(-2, 3)), self.rng.random() < 0.2
            self.buffer.complete(reward, after, is_terminal, False)
        self.batch = Batch(self.buffer, config.largest_batch, self.learner.pitch)
        self.query = Query(self.buffer.observations, config.largest_batch, self.learner)

    def draw(self):
        self.batch.slots[:] = self.query.slots[:] = self.rng.integers(SLOTS, size=self.batch.size)
        self.batch.weights[:] = self.rng.uniform(0.1, 1, self.batch.size)

    def jolt(self):
        """Move the online network off its first weights, whose biases and scales are all alike."""
        parameters = self.learner.parameters()
        for name, _ in sorted(self.learner.module().named_parameters()):
            parameters[name] += self.rng.normal(0, 0.1, parameters[name].shape)
        self.learner.load(parameters)

    def gradient(self):
        assert self.objective.add_gradient(self.batch)
        learner = self.learner
        if hasattr(learner, "networks"):
            named = learner.networks.online.named_parameters()
            return {name: it.grad.cpu().numpy() for name, it in named if it.grad is not None}
        if hasattr(learner, "layout"):
            layout = learner.layout
            gradient = {name: layout.view(learner.gradient, name).copy() for name in layout.learned}
        else:
            learner.network.settle_gradient(learner.gradient)
            gradient = learner.network.unpack(learner.gradient)
        learner.gradient[:] = 0
        return gradient

    def update(self, rate):
        self.draw()
        return self.objective.add_gradient(self.batch) and self.learner.step(rate)

    def values(self):
        assert self.objective.evaluate(self.query, False)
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
    """In first weights, outputs and gradients, and after several steps."""
    fused, oracle = pair = [Rig(config, learner, *task) for learner in ("fused", "torch")]
    np.testing.assert_equal(fused.learner.parameters(), oracle.learner.parameters())
    for rig in pair:
        rig.jolt()
        rig.draw()
        rig.query.size = 1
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
    assert_alike(*({"errors": rig.batch.errors} for rig in pair), share=1e-3)
    fused.query.size = oracle.query.size = config.largest_batch
    return pair
