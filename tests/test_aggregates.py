"""Scores across environments, against rliable and against planted answers."""

import numpy as np
import pytest
from scipy import stats
from synthetic import planted, prose

from replay_study import analysis
from replay_study.statistics import aggregates

LEVELS = {"acrobot": -300, "cart_pole": 200}
CHAIN = "study=s env=gymnasium env.id=toys:Chain-v0"


def suite(study):
    return analysis.suite_of(analysis.designs(study))


@pytest.fixture
def rliable(monkeypatch):
    # rliable pins a version of arch whose plots use a private decorator that pandas 3 changed.
    monkeypatch.setattr("pandas.util._decorators.deprecate_kwarg", lambda *_: lambda f: f)
    pytest.importorskip("rliable.library")
    pytest.importorskip("rliable.metrics")
    return pytest.importorskip("rliable")


def test_a_reports_aggregates_agree_with_rliable(rliable):
    def score(config, noise):
        level = {"acrobot": -400, "cart_pole": 200, "mountain_car": -900}[config["env"]]
        return level + 20 * config["tau"] + 40 * np.exp(noise / 2)

    study = planted("env=acrobot,cart_pole,mountain_car tau=1,4 seeds=7", score)
    report = analysis.analyse(study)
    returns = study.runs.query("tau == 4").pivot(index="seed", columns="env", values="performance")
    scores = {"x": 100 * (returns.to_numpy() - [-500, 0, -2000]) / [500, 500, 1900]}

    def both(sample):
        return np.array(
            [rliable.metrics.aggregate_mean(sample), rliable.metrics.aggregate_iqm(sample)]
        )

    ours, points = report.tables["aggregate"].frame.iloc[1], both(scores["x"])
    assert list(ours[["mean", "iqm"]]) == pytest.approx(points, rel=1e-12)

    profile = report.charts["profiles"].table.query("tau == 4")
    levels = profile["normalised performance"].to_numpy()
    shares = rliable.library.score_distributions(scores["x"], levels)
    np.testing.assert_allclose(profile["share of runs above"], shares, atol=1e-12)
    curve = report.charts["aggregate_curves"].table.query("tau == 4")
    np.testing.assert_allclose(curve["normalised return"], points[0], rtol=1e-5)


@pytest.mark.parametrize("seeds", [3, 20])
def test_aggregate_intervals_match_scipy_or_are_not_given(seeds):
    study = planted(f"env=acrobot,cart_pole seeds={seeds}", lambda c, n: 20 * n + LEVELS[c["env"]])
    returns = study.runs.pivot(index="env", columns="seed", values="performance").to_numpy()
    scores = (returns + np.array([[500], [0]])) / 5
    ours = analysis.aggregate(suite(study)).iloc[0]
    expected = stats.ttest_1samp(scores.mean(axis=0), 0).confidence_interval()
    assert list(ours[["low", "high"]]) == pytest.approx(expected)

    # The percentiles are moved outwards, so that they keep their confidence.
    widened = 1 - 2 * stats.norm.sf(stats.t.ppf(0.975, 19) * (20 / 19) ** 0.5)
    bounds = stats.bootstrap(
        scores,
        lambda *own, axis: stats.trim_mean(np.concatenate(own, axis), 0.25, axis),
        paired=True,
        method="percentile",
        confidence_level=widened,
        rng=0,
    ).confidence_interval
    expected = bounds if seeds >= 10 else [np.nan] * 2
    assert list(ours[["iqm_low", "iqm_high"]]) == pytest.approx(expected, abs=0.15, nan_ok=True)


def test_environments_weigh_equally_whatever_their_seeds():
    planted("study=s env=cart_pole seeds=4", lambda config, noise: 0.0)
    study = planted("study=s env=acrobot seeds=40", lambda config, noise: 0.0)
    assert analysis.aggregate(suite(study))[["mean", "iqm"]].to_numpy().tolist() == [[50, 50]]


def test_variants_of_one_environment_are_not_counted_twice():
    scores, levels = np.random.default_rng(0).normal(size=(1, 20)), np.zeros(1)
    twice = aggregates.performance_profile(scores.repeat(2, axis=0), levels, families=[0, 0])
    exact = stats.binomtest(int((scores > 0).sum()), 20).proportion_ci()
    np.testing.assert_allclose(np.ravel(twice[1:]), exact)


def test_rounds_that_end_apart_are_aggregated_at_one_count():
    def skip(config, seed):
        return config["env"] == "acrobot" and seed >= 10

    study = planted("env=acrobot,cart_pole tau=1,4 seeds=20", skip=skip, rounds=[10, 20])
    table = analysis.aggregate(suite(study))
    first_round = study.runs.query("seed < 10").groupby("tau")["performance"].mean()
    assert list(table["n"]) == [20, 20]
    assert list(table["mean"]) == pytest.approx(list(50 + first_round / 5))


def test_the_price_of_one_setting():
    returns = {"acrobot": {1: -300, 2: -150, 4: -100}, "cart_pole": {1: 400, 2: 300, 4: 100}}
    study = planted(
        "env=acrobot,cart_pole tau=1,2,4 seeds=8",
        lambda config, noise: returns[config["env"]][config["tau"]] + noise,
    )
    (row,) = analysis.price_table(suite(study)).itertuples()
    assert (row.shared, row.tuned) == ("τ = 2", "acrobot: τ = 4; cart_pole: τ = 1")
    assert row.low < (10 + 20) / 2 < row.high < row.low + 2


def test_the_price_is_scored_on_other_seeds():
    lucky_when_chosen = np.array([[9.0, 0, 9, 0], [5, 5, 5, 5]])
    steady = np.array([[0.0] * 4, [8] * 4])
    shared, tuned, price = aggregates.price_of_one_setting(np.array([lucky_when_chosen, steady]))
    assert (shared, tuned, price.estimate) == (1, [0, 1], -2.5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seeds", [1, 6])
def test_an_environment_without_bounds_is_scaled_by_its_runs(seeds):
    planted(f"study=s env=cart_pole tau=1,4 seeds={seeds}", lambda config, noise: 250.0)
    study = planted(
        f"{CHAIN} tau=1,4,8 seeds=3",
        lambda config, noise: float(config["tau"]),
    )
    report = analysis.analyse(study)
    assert list(report.tables["aggregate"].frame["mean"]) == pytest.approx([25, 25 + 50 * 3 / 7])
    scale, left_out = report.sections[0].notes
    assert "1 to 8 on toys:Chain-v0, by the study's lowest and highest run" in scale
    assert "the 2 settings that every environment has" in left_out


@pytest.mark.parametrize("learning", [0, 5])
def test_an_environment_that_nothing_learns_is_in_no_aggregate(learning):
    planted(
        "study=s env=acrobot,cart_pole tau=1,4 seeds=10", lambda c, noise: LEVELS[c["env"]] + noise
    )
    ends = iter(np.random.default_rng(1).normal(learning, size=20))
    study = planted(
        f"{CHAIN} tau=1,4 seeds=10",
        extra=lambda _, value: {"final_performance": value + next(ends)},
    )
    assert len(suite(study).designs) == (3 if learning else 2)
    assert ("Nothing is shown to learn on toys:Chain-v0" in prose(study)) == (not learning)


def test_bounds_give_an_environment_its_scale():
    planted("study=s env=cart_pole tau=1,4 seeds=3", lambda config, noise: 250.0)
    study = planted(f"{CHAIN} env.bounds=[-10,30] tau=1,4 seeds=3", lambda config, noise: noise)
    chain = study.select({"env": "gymnasium"}).runs.groupby("tau")["performance"].mean()
    expected = (50 + 100 * (chain + 10) / 40) / 2
    assert list(analysis.aggregate(suite(study))["mean"]) == pytest.approx(list(expected))
    assert "-10.0 to 30.0 on toys:Chain-v0, by its bounds" in prose(study)
