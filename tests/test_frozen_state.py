"""Compiled code never goes on with a value that another part has changed."""

import pytest
from support import config_of, plan_of

import replay_study
from replay_study import UsageError

SHORT = "env=cart_pole steps=600 replay.start=100"
LOSS, SILENCE = "agent.loss=shared_state:scaled", "agent.intervention=shared_state:silence"
SILENCED = f"{SHORT} {LOSS} {SILENCE} agent.intervention_period=300"


def test_a_loss_whose_global_an_intervention_changes_runs_on_torch(capsys):
    losses = replay_study.run(f"{SILENCED} log.diagnostics_every=300").diagnostics["td_loss"]
    assert "is changed by another part as it runs" in capsys.readouterr().err
    assert losses[0] > 0 == losses[1]
    with pytest.raises(UsageError, match="or write learner=torch"):
        plan_of(f"{SILENCED} learner=fused")


@pytest.mark.parametrize(
    ("overrides", "learner"),
    [
        (f"{SILENCED} agent.intervention_kwargs.key=unread", "fused"),
        (
            f"{SHORT} {LOSS} {SILENCE} agent.intervention_unit=update agent.intervention_period=2",
            "torch",
        ),
        (f"{SHORT} {LOSS} env.wrappers=[shared_state:Fading]", "torch"),
        (f"{SHORT} optimizer=torch optimizer.id=shared_state:Scaled {SILENCE}", "torch"),
    ],
)
def test_the_trial_chooses_the_learner(overrides, learner):
    assert config_of(overrides).learner == learner


def test_a_change_that_comes_after_the_trial_fails_the_run():
    (run,) = replay_study.run(f"{SILENCED} agent.intervention_kwargs.after=250").runs.itertuples()
    assert run.status == "failed"
    assert "or write learner=torch" in run.error
