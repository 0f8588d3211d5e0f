"""Statistics against SciPy, pandas and answers worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from replay_study.statistics import (
    comparisons,
    curves,
    families,
    grids,
    intervals,
    selection,
    variance,
)

samples = st.builds(
    lambda seed, n: np.random.default_rng(seed).gamma(2, size=n),
    st.integers(0, 999),
    st.integers(3, 60),
)


@given(samples)
def test_summaries_match_scipy_with_gaps(sample):
    gapped = np.insert(sample, [0, 2], np.nan)
    assert intervals.mean_interval(gapped)[1:] == pytest.approx(
        stats.ttest_1samp(sample, 0).confidence_interval()
    )
    assert intervals.interquartile_mean(gapped) == pytest.approx(stats.trim_mean(sample, 0.25))
    assert intervals.is_fragile(gapped) == (
        len(sample) < max(10, 5 * stats.skew(sample, bias=False) ** 2)
    )


def test_the_bootstrap_matches_scipy():
    sample = np.random.default_rng(0).gamma(2, size=30)
    expected = stats.bootstrap(
        [sample], np.mean, method="percentile", confidence_level=0.9625, rng=0
    ).confidence_interval
    _, low, high = intervals.mean_interval(
        [[np.nan, *sample], [1] + [np.nan] * 30], method="bootstrap"
    )
    assert (low[0], high[0]) == pytest.approx(expected, abs=0.03)
    assert np.isnan(low[1])


@pytest.mark.parametrize(
    ("n", "ranks", "confidence"),
    [
        (1, (0, 0), 0),
        (30, (0, 29), 0.816),
        (45, (0, 44), 0.948),
        (46, (0, 45), 0.952),
        (100, (1, 97), 0.976),
    ],
)
def test_tolerance_intervals_state_their_true_confidence(n, ranks, confidence):
    *bounds, stated = intervals.tolerance_interval(np.arange(n)[::-1])
    assert (tuple(bounds), stated) == (ranks, pytest.approx(confidence, abs=5e-4))
    low, high, _ = intervals.tolerance_interval(np.random.default_rng(0).uniform(size=(20000, n)))
    assert np.mean(high - low >= 0.9) == pytest.approx(stated, abs=0.01)


def test_the_median_agent_is_a_real_run():
    assert (intervals.median_run([5, 1, 9]), intervals.median_run([7, 5, 1, 9])) == (0, 1)


def test_comparisons_match_scipy():
    baseline, *others = np.random.default_rng(0).normal(size=(5, 20))
    ours = comparisons.paired_differences(others, baseline)
    theirs = stats.ttest_rel(others, baseline[None], axis=1).confidence_interval(1 - 0.05 / 4)
    np.testing.assert_allclose(ours[1:], theirs)
    exact = stats.binomtest(7, 10).proportion_ci()
    assert comparisons.probability_of_improvement([1] * 7 + [-1] * 3) == pytest.approx(
        (0.7, *exact)
    )
    assert comparisons.probability_of_improvement([0, 0]).estimate == 0.5


def test_flipped_signs_match_scipys_permutation_test():
    common, *own = np.random.default_rng(0).normal(size=(7, 10))
    differences = 5 * common + np.array(own)

    def largest_t(signs):
        return np.abs(stats.ttest_1samp(differences * signs, 0, axis=1).statistic).max()

    every = stats.permutation_test([np.ones(10)], largest_t, permutation_type="samples")
    expected = 2 * stats.t.sf(np.quantile(every.null_distribution, 0.95), 9)
    rates = families.error_rates(differences, np.full(6, 0.05 / 6))
    assert list(rates) == pytest.approx([expected] * 6, rel=0.2)  # Ours are a sample of the flips.
    assert expected > 2 * 0.05 / 6


@given(st.integers(0, 999), st.integers(2, 30))
def test_a_familys_rates_lie_between_bonferronis_and_none(seed, seeds):
    rng = np.random.default_rng(seed)
    differences, shares = (
        rng.normal(rng.normal(size=(8, 1)), size=(8, seeds)),
        rng.dirichlet([1] * 8) / 20,
    )
    differences[0], differences[1, ::2], differences[2] = 0, np.nan, np.nan
    rates = families.error_rates(differences, shares)
    assert ((shares <= rates) & (rates <= shares.sum())).all()
    assert seeds >= 10 or (rates == shares).all()


def test_an_interval_is_cut_only_at_a_limit_that_its_estimate_respects():
    cut = intervals.Interval(np.array([1, 12]), np.array([-3, 9]), np.array([5, 15])).within(0, 10)
    np.testing.assert_array_equal(cut[1:], [[0, 9], [5, 15]])


def test_verdicts():
    bounds = intervals.Interval(
        None, np.array([1, -9, -2, -2, np.nan]), np.array([9, -1, 2, 9, np.nan])
    )
    assert list(comparisons.verdicts(bounds, 5, seeds=10)) == [
        "better",
        "worse",
        "equivalent",
        "undecided",
        "undecided",
    ]
    assert comparisons.verdicts(bounds, 5, seeds=9)[2] == "undecided"


def test_the_best_is_scored_on_other_seeds():
    best, score = selection.held_out_best(np.array([[9.0, 0, 9, 2], [5, 5, 5, 5]]))
    assert (best, score.estimate) == (0, 1)
    np.testing.assert_allclose(
        selection.chance_of_best(np.array([[1.0, 2], [1, 2], [0, 1]])), [0.5, 0.5, 0]
    )


def test_sensitivity_is_the_mean_shortfall():
    scores = np.array([[10.0], [7], [1]]) + np.arange(6)
    assert selection.sensitivity(scores) == pytest.approx((4, 4, 4))
    assert selection.sensitivity_change(scores / 2, scores).estimate == pytest.approx(-2)


def test_variance_shares_of_a_noiseless_grid():
    a, b, _ = np.meshgrid([-1, 1], [-1, 0, 1], range(4), indexing="ij")
    shares = {
        source: share.estimate
        for source, share in variance.variance_shares(2.0 * a + 3 * a * b).items()
    }
    assert shares == pytest.approx({(0,): 0.4, (1,): 0, (0, 1): 0.6, "seed": 0})


@given(st.integers(0, 999), st.integers(3, 6))
def test_shares_of_variance_are_shares(seed, seeds):
    scores = np.random.default_rng(seed).normal(size=(2, 3, seeds))
    shares = variance.variance_shares(scores).values()
    assert all(0 <= low <= estimate <= high <= 1 for estimate, low, high in shares)
    assert sum(share.estimate for share in shares) == pytest.approx(1)


@given(samples, samples)
def test_the_frontier_holds_exactly_the_undominated(costs, means):
    points = list(zip(costs, means, strict=False))
    expected = {
        i for i, (c, m) in enumerate(points) if not any(d <= c and n > m for d, n in points)
    }
    assert set(selection.efficient_frontier(*np.array(points).T)) == expected


@given(samples)
def test_curves(returns):
    lengths = np.ceil(returns * 3).astype(int)
    by_step, steps = np.repeat(returns, lengths), np.arange(lengths.sum()) + 1
    np.testing.assert_array_equal(curves.returns_at(lengths, returns, steps), by_step)
    starts = np.maximum(steps - 5, 0)
    smooth = pd.Series(by_step).rolling(5, min_periods=1).mean()
    np.testing.assert_allclose(curves.mean_between(lengths, returns, starts, steps), smooth)
    turns = curves.turning_steps([lengths], len(steps))
    assert set(curves.returns_at(lengths, returns, turns)) == set(returns)
    rolling = pd.Series(returns).rolling
    np.testing.assert_allclose(curves.moving_average(returns, 7), rolling(7, min_periods=1).mean())
    crossings = lengths.cumsum()[(rolling(10).mean() >= 2) & (lengths.cumsum() <= 200)]
    assert curves.steps_to_threshold(lengths, returns, 2, 200) == min(crossings, default=np.inf)


def test_thinning_keeps_the_extremes():
    line = np.random.default_rng(0).normal(size=100_000)
    line[[123, 77_777]] = 50, -50
    kept = curves.thin(np.arange(len(line)), line)
    assert {0, 123, 77_777, len(line) - 1} <= set(kept)
    assert len(kept) <= 802


@given(st.integers(0, 999), st.floats(0.1, 1))
def test_a_subgrid_is_complete(seed, density):
    codes = np.argwhere(np.random.default_rng(seed).random((4, 5, 3)) <= density)
    kept = codes[grids.complete_subgrid(codes)]
    assert len(kept) == np.prod([len(set(column)) for column in kept.T]) > 0


def test_common_seeds_drop_a_straggler_but_not_half_the_study():
    present = np.ones((6, 30), bool)
    present[2, 3:] = False
    assert [len(kept) for kept in grids.common_seeds(present)] == [5, 30]
    assert [len(kept) for kept in grids.common_seeds(present[1:3])] == [2, 3]
