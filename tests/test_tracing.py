"""A user's module is traced exactly, or it is sent to torch with the reason."""

from types import SimpleNamespace

import modules
import numpy as np
import pytest
from rig import assert_learners_agree
from support import command, config_of, trained

from replay_study import UsageError
from replay_study.config.validate import replace
from replay_study.training.sketch import sketch

SHAPE, ACTIONS = (5, 5, 2), 3
ENV = SimpleNamespace(observation=np.ones(SHAPE, np.float32), actions=ACTIONS, reset=lambda: None)


def drawn(seed, quirk=None):
    config = replace(config_of("optimizer=sgd"), "agent.network", "modules:Drawn")
    config = replace(replace(config, "learner", "auto"), "agent.init", None)
    config = replace(config, "agent.acting_mode", "evaluation" if quirk == "by mode" else None)
    return replace(config, "agent.kwargs", {"seed": seed, "quirk": quirk})


@pytest.mark.parametrize("seed", range(14))
def test_a_random_module_trains_as_it_does_on_torch(seed):
    assert sketch(drawn(seed), ENV)[:2] == ("fused", None)
    assert_learners_agree(drawn(seed), SHAPE, ACTIONS)


@pytest.mark.parametrize("quirk", modules.QUIRKS)
def test_a_quirk_sends_any_module_to_torch(quirk):
    for seed in range(5):
        learner, reason, *_ = sketch(drawn(seed, quirk), ENV)
        assert learner == "torch", seed
        assert "raises" not in reason


@pytest.mark.parametrize(
    ("quirk", "reason"),
    [
        ("dropout", "uses dropout"),
        ("frozen", "has frozen last.0.bias"),
        ("detach", "uses detach"),
        ("tied weights", "shares weights between layers"),
    ],
)
def test_the_fused_learner_is_refused_with_the_reason(quirk, reason):
    with pytest.raises(UsageError, match=f"learner=fused: agent.network=modules:Drawn {reason}"):
        sketch(replace(drawn(1, quirk), "learner", "fused"), ENV)


def test_the_plan_says_what_sends_a_module_to_torch(tmp_path):
    printed = command(tmp_path, "agent.network=toys:noisy_network", "dry_run=true")
    assert "agent.network=toys:noisy_network uses BatchNorm1d" in printed


def test_the_minatar_example_is_the_built_in_network_to_the_bit():
    pytest.importorskip("minatar")
    shared = "env=minatar_breakout agent.init=torch steps=300"
    own = trained(f"{shared} agent.network=examples.minatar_dqn:ConvNet")
    built_in = trained(f"{shared} agent.conv=[[16,3]] agent.hidden=[128]")
    assert own.config.learner == "fused"
    pair = (run.agent.learner.parameters().values() for run in (own, built_in))
    np.testing.assert_equal(*map(list, pair))
