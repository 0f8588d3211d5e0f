"""Tune, then compare: the points, the race, the winners' fresh seeds, and their report."""

import itertools
import math
import shlex
import zlib
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats
from support import assert_same_results, command, plan_of
from synthetic import _outcome, prose

import replay_study
from replay_study import UsageError
from replay_study.analysis import analyse, designs
from replay_study.command import sweep
from replay_study.config.compose import Composer
from replay_study.config.keys import flatten
from replay_study.config.spelling import overrides_for
from replay_study.statistics.racing import RUNGS, variance_of_pick, winner_of
from replay_study.statistics.selection import expected_pick, explained_share
from replay_study.training.records import SEARCH_SEED, Result

RATE = "optimizer.lr=tag(log,interval(1e-5,1e-1))"


@pytest.fixture
def search(monkeypatch):
    """Runs a command whose scores are `surface(config, seed)` plus noise."""

    def run(words, surface, noise=1.0):
        def execute(backlog, _workers):
            for each in backlog:
                config = flatten(each.cell.config.model_dump(mode="json"))
                luck = np.random.default_rng(zlib.crc32(each.id.encode())).normal(0, noise)
                yield Result(
                    each, _outcome(config, 0, surface(config, each.seed) + luck, "completed", {})
                )

        monkeypatch.setattr(sweep, "execute", execute)
        return replay_study.run(f"steps=1000 replay.start=0 study=s {words}".split())

    return run


def peak_at(rate, config):
    return -1000 - 50 * math.log10(config["optimizer.lr"] / rate) ** 2


def falling_peak(config, _seed):
    """τ makes no difference, once the rate is tuned for it."""
    return peak_at(1e-2 / config["tau"], config)


def winners(study):
    return study.select({"stage": "final", "age": 0}).runs.drop_duplicates("config_id")


def values_of(words, key):
    return [flatten(entry.cell.config.model_dump())[key] for entry in plan_of(words).entries]


def test_points_are_even_rounded_shared_and_extended():
    rates = values_of(f"{RATE} points=16", "optimizer.lr")
    assert np.histogram(np.log10(rates), 4, (-5, -1))[0].tolist() == [4] * 4
    assert all(float(f"{rate:.3g}") == rate for rate in rates)
    assert values_of(f"{RATE} points=5", "optimizer.lr") == rates[:5]
    assert values_of(f"{RATE} points=16 tau=1,2", "optimizer.lr")[::2] == rates
    assert rates[:3] == [0.00044, 0.00123, 0.065]  # Stored searches extend only while these stay.


def test_counts_are_whole_and_a_narrow_range_keeps_its_digits():
    assert set(values_of("agent.n_step=interval(1,4) points=16", "agent.n_step")) == {1, 2, 3, 4}
    assert len(values_of("agent.gamma=interval(0.999,0.9999) points=16", "agent.gamma")) == 16


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("points=8", "points: applies only with"),
        (f"{RATE} points=1", "points=1: should be greater"),
        (f"{RATE} points=1e6", "the limit is 250,000"),
        (f"{RATE} tune_across=[tau]", "tau is not compared"),
        (f"{RATE} tau=1,2 rounds=[10,20]", "rounds: does not go with"),
        (f"{RATE} seed=1000000001", "are the search's own"),
        ("env.kwargs.gravity=interval(1,2)", "changes the task"),
        ("seed=interval(1,2)", "is no setting of a run"),
        ("tau=tag(log,interval(0,2))", "starts above 0"),
        ("tau=interval(2,1)", "the lower end comes first"),
        ("tau=tag(tune,log,choice(1,2))", "the tag log would have no effect"),
        ("replay.alpha=interval(0,1)", "applies only with replay=prioritized"),
    ],
)
def test_a_search_that_makes_no_sense_is_refused(words, message):
    with pytest.raises(UsageError, match=message):
        plan_of(words)


def test_tuned_against_tuned_finds_next_to_no_effect_where_a_fixed_rate_would(search):
    study = search(f"{RATE} tau=1,100 seeds=20", falling_peak)
    np.testing.assert_allclose(np.log10(winners(study)["optimizer.lr"]), [-2, -4], atol=0.2)
    assert study.runs.groupby("stage").size().tolist() == [2 * (32 * 2 + 11 * 3 + 4 * 5), 2 * 20]
    report = analyse(study)
    assert "compared after tuning the learning rate" in report.introduction
    assert designs(study)[0].findings.comparisons(designs(study)[0])[0].estimate.reach < 5
    assert report.cautions == []
    assert {"tuning_budget", "tuning_optimizer.lr"} < report.charts.keys()
    assert report.tables["search_space"].frame["importance of learning rate"].gt(0.8).all()


def test_luck_in_the_search_reaches_no_verdict(search):
    study = search(
        f"{RATE} tau=1,2 seeds=10", lambda c, seed: 99 * c["tau"] * (seed >= SEARCH_SEED)
    )
    (design,) = designs(study)
    assert design.seeds.tolist() == list(range(10))
    assert np.abs(design.scores).max() < 5


def test_a_longer_search_reuses_its_runs_and_replaces_its_winner(search, capsys):
    before = search(f"{RATE} points=2 seeds=3", falling_peak)
    study = search(f"{RATE} points=32 seeds=3", falling_peak)
    assert set(before.runs["run_id"]) < set(study.runs["run_id"])
    assert len(winners(study)) == 1
    assert winners(study)["config_id"][0] != winners(before)["config_id"][0]
    assert "no finding uses 3 runs" in prose(study)
    capsys.readouterr()
    assert len(search(f"{RATE} points=32 seeds=3", falling_peak).runs) == len(study.runs)
    assert " to run" not in capsys.readouterr().err


def test_another_range_sets_the_earlier_search_apart_and_an_edge_is_named(search):
    search(f"{RATE} seeds=3", falling_peak)
    study = search("optimizer.lr=tag(log,interval(1e-6,1e-4)) seeds=3", falling_peak)
    assert winners(study)["optimizer.lr"].item() > 8e-5
    assert "the learning rate is at an end of its range" in prose(study)


def test_environments_share_a_winner_whatever_their_scales(search):
    def surface(config, _seed):
        is_loud = config["env"] == "acrobot"
        return peak_at(1e-4 if is_loud else 1e-2, config) * (1000 if is_loud else 1)

    words = f"{RATE} env=acrobot,cart_pole agent=dqn,double_dqn seeds=2 tune_across=[environment]"
    found = winners(search(words, surface))
    assert found.groupby("agent")["optimizer.lr"].nunique().tolist() == [1, 1]
    assert found["optimizer.lr"].between(8e-5, 1.3e-2).all()
    assert len(found) == 4


def test_an_arm_may_have_tuned_keys_of_its_own_or_none(search):
    arms = {"plain": [], "ranked": ["replay=prioritized", "replay.alpha=interval(0,1)"]}
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/p.yaml").write_text(yaml.dump({"arms": arms}))
    words = "--config-dir conf experiment=p seeds=3"
    study = search(words, lambda config, _: -500 * abs((config["replay.alpha"] or 0) - 0.3))
    assert study.select({"arm": "plain"}).runs["stage"].tolist() == ["final"] * 3
    assert winners(study)["replay.alpha"].max() == pytest.approx(0.3, abs=0.03)
    assert analyse(study).tables["winners"].frame["replay.alpha"][0] is None


def test_a_tuned_choice_brings_its_own_keys(search):
    words = (
        "optimizer=tag(tune,choice(adam,sgd)) optimizer.momentum=interval(0,0.9) tau=1,2 seeds=3"
    )
    study = search(words, lambda config, _: 100 * (config["optimizer.momentum"] or 0))
    assert set(winners(study)["optimizer"]) == {"sgd"}
    assert designs(study)[0].grid.factors == ["tau"]
    assert "tuning_optimizer" in analyse(study).charts


def test_a_real_search_is_the_same_on_any_workers_and_its_winner_can_be_copied(tmp_path):
    words = ["env=cart_pole", "steps=1500", "tau=1,2", RATE, "points=4", "seeds=3"]
    words += ["replay.batch_size=tag(tune,choice(8,16))"]
    assert "54 to run" in command(tmp_path, *words, "dry_run=true")
    command(tmp_path, *words, "workers=2", "study=two")
    study = replay_study.run([*words, "workers=1", "study=one"])
    assert len(study.runs) == 54
    assert_same_results(study, replay_study.load("multirun/two"))
    line = analyse(study).tables["winners"].frame["command"][1]
    copied = replay_study.run([*shlex.split(line)[3:], "workers=1"]).runs
    final = study.select({"stage": "final", "tau": 2}).runs
    assert copied[["run_id", "performance"]].equals(final[["run_id", "performance"]])


@pytest.mark.parametrize(
    "words",
    [
        "",
        "env=acrobot episodes=9 agent=c51 agent.double=true target=soft optimizer=sgd tau=1/3",
        "env=gymnasium env.id=FrozenLake-v1 env.kwargs.map_name=8x8 replay.start=null",
        "env.wrappers=[{name:careless:scaled,kwargs:{by:2}}] agent.hidden=[] learner=torch",
        "replay=examples.recent:Recent agent.epsilon.schedule=linear agent.epsilon.share=0.5",
        "env=acrobot env.kwargs.AVAIL_TORQUE=[-2,0,2] agent.network=toys:sized_network",
    ],
)
def test_a_config_is_spelled_as_overrides_that_give_it(words):
    cell = plan_of(words).entries[0].cell
    spelled = overrides_for(cell.config, Composer())
    assert plan_of(" ".join(spelled)).entries[0].cell.id == cell.id
    assert len(spelled) <= len(words.split()) + 2


def surface_of_32_points(rng, steepness):
    return -steepness * (rng.uniform(-2, 2, (32, 2)) ** 2).sum(axis=1)


def test_racing_picks_as_well_as_a_plain_search_with_under_half_its_runs():
    rng, regrets = np.random.default_rng(0), []
    for _ in range(1000):
        truth = surface_of_32_points(rng, 1)
        scores = rng.normal(truth[:, None], 1, (32, max(RUNGS)))
        winner, used = winner_of(scores)
        assert used.sum() < scores.size / 2
        regrets.append(truth[scores.mean(axis=1).argmax()] - truth[winner])
    # In units of one run's noise. The final mean of 30 seeds has a standard error of 0.18.
    assert np.mean(regrets) < 0.05


def test_equal_arms_seldom_differ_once_the_luck_of_their_searches_is_allowed_for():
    rng, plain, widened, quantile = np.random.default_rng(0), [], [], stats.t.ppf(0.975, 29)
    for _ in range(300):
        truth, finals, luck = surface_of_32_points(rng, 1), [], 0
        for scores in rng.normal(truth[:, None], 1, (2, 32, max(RUNGS))):
            winner, used = winner_of(scores)
            luck += variance_of_pick(np.where(np.arange(10) < used[:, None], scores, np.nan))
            finals.append(rng.normal(truth[winner], 1, 30))
        gaps = np.subtract(*finals)
        plain.append(abs(gaps.mean()) > quantile * stats.sem(gaps))
        widened.append(abs(gaps.mean()) > quantile * (stats.sem(gaps) ** 2 + luck) ** 0.5)
    assert np.mean(widened) < 0.05 + 2 * (0.05 * 0.95 / 300) ** 0.5 < np.mean(plain)


def test_the_report_allows_for_that_luck(search):
    study = search(f"{RATE} tau=1,2 seeds=30", lambda config, _: peak_at(1e-3, config), noise=30)
    (design,) = designs(study)
    (match,) = design.findings.comparisons(design)
    variance = stats.sem(np.diff(design.scores, axis=0)[0]) ** 2 + design.tuning_variances.sum()
    half = stats.t.ppf((1 + match.estimate.confidence) / 2, 29) * variance**0.5
    assert match.estimate.high - match.estimate.difference == pytest.approx(half)
    assert design.tuning_variances.min() > 1


def test_the_expected_pick_is_the_mean_over_every_draw():
    scores = np.random.default_rng(0).normal(size=(6, 2))
    for size in range(1, 7):
        draws = (scores[list(draw)] for draw in itertools.combinations(range(6), size))
        picks = [own[own[:, seed].argmax(), 1 - seed] for own in draws for seed in (0, 1)]
        assert expected_pick(scores, size) == pytest.approx(np.mean(picks))


def test_the_explained_share_is_that_of_the_planted_variance():
    rng = np.random.default_rng(0)
    groups = [mean + rng.normal(0, 1, 5000) for mean in (-1, 1)]
    assert explained_share(groups) == pytest.approx(0.5, abs=0.02)
