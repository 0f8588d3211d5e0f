"""The questions that a grid of scores can answer, as weights on its rows. Nothing is estimated."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product
from typing import Any, NamedTuple

import numpy as np

from replay_study.analysis.model.grid import Grid
from replay_study.analysis.model.scores import ScoredGrid
from replay_study.analysis.model.suite import Suite
from replay_study.analysis.names import ARM, RATE
from replay_study.config.conditions import CONDITIONS
from replay_study.config.keys import Tree, sort_key

MOST_REFERENCES = 10
"""How many are tried. A search gives a key thousands of values, of which no two can be paired."""
MOST_CROSSED = 30
"""Of the values of a key, where each is compared with every other."""

Pair = tuple[int, int]
Context = tuple[Any, ...]
"""The values of the keys that a pair does not change."""


class Contrast(NamedTuple):
    """A weighted sum of rows. Equal questions give equal contrasts, however they were asked."""

    rows: tuple[int, ...]
    weights: tuple[float, ...]
    """The first is positive, so that a difference and its opposite are one question."""


class Question(NamedTuple):
    contrast: Contrast
    sign: int


class Change(NamedTuple):
    """One value of a key in place of another, over the `averaged` keys and at the `fixed` ones."""

    key: str
    value: Any
    reference: Any
    averaged: list[str]
    fixed: Tree
    left_out: int
    """How many of its pairs of configurations lack the seeds that the others share."""
    whole: Question
    cases: dict[str, dict[Any, Question]]
    """By another key and its value."""
    gaps: dict[str, dict[tuple[Any, Any], Question]]
    """By another key and two of its values: one case, less the one nearest the baseline."""
    tunings: dict[tuple[float, float], Question]
    """For τ: by the learning rate at its value, and that at its reference."""


def difference(pairs: Sequence[Pair], less: Sequence[Pair] = ()) -> Question:
    """The mean of each pair's first row minus its second, less that of as many other pairs."""
    counts = Counter([row for row, _ in pairs] + [row for _, row in less])
    counts.subtract(Counter([row for _, row in pairs] + [row for row, _ in less]))
    rows = tuple(sorted(row for row, times in counts.items() if times))
    sign = -1 if rows and counts[rows[0]] < 0 else 1
    return Question(Contrast(rows, tuple(sign * counts[row] / len(pairs) for row in rows)), sign)


def changes(scored: ScoredGrid) -> Iterator[Change]:
    """Each value against the baseline's, or else the lowest that can be paired, as in one arm."""
    grid = scored.grid
    for key in grid.factors:
        groups = grid.by_value(key)
        for reference in [grid.configs[grid.baseline][key], *islice(groups, MOST_REFERENCES)]:
            rivals = (rows for value, rows in groups.items() if value != reference)
            found = [
                own for rows in rivals if (own := _change(scored, key, rows, groups[reference]))
            ]
            if found:
                yield from found
                break


def rivalries(scored: ScoredGrid, measured: list[Change]) -> Iterator[Change]:
    """The pairs of names that a ranking needs, beyond those with the reference."""
    for key in scored.grid.factors:
        groups, values = (
            scored.grid.by_value(key),
            [own.value for own in measured if own.key == key],
        )
        if scored.grid.is_choice(key) and len(values) <= MOST_CROSSED:
            for first, second in combinations((groups[value] for value in values), 2):
                found = _change(scored, key, second, first) or _change(scored, key, first, second)
                if found:
                    yield found._replace(cases={}, gaps={})


def _change(scored: ScoredGrid, key: str, rows: list[int], references: list[int]) -> Change | None:
    grid = scored.grid
    others = [other for other in grid.factors if other != key]
    matched = _pairs(grid, key, rows, references)
    ends = np.array(list(matched.values()), int).reshape(-1, 2)
    is_present = ~np.isnan(scored.scores[ends]).any(axis=1)
    if not is_present.any():
        return None
    kept, _ = scored.shared(is_present)  # Each mean then has the seeds that all its pairs have.
    contexts = list(matched)
    matched = {contexts[i]: matched[contexts[i]] for i in kept}
    baseline = [grid.configs[grid.baseline][other] for other in others]
    centre = max(matched, key=lambda own: sum(a == b for a, b in zip(own, baseline, strict=True)))
    whole, lines = _balanced(matched, centre)
    cases, gaps = {}, {}
    for other, usual, line in zip(others, centre, lines, strict=True):
        if len(line) > 1:
            cases[other] = {value: difference(pairs) for value, pairs in line.items()}
            gaps[other] = {
                (value, usual): difference(pairs, less=line[usual])
                for value, pairs in line.items()
                if value != usual
            }
    averaged = list(cases) if len(whole) > 1 else []
    fixed = {k: value for k, value in zip(others, centre, strict=True) if k not in averaged}
    value, reference = grid.configs[rows[0]][key], grid.configs[references[0]][key]
    is_tuned = key == "tau" and 1 < len(cases.get(RATE, ())) <= MOST_CROSSED
    is_tuned &= not isinstance(scored, Suite)  # Each environment has a best rate of its own.
    tunings = _tunings(lines[others.index(RATE)]) if is_tuned else {}
    scope = averaged, fixed, len(contexts) - len(kept)
    return Change(key, value, reference, *scope, difference(whole), cases, gaps, tunings)


def _tunings(by_rate: dict[float, list[Pair]]) -> dict[tuple[float, float], Question]:
    """The results will pick the best rate on each side, so every pair of rates is a question."""
    ends = {rate: list(zip(*pairs, strict=True)) for rate, pairs in by_rate.items()}
    return {
        (rate, rival): difference(list(zip(ends[rate][0], ends[rival][1], strict=True)))
        for rate, rival in product(ends, ends)
    }


def _pairs(grid: Grid, changed: str, rows: list[int], references: list[int]) -> dict[Context, Pair]:
    """A key need not match if it applies to one side only, or if an arm sets values of its own."""
    others, matched = [key for key in grid.factors if key != changed], []
    for key in others:
        own, theirs = (set(grid.levels(key, side)) for side in (rows, references))
        if key in CONDITIONS and (own == {None}) != (theirs == {None}):
            continue
        if changed == ARM and own.isdisjoint(theirs):
            usual = grid.configs[grid.baseline][key] if len(theirs) > 1 else theirs.pop()
            references = [row for row in references if grid.configs[row][key] == usual]
        else:
            matched.append(key)
    sides: dict[Context, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for i, side in enumerate((rows, references)):
        for row in side:
            sides[tuple(grid.configs[row][key] for key in matched)][i].append(row)
    pairs = {}
    for row, reference in (pair for own in sides.values() for pair in product(*own)):
        first, second = grid.configs[row], grid.configs[reference]
        pairs[tuple(second[k] if first[k] is None else first[k] for k in others)] = row, reference
    return pairs


def _balanced(
    pairs: dict[Context, Pair], centre: Context
) -> tuple[list[Pair], list[dict[Any, list[Pair]]]]:
    """The pairs to average over on the whole, and at each value of each other key.

    Only a complete grid can be averaged without one key's effect passing for another's. Otherwise
    the centre stands for the whole, and each key leaves it alone.
    """
    levels = [sorted(set(column), key=sort_key) for column in zip(*pairs, strict=True)]
    is_complete = math.prod(map(len, levels)) == len(pairs)
    lines = []
    for k, values in enumerate(levels):
        line: dict[Any, list[Pair]] = {value: [] for value in values}
        for context, pair in pairs.items():
            if is_complete or (*context[:k], centre[k], *context[k + 1 :]) == centre:
                line[context[k]].append(pair)
        lines.append({value: some for value, some in line.items() if some})
    return list(pairs.values()) if is_complete else [pairs[centre]], lines
