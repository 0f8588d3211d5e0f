"""Choose the best of many points with few runs, by giving more seeds only to those ahead."""

import math
from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]

_RACES = 100
RUNGS = {2: 1, 5: 3, 10: 9}
"""The seeds that a rung's points have had by its end, and one in how many points it takes."""


def race(points: int) -> Generator[tuple[list[int], int], Scores, int]:
    """Yields the points to run and their number of seeds, and returns the winner.

    It is sent their scores, as (settings, points, seeds). Where several settings share a winner, a
    score counts by its rank among that setting's first runs, since their scales may differ.
    """
    alive, first = list(range(points)), None
    for seeds, share in RUNGS.items() if points > 1 else ():
        alive = sorted(alive[: max(math.ceil(points / share), 2)])
        scores = yield alive, seeds
        first = np.sort(scores.reshape(len(scores), -1)) if first is None else first
        if len(scores) > 1:
            scores = np.array(list(map(_ranks, first, scores)))
        alive = [alive[i] for i in np.argsort(-scores.mean(axis=(0, 2)), kind="stable")]
    return alive[0]


def _ranks(reference: Scores, scores: Scores) -> Scores:
    """Ties share their ranks."""
    return (np.searchsorted(reference, scores) + np.searchsorted(reference, scores, "right")) / 2


def winner_of(scores: Scores) -> tuple[int, NDArray[np.int64]]:
    """Of a race on scores of (points, seeds), with the number of seeds that each point ran."""
    racing, used = race(len(scores)), np.zeros(len(scores), np.int64)
    try:
        alive, seeds = next(racing)
        while True:
            used[alive] = seeds
            alive, seeds = racing.send(scores[None, alive, :seeds])
    except StopIteration as end:
        return end.value, used


def variance_of_pick(scores: Scores) -> float:
    """How much the winner's true score would vary if the race were run again on other seeds.

    `scores` is (points, seeds), with NaN where a point had been dropped. True scores are drawn
    from what these allow, under a normal prior that is fitted to them, and each draw is raced.
    """
    counts, first = np.isfinite(scores).sum(axis=1), scores[:, : min(RUNGS)]
    if len(scores) < 2 or np.ptp(first) == 0:
        return 0.0
    means, leaders = np.nanmean(scores, axis=1), counts == counts.max()
    # Only the noise among the leaders matters, and points that never learn have far less.
    noise = np.nanvar(scores[leaders], axis=1, ddof=1).mean()
    prior = max(np.cov(first.T)[0, 1], 0.0)
    trust = prior / (prior + noise / counts) if prior else np.zeros(len(scores))
    centre, spread = trust * means + (1 - trust) * first.mean(), np.sqrt(prior * (1 - trust))
    rng, regrets = np.random.default_rng(0), []
    for _ in range(_RACES):
        truth = rng.normal(centre, spread)
        winner, _ = winner_of(rng.normal(truth[:, None], noise**0.5, (len(truth), max(RUNGS))))
        regrets.append(truth.max() - truth[winner])
    return float(np.var(regrets, ddof=1))
