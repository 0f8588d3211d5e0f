"""Run until decided: which runs a command with `rounds` makes."""

import numpy as np
import pytest

import replay_study
from replay_study import UsageError, analysis
from replay_study.command import sweep
from replay_study.training.records import Outcome, Result

GRID = "env=cart_pole steps=1000 replay.start=0 rounds=[10,20,40] workers=1 study=s"


@pytest.fixture
def trained(monkeypatch):
    """Against τ = 1, τ = 2 is far better, τ = 3 shows its small lead late, and τ = 4 never does."""
    made = []

    def execute(backlog, _workers):
        for run in backlog:
            tau, swing = run.cell.config.tau, (-1) ** run.seed
            score = (
                200.0
                + {
                    1: 0,
                    2: 100 + swing,
                    2.01: 100 + swing,
                    4.01: 150 * swing,
                    3: 60 + 70 * swing,
                    4: 150 * swing,
                }[tau]
            )
            series = {"episode_length": np.array([1000]), "episode_return": np.array([score])}
            made.append((tau, run.seed))
            yield Result(run, Outcome("completed", score, score, 1, 1, series=series))

    monkeypatch.setattr(sweep, "execute", execute)
    return made


def seeds_by_tau(study):
    return study.runs.groupby("tau")["seed"].count().to_dict()


def test_seeds_are_added_only_where_a_comparison_is_open(trained, capsys):
    study = replay_study.run(f"{GRID} tau=1,2,3,4")
    assert seeds_by_tau(study) == {1: 40, 2: 10, 3: 20, 4: 40}
    assert study.missing.empty and study.commands[0].rounds == [10, 20, 40]
    printed = capsys.readouterr().err
    assert "tau: 1, 3, 4\n" in printed and "The rounds are spent, with 2 configurations" in printed
    replay_study.run(f"{GRID} tau=1,2,3,4")
    assert len(trained) == 110


def test_it_stops_once_all_is_decided(trained, capsys):
    assert seeds_by_tau(replay_study.run(f"{GRID} tau=1,2")) == {1: 10, 2: 10}
    assert "No comparison is open after 10 seeds" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("stored", "taus", "seeds", "message"),
    [
        (40, "2,2.01", 10, "No comparison is open after 10 seeds"),
        (40, "4,4.01", 40, "The rounds are spent, with 2 configurations"),
        (20, "4,4.01", 20, "A comparison with τ = 1 stays open, since that has only 20 seeds"),
    ],
)
def test_rounds_follow_the_reports_baseline(trained, capsys, stored, taus, seeds, message):
    """The two new values are alike, so compared with each other they would be decided at once."""
    replay_study.run(GRID.replace("rounds=[10,20,40]", f"seeds={stored} tau=1"))
    study = replay_study.run(f"{GRID} tau={taus}")
    assert list(seeds_by_tau(study).values()) == [stored, seeds, seeds]
    printed, verdicts = (
        capsys.readouterr().err,
        analysis.compare(analysis.designs(study)[0])["verdict"],
    )
    assert message in printed
    assert ("No comparison is open" in printed) == ("undecided" not in set(verdicts))


def test_a_comparison_outside_the_command_keeps_no_round_going(trained):
    replay_study.run(GRID.replace("rounds=[10,20,40]", "seeds=10 tau=4"))
    assert seeds_by_tau(replay_study.run(f"{GRID} tau=1,2")) == {1: 10, 2: 10, 4: 10}


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("tau=1,2 rounds=[5,10]", "rising seed counts from 10 up"),
        ("tau=1,2 rounds=[20,10]", "rising seed counts"),
        ("tau=1,2 rounds=[10]", "rising seed counts"),
        ("tau=1,2 rounds=10,20", r"write 'rounds=\[10,20\]'"),
        ("tau=1,2 rounds=[10,20] seeds=5", "give rounds or seeds, not both"),
        ("tau=1,2 rounds=[10,20] seed=1,2", "give rounds or seed, not both"),
        ("rounds=[10,20]", "nothing to be compared with"),
        ("env.max_episode_steps=200,500 rounds=[10,20]", "nothing to be compared with"),
        ("env=cart_pole,acrobot steps=100,200 rounds=[10,20]", "nothing to be compared with"),
    ],
)
def test_rounds_that_make_no_sense_are_refused(trained, overrides, cause):
    with pytest.raises(UsageError, match=cause):
        replay_study.run(overrides)
    assert not trained
