"""The fused learner against torch, on the same batches."""

import numpy as np
import pytest
import torch
from support import config_of, trained

from replay_study.training.buffer import Buffer
from replay_study.training.environments import Environment
from replay_study.training.fused.learner import FusedLearner
from replay_study.training.learner import Batch, Query
from replay_study.training.randomness import Random
from replay_study.training.torch_learner import TorchLearner

SHAPES = [  # inputs, hidden, actions, batch
    (2, "[32,32]", 3, 32),
    (1, "[1]", 1, 1),
    (5, "[]", 2, 7),
    (19, "[33,7,50]", 18, 67),
    (4, "[128,128]", 2, 131),
]
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


class Pair:
    def __init__(self, shape, overrides="", device="cpu"):
        inputs, hidden, actions, size = shape
        config = config_of(f"agent.hidden={hidden} replay.capacity=300 {overrides}")
        env = Environment(Random(0, ""), (inputs,), actions)
        self.fused = FusedLearner(config, env, Random(1, "weights"))
        self.torch = TorchLearner(
            config.model_copy(update={"device": device}), env, Random(1, "weights")
        )
        self.torch.close()
        self.rng, buffer = np.random.default_rng(0), Buffer(config, 4 * inputs)
        buffer.observations.view(np.float32)[:] = self.rng.normal(size=300 * inputs)
        buffer.actions[:] = self.rng.integers(actions, size=300)
        self.batch, self.query = Batch(buffer, size), Query(buffer.observations, size, actions)

    def draw(self):
        size = self.batch.size
        self.batch.slots[:] = self.query.slots[:] = self.rng.integers(300, size=size)
        self.batch.targets[:] = self.rng.normal(0, 2, size)
        self.batch.weights[:] = self.rng.uniform(0.1, 1, size)

    def values(self, learner, by_target):
        assert learner.evaluate(self.query, by_target)
        return self.query.values.copy()


@pytest.mark.parametrize("loss", ["mse", "huber"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_gradients_match_autograd_along_a_run(shape, loss):
    pair = Pair(shape, f"agent.loss={loss}")
    for _ in range(10):
        pair.draw()
        pair.fused.restart(pair.torch.parameters())
        pair.fused.gradient[:] = 0
        pair.fused.differentiate(pair.batch)
        errors = pair.batch.errors.copy()
        assert pair.torch.fit(pair.batch, 0.01)
        np.testing.assert_allclose(errors, pair.batch.errors, atol=1e-5)
        for name, parameter in pair.torch.online.named_parameters():
            ours = pair.fused.gradient[pair.fused.positions[name]]
            np.testing.assert_allclose(ours, parameter.grad, atol=2e-6, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "optimizer",
    [
        "optimizer.beta1=0.8",
        "optimizer=rmsprop",
        "optimizer=sgd optimizer.momentum=0.9 optimizer.max_grad_norm=1",
    ],
)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_parameters_match_over_many_updates(shape, optimizer, device):
    """A ReLU on its kink may round either way, so the bound is a share of the distance moved."""
    pair = Pair(shape, optimizer, device)
    before = pair.torch.parameters()
    np.testing.assert_equal(pair.fused.parameters(), before)
    for update in range(200):
        pair.draw()
        for learner in (pair.fused, pair.torch):
            assert learner.fit(pair.batch, 1e-4)
            learner.move_target(1.0 if update == 50 else 0.01)
    ours, theirs = pair.fused.parameters(), pair.torch.parameters()
    moved, apart = (
        sum(np.abs(theirs[k] - other[k]).sum() for k in ours) for other in (before, ours)
    )
    assert apart < 0.005 * moved
    for by_target in (False, True):
        values = [pair.values(learner, by_target) for learner in (pair.fused, pair.torch)]
        np.testing.assert_allclose(*values, atol=1e-3)
    padding = np.delete(
        pair.fused.online, np.concatenate([p.ravel() for p in pair.fused.positions.values()])
    )
    assert not padding.any()


def test_activity_matches_torch():
    pair = Pair(SHAPES[3])
    pair.draw()
    ours, theirs = pair.fused.activity(pair.query), pair.torch.activity(pair.query)
    assert [len(layer) for layer in ours] == [33, 7, 50]
    np.testing.assert_allclose(np.concatenate(ours), np.concatenate(theirs), atol=1e-6)


def test_the_dormant_share_counts_silenced_units():
    training = trained("steps=10 log.diagnostics_every=10")
    parameters = {name: np.ones_like(a) for name, a in training.agent.learner.parameters().items()}
    parameters["0.bias"][:16] = -100
    training.agent.learner.restart(parameters)
    assert training.agent.diagnostics.read(training.agent.learner)["dormant_share"] == 16 / 64


@pytest.mark.parametrize("where", ["0.weight", "2.bias", "4.weight"])
def test_a_nan_anywhere_is_noticed(where):
    pair = Pair(SHAPES[0])
    pair.draw()
    parameters = pair.fused.parameters()
    parameters[where][...] = np.nan
    for learner in (pair.fused, pair.torch):
        learner.restart(parameters)
        assert not learner.evaluate(pair.query, False)
        assert not learner.fit(pair.batch, 0.1)


def test_a_parameter_that_overflows_is_noticed():
    pair = Pair(SHAPES[0], "optimizer=sgd")
    pair.draw()
    pair.batch.targets[:] = 1e6
    assert not pair.fused.fit(pair.batch, 1e38)
    assert np.isfinite(pair.batch.errors).all()


def test_the_moments_of_dead_units_never_turn_denormal():
    adam = trained("steps=30000 tau=4 optimizer.lr=0.1").agent.learner.optimizer
    moments = np.abs(np.concatenate([adam.means, adam.squares]))
    assert (moments == 0).any()
    assert moments[moments > 0].min() >= 1e-30


@pytest.mark.parametrize("device", DEVICES)
def test_any_torch_optimizer_and_module_on_any_device(device):
    overrides = "optimizer=torch optimizer.id=AdamW optimizer.kwargs.weight_decay=0.5"
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    training = trained(
        f"{overrides} agent.network=toys:noisy_network env=cart_pole steps=1100 target=soft "
        f"log.diagnostics_every=1100 agent.reset.period=1050 device={device}"
    )
    optimizer = training.agent.learner.optimizer
    assert (type(optimizer), optimizer.defaults["weight_decay"]) == (torch.optim.AdamW, 0.5)
    assert {parameter.device.type for parameter in optimizer.state} == {device}
    assert training.outcome().status == "completed"
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)
