"""A compiled loss never goes on with a value that another part has changed."""

import pytest
from support import config_of, plan_of

import replay_study
from replay_study import UsageError

LOSS = "env=cart_pole steps=600 replay.start=100 agent.loss=shared_state:scaled"
SILENCED = f"{LOSS} agent.intervention=shared_state:silence agent.intervention_period=300"


def test_a_loss_whose_global_an_intervention_changes_runs_on_torch(capsys):
    assert config_of(LOSS).learner == "fused"
    losses = replay_study.run(f"{SILENCED} log.diagnostics_every=300").diagnostics["td_loss"]
    assert "reads a global or a class that another part changes" in capsys.readouterr().err
    assert losses[0] > 0 == losses[1]


@pytest.mark.parametrize(
    "overrides",
    [
        f"{SILENCED} learner=fused",
        f"{LOSS} log.diagnostics_every=300 log.metrics=[shared_state:meddling]",
    ],
)
def test_it_is_refused_where_the_learner_may_not_change(overrides):
    with pytest.raises(UsageError, match=r"another part changes as it runs.*needs learner=torch"):
        plan_of(overrides)


def test_a_change_that_comes_after_the_trial_fails_the_run():
    (run,) = replay_study.run(f"{SILENCED} agent.intervention_kwargs.after=250").runs.itertuples()
    assert run.status == "failed"
    assert "needs learner=torch" in run.error
