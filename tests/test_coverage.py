"""Seeded simulations: intervals cover what they state, and noise yields no findings.

A rate passes if it is within three standard errors of its promise.
"""

import numpy as np
import pytest

from replay_study.statistics import comparisons, intervals, selection, variance

SEEDS = 30
NOISES = {  # Each has mean 0 and variance 1.
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: 1 - rng.exponential(size=shape),
    "two_peaked": lambda rng, shape: (
        (rng.normal(size=shape) - 10 * (rng.random(shape) < 0.2) + 2) / 17**0.5
    ),
}


@pytest.fixture(params=NOISES)
def noise(request):
    rng = np.random.default_rng(0)
    return lambda *shape: NOISES[request.param](rng, (*shape, SEEDS))


def assert_rare(events, rate=0.05):
    print(f"rate {np.mean(events):.3f} of {len(events)}")
    assert np.mean(events) <= rate + 3 * np.sqrt(rate * (1 - rate) / len(events))


def assert_covered_or_marked(missed, scores):
    """The report warns of an interval if any configuration behind it is fragile."""
    print(f"missed {np.mean(missed):.3f}, and unmarked", end=" ")
    is_marked = intervals.is_fragile(scores).reshape(len(missed), -1).any(axis=1)
    assert_rare(np.array(missed) & ~is_marked)


def misses(interval, truth):
    return (interval.low > truth) | (interval.high < truth)


@pytest.mark.parametrize("method", ["t", "bootstrap"])
def test_a_mean_is_covered_or_marked_fragile(noise, method):
    scores = noise(4000)
    assert_covered_or_marked(misses(intervals.mean_interval(scores, method=method), 0), scores)


def test_paired_differences_hold_together(noise):
    assert_rare(
        [misses(comparisons.paired_differences(s[1:], s[0]), 0).any() for s in noise(1000, 6)]
    )


def test_the_probability_of_improvement(noise):
    truth = np.mean(noise(20000) + 0.5 > noise(20000))
    assert_rare(
        misses(comparisons.probability_of_improvement(noise(4000) + 0.5 - noise(4000)), truth)
    )


def test_the_ratio_of_spreads(noise):
    pairs = noise(1000, 2)
    assert_covered_or_marked(
        [misses(comparisons.spread_ratio(a / 2, b), 0.5) for a, b in pairs], pairs
    )


def test_the_best_of_equals_is_not_flattered_or_crowned(noise):
    studies = noise(1000, 50)
    picks = [selection.held_out_best(scores) for scores in studies]
    assert abs(np.mean([score.estimate for _, score in picks])) < 0.03
    assert studies.mean(axis=-1).max(axis=-1).mean() > 0.3  # What the plain maximum would claim.
    held_out = [
        selection.split_seeds(s[row])[1] for s, (row, _) in zip(studies, picks, strict=True)
    ]
    assert_covered_or_marked([misses(score, 0) for _, score in picks], held_out)
    leads = [selection.lead_over_rivals(s[:3], s[:3].mean(axis=1).argmax()) for s in studies]
    assert_rare([(lead.low > 0).all() for lead in leads])


@pytest.mark.parametrize("means", [[0, 0, 0, 0], [0, -0.3, -1, -3]])
def test_sensitivity(noise, means):
    studies = noise(200, 2, 4) + np.array(means)[:, None]
    assert_rare([misses(selection.sensitivity(a), -np.mean(means)) for a, _ in studies])
    assert_rare([misses(selection.sensitivity_change(a, b), 0) for a, b in studies])


def test_noise_of_unequal_spread_explains_no_variance(noise):
    spreads = np.array([0.2, 1, 3])[:, None, None, None]
    studies = noise(400, 3, 4, 2) * spreads + noise(400, 1, 1, 1)
    assert_rare([any(share.is_found for share in variance.variance_shares(s)) for s in studies])


def test_planted_effects_are_found_and_their_shares_covered(noise):
    a, b, _, _ = np.meshgrid([-1, 1], [-1, 1], range(3), range(SEEDS), indexing="ij")
    studies = noise(400, 2, 2, 3) + a + a * b / 2
    results = [{s.source: s for s in variance.variance_shares(scores)} for scores in studies]
    assert all(shares[0,].is_found and shares[0, 1].is_found for shares in results)
    for source, truth in {(0,): 4 / 9, (0, 1): 1 / 9, "seed": 4 / 9}.items():
        assert_covered_or_marked(
            [misses(shares[source].share, truth) for shares in results], studies
        )
