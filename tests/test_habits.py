"""A network or a loss, as people write it, does what its author meant or is refused."""

import habits
import numpy as np
import pytest
import torch
from support import command, config_of, plan_of, resumed, trained

import replay_study
from replay_study import UsageError

SHORT = "env=cart_pole steps=150 replay.start=100"


def weights(overrides, seed=0):
    return trained(f"{SHORT} {overrides}", seed).agent.learner.parameters()


def test_a_constructor_that_sets_seeds_still_gives_each_run_its_own_weights():
    unlearned = "steps=1 agent.network=habits:Reseeding"
    first, again, second = (trained(unlearned, s).agent.learner.parameters() for s in (0, 0, 1))
    np.testing.assert_equal(first, again)
    assert all((first[name] != second[name]).all() for name in first)
    assert config_of(unlearned).learner == "fused"


@pytest.mark.parametrize(
    ("network", "reason"),
    [
        ("CountsInAGlobal", "changes Python state"),
        ("CountsInItsClass", "changes Python state"),
        ("Augmented", "changes Python state|draws random numbers"),
    ],
)
def test_state_outside_a_module_is_never_traced_away(network, reason):
    with pytest.raises(UsageError, match=reason):
        plan_of(f"agent.network=habits:{network} learner=fused")


def test_the_plan_gives_every_reason_for_torch(tmp_path):
    networks = "agent.network=habits:CountsInAGlobal,habits:CountsInItsClass,habits:Augmented"
    assert command(tmp_path, networks, "dry_run=true").count("torch learner is needed") == 3


def test_a_penalty_on_a_remembered_module_acts():
    own = "agent.network=habits:Remembered agent.loss=habits:shrinking agent.loss_kwargs.weight"
    free, held = (np.abs(weights(f"{own}={weight}")["last.weight"]).sum() for weight in (0, 100))
    assert held < 0.9 * free


@pytest.mark.parametrize("network", ["NoisyInTraining", "RarelyRandom"])
def test_a_module_whose_modes_differ_must_be_told_which_to_act_in(network):
    with pytest.raises(UsageError, match=r"say which it acts in: agent\.acting_mode=training"):
        plan_of(f"agent.network=habits:{network}")


@pytest.mark.parametrize("network", ["Base", "redrawn"])
def test_an_acting_mode_that_cannot_act_is_refused(network):
    with pytest.raises(UsageError, match="acts alike in both modes"):
        plan_of(f"agent.network=habits:{network} agent.acting_mode=training")


@pytest.mark.parametrize("learner", ["auto", "torch"])
@pytest.mark.parametrize(
    ("network", "mode", "explores"),
    [
        ("habits:NoisyInTraining", "training", True),
        ("habits:NoisyInTraining", "evaluation", False),
        ("habits:FunctionalDropout", "null", False),
        ("habits:FunctionalDropout", "training", True),
        ("toys:noisy_network", "training", True),
    ],
)
def test_a_module_acts_in_its_acting_mode(network, mode, explores, learner):
    settings = f"steps=1 agent.network={network} agent.acting_mode={mode} learner={learner}"
    greedy = trained(f"{settings} env.max_episode_steps=1").agent.policy.greedy
    values = set()
    for _ in range(10):
        greedy.action()
        values.add(greedy.query.values.tobytes())
    assert (len(values) > 1) == explores


@pytest.mark.parametrize("learner", ["auto", "torch"])
def test_noise_is_reset_before_each_update(learner):
    training = trained(f"{SHORT} tau=2 agent.network=habits:redrawn learner={learner}")
    state = training.agent.learner.parameters()
    assert state["1.draws"] == training.agent.updates
    assert state["1.noise"].all()


def test_c51_asks_for_logits():
    with pytest.raises(UsageError, match="returns probabilities, and should return logits"):
        plan_of("env=cart_pole agent=c51 agent.network=habits:Softmaxed")
    plain, logged = (
        weights(f"agent=c51 optimizer=sgd agent.network=habits:{name}")
        for name in ("Base", "LogSoftmaxed")
    )
    np.testing.assert_allclose(logged["last.weight"], plain["last.weight"], atol=1e-6)


def test_adamw_decays_by_our_key_alone():
    for decay in (0, 20):
        key = f"optimizer.weight_decay={decay} optimizer.lr=0.01"
        own, built_in = weights(f"{key} optimizer=torch optimizer.id=AdamW"), weights(key)
        np.testing.assert_allclose(own["0.weight"], built_in["0.weight"], atol=5e-5)
    with pytest.raises(UsageError, match="would add to it"):
        plan_of(f"{key} optimizer=torch optimizer.id=AdamW optimizer.kwargs.weight_decay=1")


@pytest.mark.parametrize("learner", ["fused", "torch"])
def test_the_effective_rank_is_of_both_streams(learner):
    network = f"agent.network=habits:TwoStreams learner={learner}"
    training = trained(f"{SHORT} {network} log.diagnostics_every=150 env.max_episode_steps=5")
    module = training.agent.learner.module()
    probe = training.agent.learner.blueprint.observations(training.agent.buffer.spread(128))
    streams = [stream.first(probe).relu() for stream in (module.value, module.advantage)]
    sizes = torch.linalg.svdvals(torch.cat(streams, 1).detach().double())
    rank = int((sizes.cumsum(0) < 0.99 * sizes.sum()).sum()) + 1
    assert training.outcome().series["diagnostic_effective_rank"].tolist() == [rank]


def test_unusual_layers_train_and_are_saved(tmp_path):
    kinds = "agent.kwargs.kind=lazy,scripted,weight_norm,spectral_norm"
    logs = "log.diagnostics_every=50 log.evaluate_every=50 log.save_network=true"
    sweep = f"{SHORT} agent.network=habits:with_first_layer {kinds} {logs} agent.reset.period=120"
    command(tmp_path, *sweep.split(), "study=layers", "workers=1")
    study = replay_study.load(tmp_path / "multirun/layers")
    assert study.runs["status"].tolist() == ["completed"] * 4
    for run_id in study.runs["run_id"]:
        assert study.network(run_id)(torch.ones(3, 4)).shape == (3, 2)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs a later torch")
def test_a_module_may_set_torchs_precision(monkeypatch):
    monkeypatch.setattr(torch.backends, "fp32_precision", torch.backends.fp32_precision)
    for _ in range(2):
        assert trained(f"{SHORT} agent.network=habits:precise").outcome().status == "completed"


@pytest.mark.parametrize("loss", ["habits:ramp", "habits:Ramp agent.loss_kwargs.length=50"])
def test_a_loss_keeps_its_state_in_the_run(loss):
    whole = weights(f"agent.loss={loss}")
    second = resumed(f"{SHORT} agent.loss={loss}", 120)
    np.testing.assert_equal(second.agent.learner.parameters(), whole)
    assert habits.ramp.calls == 0


def test_a_loss_with_parameters_is_refused():
    with pytest.raises(UsageError, match="put them in the network"):
        plan_of("agent.loss=habits:Tempered")
