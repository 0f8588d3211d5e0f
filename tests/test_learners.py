"""The fused learner against torch, on the same batches."""

import random
from functools import reduce

import numpy as np
import pytest
import torch
from rig import Rig, assert_alike, assert_learners_agree, blueprint_of
from scipy import stats
from support import config_of, trained

from replay_study.config.validate import replace
from replay_study.networks.watching import watch_stages

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
OPTIMIZERS = [
    "optimizer.beta1=0.8",
    "optimizer.amsgrad=true optimizer.beta2=0.5 optimizer.weight_decay=2",
    "optimizer=rmsprop optimizer.weight_decay=2",
    "optimizer=sgd optimizer.momentum=0.9 optimizer.max_grad_norm=1 optimizer.weight_decay=0.1",
]


def random_network(seed):
    pick = random.Random(seed)
    conv = [[pick.choice([3, 16, 20]), pick.randint(1, 3)] for _ in range(seed % 3)]
    hidden = [pick.choice([3, 7, 33, 64, 100, 150]) for _ in range(pick.randint(0, 3 - len(conv)))]
    settings = [
        pick.choice(["", "", "agent.activation=tanh"]),
        pick.choice(["", "agent.norm=layer"]),
        pick.choice(["", "agent.dueling=true"]),
        pick.choice(["", "agent.init=torch", "agent.init=orthogonal"]),
        pick.choice(["", "agent.loss=huber", "agent=qr_dqn agent.atoms=19"]),
        f"replay.batch_size={pick.choice([1, 7, 32, 67, 131])}",
        OPTIMIZERS[seed % len(OPTIMIZERS)],
    ]
    layers = {"agent.conv": tuple(map(tuple, conv)), "agent.hidden": tuple(hidden)}
    config = reduce(
        lambda own, key: replace(own, key, layers[key]), layers, config_of(" ".join(settings))
    )
    shape = pick.randint(5, 7), pick.randint(5, 7), pick.randint(1, 3)
    return config, shape, pick.choice([2, 3, 18]), pick.choice([np.float32, np.uint8, bool])


@pytest.mark.parametrize("seed", range(16))
def test_a_random_network_matches_torch(seed):
    config, *task = random_network(seed)
    pair = assert_learners_agree(config, *task)
    assert_alike(
        *(dict(enumerate([rig.values(), *rig.learner.features(rig.query)])) for rig in pair), 1e-3
    )
    blueprint = blueprint_of(config, *task)
    assert watch_stages(blueprint.module(), blueprint.shape) == blueprint.stages
    network = pair[0].learner.network
    used = np.concatenate([places.ravel() for places in network.places.values()])
    assert not np.delete(pair[0].learner.online[: network.size], used).any()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_parameters_match_over_many_updates(optimizer, device):
    assert_learners_agree(replace(config_of(optimizer), "device", device), (2,), 3, updates=200)


def test_weight_decay_is_adamws():
    own = "optimizer=torch optimizer.id=AdamW optimizer.kwargs.weight_decay=50"
    pair = (
        Rig(config_of("optimizer.weight_decay=50"), "fused", (2,), 3),
        Rig(config_of(own), "torch", (2,), 3),
    )
    for rig in pair:
        assert all(rig.update(1e-3) for _ in range(20))
    assert_alike(*(rig.learner.parameters() for rig in pair))


@pytest.mark.parametrize("scheme", ["xavier", "torch", "orthogonal"])
def test_first_weights_are_distributed_as_torchs(scheme):
    config = config_of(f"agent.init={scheme} agent.hidden=[300]")
    blueprint = blueprint_of(replace(config, "agent.conv", ((200, 2),)), (3, 3, 5), 200)
    torch.manual_seed(0)
    drawn, theirs = blueprint.draw(), blueprint.module()
    initialisers = {
        "xavier": torch.nn.init.xavier_uniform_,
        "orthogonal": torch.nn.init.orthogonal_,
    }
    for name, parameter in theirs.named_parameters():
        if scheme != "torch":
            (initialisers[scheme] if parameter.dim() > 1 else torch.nn.init.zeros_)(parameter)
        assert stats.ks_2samp(drawn[name].ravel(), parameter.detach().ravel()).pvalue > 1e-3, name
    if scheme == "orthogonal":
        np.testing.assert_allclose(drawn["4.weight"] @ drawn["4.weight"].T, np.eye(300), atol=1e-5)


@pytest.mark.parametrize("learner", ["fused", "torch"])
@pytest.mark.parametrize("where", ["0.weight", "2.bias", "4.weight"])
def test_a_nan_anywhere_is_noticed(where, learner):
    rig = Rig(config_of(), learner, (2,), 3)
    parameters = rig.learner.parameters()
    parameters[where][...] = np.nan
    rig.learner.load(parameters)
    assert not rig.learner.evaluate(rig.query, False)
    assert not rig.update(0.1)


@pytest.mark.parametrize("learner", ["fused", "torch"])
def test_a_parameter_that_overflows_is_noticed(learner):
    rig = Rig(config_of("optimizer=sgd"), learner, (2,), 3)
    rig.buffer.rewards[:] = 1e6
    assert not rig.update(1e38)
    assert np.isfinite(rig.batch.errors).all()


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
        f"log.diagnostics_every=1100 agent.reset.period=1050 device={device} learner=torch"
    )
    optimizer = training.agent.learner.optimizer
    assert (type(optimizer), optimizer.defaults["weight_decay"]) == (torch.optim.AdamW, 0.5)
    assert {parameter.device.type for parameter in optimizer.state} == {device}
    assert training.outcome().status == "completed"
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)
