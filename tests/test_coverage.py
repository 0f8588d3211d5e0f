"""Seeded simulations: intervals cover what they state, and noise yields no findings.

A rate passes if it is within three standard errors of its promise.
"""

import os

import numpy as np
import pytest
from scipy import stats
from synthetic import planted

from replay_study.analysis import designs
from replay_study.analysis.model.findings import Findings
from replay_study.analysis.prose.answer import answers
from replay_study.statistics import (
    aggregates,
    comparisons,
    families,
    intervals,
    selection,
    variance,
)

SEEDS = 30
ENVIRONMENTS = [(-1, 0.5), (0, 1), (1, 2)]
NOISES = {  # Each has mean 0 and variance 1.
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: 1 - rng.exponential(size=shape),
    "two_peaked": lambda rng, shape: (
        (rng.normal(size=shape) - 10 * (rng.random(shape) < 0.2) + 2) / 17**0.5
    ),
}


MOST_MISSED = 0.08
"""Of the intervals for one mean, which skewed runs make too short."""
LAYOUTS = {
    "one key": ("env=cart_pole tau=1,2,4,8", None),
    "grid": ("env=cart_pole tau=1,4,8 optimizer.lr=1e-4,1e-3,1e-2", None),
    "environments": (
        "env=acrobot,cart_pole,mountain_car tau=1,8",
        {"arms": {"plain": [], "huber": ["agent.loss=huber"], "three": ["agent.n_step=3"]}},
    ),
}
STUDIES = int(os.environ.get("SIMULATED_STUDIES", "400"))
"""Of whole reports, which are slow. The docs' figures come from more."""


@pytest.fixture(params=NOISES)
def noise(request):
    rng = np.random.default_rng(0)

    def draw(*shape, seeds=SEEDS):
        return NOISES[request.param](rng, (*shape, seeds))

    return draw


def assert_rare(events, rate=0.05):
    print(f"rate {np.mean(events):.3f} of {len(events)}")
    assert np.mean(events) <= rate + 3 * np.sqrt(rate * (1 - rate) / len(events))


def misses(interval, truth):
    return (interval.low > truth) | (interval.high < truth)


@pytest.mark.parametrize("method", ["t", "bootstrap"])
def test_a_mean_is_covered(noise, method):
    assert_rare(misses(intervals.mean_interval(noise(4000), method=method), 0), MOST_MISSED)


@pytest.mark.parametrize("seeds", [10, 20, 30])
def test_the_skew_that_is_marked_fragile_is_that_which_spoils_an_interval(seeds):
    def missed(runs_per_squared_skew):
        shape = 4 * runs_per_squared_skew / seeds
        runs = np.random.default_rng(0).gamma(shape, size=(20_000, seeds))
        return misses(intervals.mean_interval(runs), shape).mean()

    print(f"rates {missed(intervals.RUNS_PER_SQUARED_SKEW):.3f} and {missed(25):.3f}")
    assert missed(25) < 0.065 < 0.07 < missed(intervals.RUNS_PER_SQUARED_SKEW)


@pytest.mark.parametrize("confidence", [0.95, 0.998])
def test_a_verdict_that_is_excused_its_skew_is_sound(noise, confidence):
    differences = noise(40_000, seeds=10)
    interval = intervals.mean_interval(differences, confidence)
    is_marked = comparisons.is_verdict_fragile(differences, interval)
    assert_rare(intervals.is_fragile(differences) & ~is_marked, 1 - confidence)


def test_few_skewed_runs_spoil_an_interval():
    runs = NOISES["two_peaked"](np.random.default_rng(0), (4000, 9))
    print(f"rate {misses(intervals.mean_interval(runs), 0).mean():.3f}")
    assert misses(intervals.mean_interval(runs), 0).mean() > 0.1
    assert intervals.is_fragile(runs).all()


@pytest.mark.parametrize("step", [0, 0.2, 1])
def test_a_familys_intervals_hold_together_whatever_the_effects(noise, step):
    first, second = np.triu_indices(6, 1)
    missed = []
    for runs in noise(500, 6, seeds=10) + step * np.arange(6)[:, None]:
        differences = runs[second] - runs[first]
        rates = families.error_rates(differences, np.full(15, 0.05 / 15))
        missed.append(
            misses(intervals.mean_interval(differences, 1 - rates), step * (second - first)).any()
        )
    assert_rare(missed)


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
    assert_rare([misses(comparisons.spread_ratio(a / 2, b), 0.5) for a, b in pairs], MOST_MISSED)


def test_the_best_of_equals_is_not_flattered_or_crowned(noise):
    studies = noise(1000, 50)
    picks = [selection.held_out_best(scores) for scores in studies]
    assert abs(np.mean([score.estimate for _, score in picks])) < 0.03
    assert studies.mean(axis=-1).max(axis=-1).mean() > 0.3  # What the plain maximum would claim.
    assert_rare([misses(score, 0) for _, score in picks], MOST_MISSED)
    leads = [selection.lead_over_rivals(s[:3], s[:3].mean(axis=1).argmax()) for s in studies]
    assert_rare([(lead.low > 0).all() for lead in leads])


@pytest.mark.parametrize("means", [[0, 0, 0, 0], [0, -0.3, -1, -3]])
def test_sensitivity(noise, means):
    studies = noise(200, 2, 4) + np.array(means)[:, None]
    assert_rare([misses(selection.sensitivity(a), -np.mean(means)) for a, _ in studies])
    assert_rare([misses(selection.sensitivity_change(a, b), 0) for a, b in studies])


def test_shares_of_variance_are_covered(noise):
    a, b, _, _ = np.meshgrid([-1, 1], [-1, 1], range(3), range(SEEDS), indexing="ij")
    results = [variance.variance_shares(scores) for scores in noise(400, 2, 2, 3) + a + a * b / 2]
    for source, truth in {(0,): 4 / 9, (0, 1): 1 / 9, "seed": 4 / 9}.items():
        assert_rare([misses(shares[source], truth) for shares in results], MOST_MISSED)


def environments(noise, studies, *shape, seeds=20):
    """(studies, environments, ..., seeds), of unequal level and spread."""
    layers = [
        level + spread * noise(studies, *shape, seeds=seeds) for level, spread in ENVIRONMENTS
    ]
    return np.stack(layers, axis=1)


def test_aggregates_are_covered(noise):
    every, studies = environments(noise, 1, seeds=10**6).ravel(), environments(noise, 400, seeds=10)
    true_iqm, true_share = stats.trim_mean(every, 0.25), np.mean(every > 0)
    assert_rare([misses(aggregates.aggregate_iqm(scores), true_iqm) for scores in studies])
    profiles = [aggregates.performance_profile(scores, np.zeros(1)) for scores in studies]
    assert_rare([misses(profile, true_share) for profile in profiles])
    assert_rare(
        [misses(aggregates.price_of_one_setting(s)[2], 0) for s in environments(noise, 500, 5)]
    )


def redrawn(study, draw, studies):
    """The findings of a study, again and again, with `draw(design)` added to its scores."""
    every = designs(study)
    levels = [design.scores for design in every]
    for _ in range(studies):
        for design, level in zip(every, levels, strict=True):
            design.scores = level + draw(design)
        yield Findings(every)


def level(config, noise):
    return 250.0 if config["env"] == "cart_pole" else -250.0


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_the_aggregate_mean_holds_when_one_environment_has_all_the_spread(seeds):
    rng = np.random.default_rng(0)

    def draw(design):
        return rng.normal(0, 10 if design.name == "acrobot" else 0, design.scores.shape)

    study = planted(f"env=acrobot,cart_pole tau=range(1,21) seeds={seeds}", level)
    suites = (findings.suite for findings in redrawn(study, draw, 100))
    assert_rare(np.ravel([misses(suite.interval(suite.scores), 50) for suite in suites]))


@pytest.mark.parametrize("kind", ["normal", "skewed"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_pure_noise_gives_the_first_screen_no_claim(layout, kind):
    (overrides, preset), rng = LAYOUTS[layout], np.random.default_rng(0)
    study = planted(f"{overrides} seeds=20", level, preset=preset)
    on_the_screen, anywhere = [], []
    for findings in redrawn(study, lambda d: 30 * NOISES[kind](rng, d.scores.shape), STUDIES):
        on_the_screen.append(any(finding.is_claim for finding in answers(findings)))
        matches = [own for design in findings.designs for own in findings.comparisons(design)]
        anywhere.append(on_the_screen[-1] or any(own.estimate.is_shown for own in matches))
    assert_rare(on_the_screen)
    assert_rare(anywhere)


@pytest.mark.parametrize(
    ("layout", "size", "claims"),
    [("one key", 0.9, 6), ("grid", 0.6, 32), ("environments", 0.7, 60)],
)
def test_a_planted_effect_is_found_as_often_as_under_bonferronis_rule(layout, size, claims):
    """τ = 8 gains `size` standard deviations. The report has at least so many `claims`."""
    (overrides, preset), rng = LAYOUTS[layout], np.random.default_rng(0)
    study = planted(
        f"{overrides} seeds=20",
        lambda c, n: level(c, n) + 30 * size * (c["tau"] == 8),
        preset=preset,
    )
    ours, theirs = [], []
    for findings in redrawn(study, lambda d: rng.normal(0, 30, d.scores.shape), STUDIES // 2):
        design = findings.designs[0]
        (effect,) = (own for own in findings.effects(design) if own.change[:2] == ("tau", 8))
        more, less = (
            design.scores[design.grid.by_value("tau")[tau]].mean(axis=0) for tau in (8, 1)
        )
        ours.append(effect.whole.verdict == "better")
        theirs.append(stats.ttest_rel(more, less).pvalue < 0.05 / claims)
    print(f"found {np.mean(ours):.3f} against {np.mean(theirs):.3f}")
    assert np.mean(ours) >= np.mean(theirs) > 0.2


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
