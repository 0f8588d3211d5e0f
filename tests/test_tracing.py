"""A user's module is compiled exactly, or it is sent to torch with the reason and the line."""

from types import SimpleNamespace

import modules
import numpy as np
import pytest
from rig import assert_learners_agree
from support import command, config_of, trained

from replay_study import UsageError
from replay_study.config.validate import replace
from replay_study.graph.pointwise import POINTWISE
from replay_study.training.sketch import sketch

SHAPE, ACTIONS = (5, 5, 2), 3


def env_of(shape, dtype=np.float32):
    observation, rng = np.zeros(shape, dtype), np.random.default_rng(0)

    def reset():
        observation[...] = rng.random(shape) < 0.2 if dtype is bool else 3 * rng.random(shape)

    return SimpleNamespace(observation=observation, actions=ACTIONS, reset=reset)


def with_network(network, overrides="optimizer=sgd", **kwargs):
    config = replace(config_of(overrides), "agent.network", network)
    config = replace(replace(config, "learner", "auto"), "agent.init", None)
    return replace(config, "agent.kwargs", kwargs)


def drawn(seed, *quirks, overrides="optimizer=sgd"):
    config = with_network("modules:Drawn", overrides, seed=seed, quirks=quirks)
    return replace(config, "agent.acting_mode", "evaluation" if "by mode" in quirks else None)


@pytest.mark.parametrize("seed", range(7))
def test_a_random_module_with_quirks_trains_as_it_does_on_torch(seed):
    overrides = f"optimizer=sgd replay.batch_size={(7, 32, 37)[seed % 3]}"
    config = drawn(seed, *modules.EXACT[seed::7], overrides=overrides)
    assert sketch(config, env_of(SHAPE))[:2] == ("fused", None)
    assert_learners_agree(config, SHAPE, ACTIONS)


def test_a_noisy_module_is_compared_with_torch_on_the_same_draws():
    assert sketch(drawn(0, *modules.NOISY), env_of(SHAPE))[:2] == ("fused", None)


@pytest.mark.parametrize(("quirk", "reason"), modules.REASONS.items())
def test_what_a_graph_would_get_wrong_is_refused_with_the_reason(quirk, reason):
    with pytest.raises(UsageError, match=f"learner=fused: agent.network=modules:Drawn {reason}"):
        sketch(replace(drawn(1, quirk), "learner", "fused"), env_of(SHAPE))


@pytest.mark.parametrize(
    ("quirk", "reason"),
    [("batch norm", "does not treat each row alone"), ("by batch size", "changes with the size")],
)
def test_a_growing_batch_needs_rows_that_stand_alone(quirk, reason):
    config = drawn(1, quirk, overrides="replay.batch_size=8 replay.batch_growth=4")
    assert reason in sketch(config, env_of(SHAPE)).reason


@pytest.mark.parametrize(
    ("own", "built_in"),
    [
        ("habits:Base", "agent.hidden=[12]"),
        ("habits:Base agent=c51", "agent.hidden=[12] agent=c51"),
        ("habits:Normed", "agent.hidden=[12] agent.norm=layer agent.activation=tanh"),
    ],
)
def test_a_module_whose_graph_is_a_plain_networks_is_that_network_to_the_bit(own, built_in):
    shared = "env=cart_pole steps=300 replay.start=100 agent.init=xavier agent.redo.period=50"
    pair = (trained(f"{shared} {it}") for it in (f"agent.network={own}", built_in))
    np.testing.assert_equal(*(list(run.agent.learner.parameters().values()) for run in pair))


def test_a_wrong_rule_is_caught_before_it_is_used(monkeypatch):
    wrong = POINTWISE["special_ndtr"]._replace(gradient=lambda g, y, x: [g * y])
    monkeypatch.setitem(POINTWISE, "special_ndtr", wrong)
    assert "gives other numbers" in sketch(drawn(1, "GELU"), env_of(SHAPE)).reason


def test_the_plan_names_the_operation_and_the_line(tmp_path):
    printed = command(tmp_path, "agent.network=habits:Spectral", "dry_run=true")
    assert "agent.network=habits:Spectral uses _fft_r2c (" in printed
    assert "habits.py, line " in printed


@pytest.mark.parametrize(
    ("network", "dtype"),
    [
        ("Nature", np.uint8),
        ("Impala", bool),
        ("NoisyDueling", np.float32),
        ("ImplicitQuantiles", bool),
        ("Recurrent", np.float32),
        ("Transformer", np.float32),
    ],
)
def test_well_known_networks_are_compiled(network, dtype):
    config, shape = with_network(f"famous:{network}"), (10, 10, 3)
    assert sketch(config, env_of(shape, dtype))[:2] == ("fused", None)
    if network in ("Nature", "Impala"):
        assert_learners_agree(config, shape, ACTIONS, dtype)
