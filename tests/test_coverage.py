"""Seeded simulations: intervals cover what they state, and noise yields no findings.

A rate passes if it is within three standard errors of its promise.
"""

import numpy as np
import pytest
from scipy import stats

from replay_study.analysis import Options
from replay_study.analysis.effects import find_effects
from replay_study.analysis.grid import Grid
from replay_study.analysis.scores import ScoredGrid
from replay_study.statistics import aggregates, comparisons, intervals, selection, variance

SEEDS = 30
ENVIRONMENTS = [(-1, 0.5), (0, 1), (1, 2)]
NOISES = {  # Each has mean 0 and variance 1.
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: 1 - rng.exponential(size=shape),
    "two_peaked": lambda rng, shape: (
        (rng.normal(size=shape) - 10 * (rng.random(shape) < 0.2) + 2) / 17**0.5
    ),
}


MOST_MARKED = {
    "normal": {30: 0.05, 15: 0.25},
    "skewed": {30: 0.8, 15: 0.9},
    "two_peaked": {30: 0.8, 15: 0.9},
}
"""By the number of runs. A warning on every configuration would say nothing."""
MOST_MISSED = 0.08
"""Of all intervals, marked or not."""


@pytest.fixture(params=NOISES)
def noise(request):
    rng = np.random.default_rng(0)

    def draw(*shape, seeds=SEEDS):
        return NOISES[request.param](rng, (*shape, seeds))

    draw.most_marked = MOST_MARKED[request.param]
    return draw


def assert_rare(events, rate=0.05):
    print(f"rate {np.mean(events):.3f} of {len(events)}")
    assert np.mean(events) <= rate + 3 * np.sqrt(rate * (1 - rate) / len(events))


def assert_covered_or_marked(missed, scores, noise):
    """The report warns of an interval if any configuration behind it is fragile."""
    is_fragile = intervals.is_fragile(scores)
    print(f"marked {is_fragile.mean():.3f}")
    assert is_fragile.mean() <= noise.most_marked[np.shape(scores)[-1]]
    assert_rare(missed, MOST_MISSED)
    assert_rare(np.array(missed) & ~is_fragile.reshape(len(missed), -1).any(axis=1))


def misses(interval, truth):
    return (interval.low > truth) | (interval.high < truth)


@pytest.mark.parametrize("method", ["t", "bootstrap"])
def test_a_mean_is_covered_or_marked_fragile(noise, method):
    scores = noise(4000)
    assert_covered_or_marked(
        misses(intervals.mean_interval(scores, method=method), 0), scores, noise
    )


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
        [misses(comparisons.spread_ratio(a / 2, b), 0.5) for a, b in pairs], pairs, noise
    )


def test_the_best_of_equals_is_not_flattered_or_crowned(noise):
    studies = noise(1000, 50)
    picks = [selection.held_out_best(scores) for scores in studies]
    assert abs(np.mean([score.estimate for _, score in picks])) < 0.03
    assert studies.mean(axis=-1).max(axis=-1).mean() > 0.3  # What the plain maximum would claim.
    held_out = [
        selection.split_seeds(s[row])[1] for s, (row, _) in zip(studies, picks, strict=True)
    ]
    assert_covered_or_marked([misses(score, 0) for _, score in picks], held_out, noise)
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
            [misses(shares[source].share, truth) for shares in results], studies, noise
        )


def environments(noise, *shape, seeds=20):
    """Three of them, of unequal level and spread."""
    return [level + spread * noise(*shape, seeds=seeds) for level, spread in ENVIRONMENTS]


def test_aggregates_are_covered(noise):
    true_iqm = stats.trim_mean(np.concatenate(environments(noise, seeds=10**6)), 0.25)
    studies = environments(noise, 1000)
    assert_rare(misses(aggregates.aggregate_mean(studies), 0))
    assert_rare(misses(aggregates.aggregate_iqm(studies), true_iqm))
    true_share = np.mean(np.concatenate(environments(noise, seeds=10**6)) > 0)
    assert_rare(misses(aggregates.performance_profile(studies, np.zeros(1)), true_share))


def test_aggregate_differences_and_the_price_are_covered(noise):
    studies = np.stack(environments(noise, 500, 5), axis=1)
    assert_rare([misses(aggregates.aggregate_differences(s, 0), 0).any() for s in studies])
    assert_rare([misses(aggregates.price_of_one_setting(s)[2], 0) for s in studies])
    assert_rare([misses(aggregates.price_of_one_setting(s[..., :4])[2], 0) for s in studies])


def test_variants_of_one_environment_are_not_counted_twice(noise):
    scores = noise(2, seeds=20)
    twice = aggregates.aggregate_mean([scores, scores], families=[0, 0])
    np.testing.assert_allclose(twice, aggregates.aggregate_mean([scores]))


def test_noise_gives_the_first_screen_no_effect_and_no_dependence(noise):
    configs = [{"tau": tau, "lr": lr} for tau in (1, 4, 8) for lr in (1, 2, 3)]
    grid, gains = Grid(configs, range(9), []), np.array([[c["tau"] + c["lr"]] for c in configs])
    studies = noise(300, 9, seeds=10)
    flat = [find_effects(ScoredGrid(grid, s, 0, Options(), [])) for s in studies]
    assert_rare([any(e.whole.verdict != "undecided" for e in effects) for effects in flat])
    cases = [[c for e in effects for own in e.cases.values() for c in own] for effects in flat]
    assert_rare([any(case.verdict != "undecided" for case in own) for own in cases])
    additive = [find_effects(ScoredGrid(grid, s + gains, 0, Options(), [])) for s in studies]
    assert_rare([any(e.dependences for e in effects) for effects in additive])


def run_until_decided(differences, rounds, confidence, margin):
    """(studies, comparisons, seeds) gives each comparison's interval and verdict as it stopped."""
    level = intervals.simultaneous(differences.shape[1], confidence)
    bounds = np.zeros((3, *differences.shape[:2]))
    verdicts = np.full(differences.shape[:2], "undecided", object)
    for seeds in rounds:
        is_open = verdicts == "undecided"
        found = intervals.mean_interval(differences[is_open][:, :seeds], level)
        bounds[:, is_open], verdicts[is_open] = found, comparisons.verdicts(found, margin, seeds)
    return intervals.Interval(*bounds), verdicts


@pytest.mark.parametrize("truth", [[0], [0, 0, 0, 0], [0, 0.5, -1, 0.6]], ids=str)
def test_running_until_decided_keeps_the_error_rate(noise, truth):
    rounds, margin, truth = [10, 20, 40, 80], 0.6, np.array(truth)
    runs = noise(4000, 1 + len(truth), seeds=80)
    differences = runs[:, 1:] + truth[:, None] - runs[:, :1]
    found, verdicts = run_until_decided(differences, rounds, intervals.over_rounds(4), margin)
    assert_rare(misses(found, truth).any(axis=1))
    assert np.mean(verdicts == "undecided") < 0.5  # Else never deciding would pass.


def test_rounds_without_the_correction_would_break_it():
    differences = np.random.default_rng(0).normal(size=(4000, 1, 80))
    found, _ = run_until_decided(differences, [10, 20, 40, 80], 0.95, margin=0)
    print(f"rate {misses(found, 0).mean():.3f}")
    assert misses(found, 0).mean() > 0.1
