"""Scores across environments, against rliable and against planted answers."""

import numpy as np
import pytest
from scipy import stats
from synthetic import planted

from replay_study import analysis
from replay_study.statistics import aggregates


@pytest.fixture
def rliable(monkeypatch):
    # rliable pins a version of arch whose plots use a private decorator that pandas 3 changed.
    monkeypatch.setattr("pandas.util._decorators.deprecate_kwarg", lambda *_: lambda f: f)
    pytest.importorskip("rliable.library")
    pytest.importorskip("rliable.metrics")
    return pytest.importorskip("rliable")


@pytest.mark.parametrize("seeds", [7, 20])
def test_a_reports_aggregates_agree_with_rliable(rliable, seeds):
    def score(config, noise):
        level = {"acrobot": -400, "cart_pole": 200, "mountain_car": -900}[config["env"]]
        return level + 20 * config["tau"] + 40 * np.exp(noise / 2)

    study = planted(f"env=acrobot,cart_pole,mountain_car tau=1,4 seeds={seeds}", score)
    report = analysis.analyse(study)
    returns = study.runs.query("tau == 4").pivot(index="seed", columns="env", values="performance")
    scores = {"x": 100 * (returns.to_numpy() - [-500, 0, -2000]) / [500, 500, 1900]}

    def both(sample):
        return np.array(
            [rliable.metrics.aggregate_mean(sample), rliable.metrics.aggregate_iqm(sample)]
        )

    # Ours are the same percentiles, moved outwards so that they keep their confidence.
    widened = 1 - 2 * stats.norm.sf(stats.t.ppf(0.975, seeds - 1) * (seeds / (seeds - 1)) ** 0.5)
    np.random.seed(0)  # noqa: NPY002 (rliable draws from the global generator.)
    points, bounds = rliable.library.get_interval_estimates(
        scores, both, reps=2000, confidence_interval_size=widened
    )
    ours = report.tables["aggregate"].frame.iloc[1]
    assert list(ours[["mean", "iqm"]]) == pytest.approx(points["x"], rel=1e-12)
    tolerance = 0.07 * np.ptp(bounds["x"], axis=0).max()  # The two draw different resamples.
    found = ours[["low", "iqm_low", "high", "iqm_high"]]
    assert list(found) == pytest.approx(bounds["x"].ravel(), abs=tolerance)

    profile = report.charts["profiles"].table.query("tau == 4")
    levels = profile["normalised performance"].to_numpy()
    shares = rliable.library.score_distributions(scores["x"], levels)
    np.testing.assert_allclose(profile["share of runs above"], shares, atol=1e-12)
    curve = report.charts["aggregate_curves"].table.query("tau == 4")
    np.testing.assert_allclose(curve["normalised return"], points["x"][0], rtol=1e-5)


def test_environments_weigh_equally_whatever_their_seeds():
    scores = [np.zeros(4), np.ones(40)]
    assert aggregates.aggregate_mean(scores).estimate == pytest.approx(0.5)
    assert aggregates.aggregate_iqm(scores).estimate == pytest.approx(0.5)


def test_rounds_that_end_apart_are_aggregated_at_one_count():
    def skip(config, seed):
        return config["env"] == "acrobot" and seed >= 10

    study = planted("env=acrobot,cart_pole tau=1,4 seeds=20", skip=skip, rounds=[10, 20])
    table = analysis.aggregate(analysis.suite_of(analysis.designs(study)))
    first_round = study.runs.query("seed < 10").groupby("tau")["performance"].mean()
    assert list(table["n"]) == [20, 20]
    assert list(table["mean"]) == pytest.approx(list(50 + first_round / 5))


def test_arms_stay_paired():
    luck = np.random.default_rng(0).normal(size=(3, 1, 10))
    gain = aggregates.aggregate_differences(luck + np.array([[0], [2]]), baseline=0)
    np.testing.assert_allclose(gain, [[0, 2]] * 3, atol=1e-6)


def test_the_price_of_one_setting():
    returns = {"acrobot": {1: -300, 2: -150, 4: -100}, "cart_pole": {1: 400, 2: 300, 4: 100}}
    study = planted(
        "env=acrobot,cart_pole tau=1,2,4 seeds=8",
        lambda config, noise: returns[config["env"]][config["tau"]] + noise,
    )
    (row,) = analysis.price_table(analysis.suite_of(analysis.designs(study))).itertuples()
    assert (row.shared, row.tuned) == ("τ = 2", "acrobot: τ = 4; cart_pole: τ = 1")
    assert row.low < (10 + 20) / 2 < row.high < row.low + 1


def test_the_price_is_scored_on_other_seeds():
    lucky_when_chosen = np.array([[9.0, 0, 9, 0], [5, 5, 5, 5]])
    steady = np.array([[0.0] * 4, [8] * 4])
    shared, tuned, price = aggregates.price_of_one_setting([lucky_when_chosen, steady])
    assert (shared, tuned, price.estimate) == (1, [0, 1], -2.5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seeds", [1, 6])
def test_an_environment_without_bounds_is_scaled_by_its_runs(seeds):
    planted(f"study=s env=cart_pole tau=1,4 seeds={seeds}", lambda config, noise: 250.0)
    study = planted(
        "study=s env=gymnasium env.id=toys:Chain-v0 tau=1,4,8 seeds=3",
        lambda config, noise: float(config["tau"]),
    )
    report = analysis.analyse(study)
    assert list(report.tables["aggregate"].frame["mean"]) == pytest.approx([25, 25 + 50 * 3 / 7])
    scale, left_out = report.sections[0].notes
    assert "1 to 8 on toys:Chain-v0, by the study's lowest and highest run" in scale
    assert "the 2 settings that every environment has" in left_out
