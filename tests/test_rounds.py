"""Run until decided: which runs a command with `rounds` makes."""

import numpy as np
import pytest

import replay_study
from replay_study import UsageError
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
            score = 200.0 + {1: 0, 2: 100 + swing, 3: 60 + 70 * swing, 4: 150 * swing}[tau]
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
    ("overrides", "cause"),
    [
        ("tau=1,2 rounds=[5,10]", "rising seed counts from 10 up"),
        ("tau=1,2 rounds=[20,10]", "rising seed counts"),
        ("tau=1,2 rounds=[10]", "rising seed counts"),
        ("tau=1,2 rounds=10,20", r"write 'rounds=\[10,20\]'"),
        ("tau=1,2 rounds=[10,20] seeds=5", "give rounds or seeds, not both"),
        ("tau=1,2 rounds=[10,20] seed=1,2", "give rounds or seed, not both"),
        ("rounds=[10,20]", "nothing to be compared with"),
    ],
)
def test_rounds_that_make_no_sense_are_refused(overrides, cause):
    with pytest.raises(UsageError, match=cause):
        replay_study.run(overrides)
