"""A user's loss, exploration rule and metric, through the command line and through Python."""

import re

import numpy as np
import pytest
from support import command, plan_of, trained

import replay_study
from replay_study import UsageError

SHORT = "env=cart_pole steps=300 replay.start=100"


def test_a_sweep_over_ones_own_parts_and_their_arguments(tmp_path):
    own = (
        "agent.loss=examples.losses:conservative +agent.loss_kwargs.weight=0,1 "
        "agent.exploration=examples.persistent:Persistent log.diagnostics_every=150 "
        "log.metrics=[examples.losses:action_gap]"
    )
    printed = command(tmp_path, *f"{SHORT} {own} study=own workers=1".split())
    assert "on the fused learner" in printed
    study = replay_study.load(tmp_path / "multirun/own")
    assert study.runs["agent.loss_kwargs.weight"].tolist() == [0, 1]
    gaps = study.diagnostics["action_gap"]
    assert gaps.nunique() == 4
    assert (gaps > 0).all()


def test_squared_error_of_ones_own_is_the_built_in_one():
    own, built_in = (
        trained(f"{SHORT} agent.n_step=2 agent.loss={name}").agent.learner.parameters()
        for name in ("examples.losses:squared_error", "mse")
    )
    for name, array in built_in.items():
        np.testing.assert_allclose(own[name], array, atol=1e-4)


def test_an_exploration_rule_chooses_every_action():
    rule = "agent.exploration=ideas:Every +agent.exploration_kwargs.period=7"
    actions = trained(f"{SHORT} {rule}").agent.buffer.actions
    assert actions[:300].tolist() == [step // 7 % 2 for step in range(1, 301)]


def test_an_exploration_rule_sees_the_q_values():
    unlearned = "env=cart_pole steps=1 replay.start=1000"
    greedy = f"{unlearned} agent.epsilon.start=0 agent.epsilon.end=0"
    for seed in range(5):
        runs = trained(f"{unlearned} agent.exploration=ideas:Worst", seed), trained(greedy, seed)
        assert {run.agent.buffer.actions[0] for run in runs} == {0, 1}


@pytest.mark.parametrize("network", ["", "agent.network=toys:noisy_network"])
def test_a_metric_never_changes_the_run(network):
    plain = trained(f"{SHORT} {network}")
    watched = trained(f"{SHORT} {network} log.diagnostics_every=50 log.metrics=[ideas:vandal]")
    np.testing.assert_equal(watched.agent.learner.parameters(), plain.agent.learner.parameters())
    assert watched.outcome().series["diagnostic_vandal"][:2].astype(int).tolist() == [50, 100]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("agent.loss=ideas:already_averaged", r"ideas.py.*returns shape \(\), .* each of 32 rows"),
        ("agent.loss=ideas:detached", "ideas.py.*does not depend on batch.q"),
        ("agent.loss=ideas:misspelt", "ideas.py.*rewards"),
        ("agent.loss=ideas:own_target replay.sequence_length=2", "never reads batch.sequence"),
        ("agent.loss=ideas:n_steps", "needs replay.sequence_length"),
        ("agent.loss=examples.losses:conservative", "weight"),
        ("agent.loss=ideas:reads_everything +agent.loss_kwargs.shar=1", "shar"),
        ("agent.exploration=ideas:OffTheEnd", "OffTheEnd.*an action that does not exist"),
        ("agent.exploration=ideas:detached", "not a subclass of .*Exploration"),
        ("log.diagnostics_every=9 log.metrics=[ideas:every_q]", "ideas.py.*return one number"),
        ("log.diagnostics_every=9 log.metrics=[ideas:mean_q]", "another column is named mean_q"),
    ],
)
def test_a_faulty_part_is_reported_before_the_sweep(override, message):
    with pytest.raises(UsageError, match=re.compile(message, re.DOTALL)):
        plan_of(override)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("agent.epsilon.schedule=linear agent.epsilon.steps=0.5", "agent.epsilon.share=0.5"),
        ("agent=c51 env=gymnasium env.id=CartPole-v1", "needs the range"),
        ("agent=c51 agent.gamma=1", "needs the range"),
        ("agent=c51 agent.support=[-10,10]", "cannot hold .* from -100 to 0"),
        ("agent=c51 agent.loss=huber", "agent.loss=huber: applies only"),
        ("agent=munchausen agent.double=true", "agent.double=true: applies only"),
        ("agent=double_dqn agent.loss=ideas:detached", "makes its own target"),
        ("optimizer=sgd +optimizer.amsgrad=true", "amsgrad=true: applies only"),
        ("agent.reset.period=9 agent.reset.layers=4", "the network has only 3"),
        ("agent.redo.period=9 agent.hidden=[]", "no hidden units"),
        ("agent.redo.period=9 agent.activation=crelu", "that no one layer makes"),
        ("agent.conv=[[16,3]]", "agent.conv"),
        ("target=burst replay.train_every=4", "needs updates on every step"),
    ],
)
def test_a_combination_with_no_meaning_is_refused(overrides, message):
    with pytest.raises(UsageError, match=message):
        plan_of(overrides)
