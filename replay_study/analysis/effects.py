"""What changing one key does, and where that depends on another key or on the environment.

Every number is a paired difference, averaged within each seed, so its unit is the seed. Three
families are each corrected for their size: the effects, their cases, and the gaps between cases.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from replay_study.analysis.content import ENVIRONMENT, Chart, ReportSection, Table
from replay_study.analysis.grid import Grid
from replay_study.analysis.names import ARM, key_name, setting_name
from replay_study.analysis.scores import ScoredGrid
from replay_study.analysis.suite import Suite
from replay_study.config.conditions import CONDITIONS
from replay_study.config.keys import Tree, sort_key, spell
from replay_study.messages.wording import number
from replay_study.statistics.comparisons import verdicts
from replay_study.statistics.intervals import (
    Array,
    Interval,
    is_fragile,
    mean_interval,
    simultaneous,
)

MOST_BARS = 30
MOST_REFERENCES = 10
"""That are tried. A search gives a key thousands of values, of which no two can be paired."""


class Case(NamedTuple):
    """An effect at one value of another key, or on the whole."""

    value: Any
    interval: Interval
    verdict: str
    is_fragile: bool
    seeds: int
    by_environment: Array


class Dependence(NamedTuple):
    on: str
    highest: Case
    lowest: Case
    gap: Interval
    is_fragile: bool

    @property
    def is_reversal(self) -> bool:
        return (self.highest.verdict, self.lowest.verdict) == ("better", "worse")


class Contrast(NamedTuple):
    """One value of a key against another. Differences are (environments, seeds), with gaps."""

    key: str
    value: Any
    reference: Any
    averaged: list[str]
    fixed: Tree
    differences: Array
    by_key: dict[str, dict[Any, Array]]


@dataclass
class Effect:
    contrast: Contrast
    whole: Case
    cases: dict[str, list[Case]]
    dependences: list[Dependence]
    """Those that were shown: reversals first, and then by size."""


def find_effects(scored: ScoredGrid) -> list[Effect]:
    """One for each value of each key that can be paired with the value that it replaces."""
    contrasts = [contrast for key in scored.grid.factors for contrast in _contrasts(scored, key)]
    sizes = [len(cases) for contrast in contrasts for cases in contrast.by_key.values()]
    for_effects, for_cases, for_gaps = (
        simultaneous(family, scored.confidence)
        for family in (len(contrasts), sum(sizes), sum(math.comb(size, 2) for size in sizes))
    )
    effects = []
    for contrast in contrasts:
        (whole,) = _cases({None: contrast.differences}, for_effects, scored.margin)
        cases = {on: _cases(own, for_cases, scored.margin) for on, own in contrast.by_key.items()}
        found = (_dependence(on, contrast.by_key[on], cases[on], for_gaps) for on in cases)
        shown = sorted(
            filter(None, found), key=lambda one: (not one.is_reversal, -one.gap.estimate)
        )
        effects.append(Effect(contrast, whole, cases, shown))
    return effects


def effects_table(design: ScoredGrid) -> pd.DataFrame:
    """The change in score when a key goes from `against`, usually the baseline's, to `value`.

    `where` is `overall` for the effect over the `settings` that it names, and else gives one
    value of another key. `depends` says whether the effect was shown to change with that key.
    Given a suite, it has the effects on the normalised score.
    """
    rows = []
    for effect in find_effects(design):
        key, value, reference, averaged, fixed, *_ = effect.contrast
        settings = [f"every {key_name(other)}" for other in averaged]
        settings += [setting_name(other, fixed[other]) for other in fixed]
        shown = {dependence.on for dependence in effect.dependences}
        cases = [("overall", ", ".join(settings), effect.whole, bool(shown))]
        for on, own in effect.cases.items():
            cases += [(setting_name(on, case.value), "", case, on in shown) for case in own]
        for where, note, case, depends in cases:
            numbers = [case.seeds, *case.interval, case.verdict, case.is_fragile, depends]
            rows.append([key, value, reference, where, *numbers, note])
    exact = ["key", "value", "against", "where"]
    kinds = {"n": int, **dict.fromkeys(["difference", "low", "high"], float), "verdict": str}
    kinds |= {"fragile": bool, "depends": bool, "settings": str}
    return pd.DataFrame(rows, columns=[*exact, *kinds], dtype=object).astype(kinds)


def describe_effects(design: ScoredGrid) -> str:
    return (
        f"The change in {design.measure} when one key takes a value in place of another, paired by "
        "seed. The overall intervals hold together at 95%, and so do the others. Equivalent means "
        f"within ±{number(design.margin)}. Depends marks an effect that changes with another key."
    )


def effects_section(design: ScoredGrid) -> ReportSection | None:
    table = effects_table(design)
    if table.empty:
        return None
    section = ReportSection("Effects", tables=[Table("effects", describe_effects(design), table)])
    bars = table.dropna(subset="low")
    if len(bars) > MOST_BARS:
        bars = bars[bars["where"] == "overall"]
    if 0 < len(bars) <= MOST_BARS:
        changes = [
            f"{setting_name(key, against)} → {spell(value)}"
            + f", at {where}" * (where != "overall")
            for key, value, against, where in bars[["key", "value", "against", "where"]].to_numpy()
        ]
        bars = bars[["difference", "low", "high", "n"]].assign(change=changes)
        caption = (
            "The change when one key takes another value, with the other keys as in the table of "
            "effects. Bars: paired t intervals, corrected for their number, "
            f"n = {bars['n'].min()}"
            f"{' or more' * int(bars['n'].nunique() > 1)} seeds."
        )
        title, label = "The effect of each key", f"change in {design.measure}"
        section.charts.append(
            Chart("effects", "bars", title, caption, bars, "change", "difference", y_label=label)
        )
    return section


def _cases(differences: dict[Any, Array], confidence: float, margin: float) -> list[Case]:
    by_seed = np.array([own.mean(axis=0) for own in differences.values()])
    interval, is_present = mean_interval(by_seed, confidence), ~np.isnan(by_seed)
    seeds, bounds = is_present.sum(axis=1).tolist(), np.transpose(interval).tolist()
    verdict, fragile = verdicts(interval, margin, seeds).tolist(), is_fragile(by_seed).tolist()
    means = [
        own[:, kept].mean(axis=1)
        for own, kept in zip(differences.values(), is_present, strict=True)
    ]
    return [
        Case(value, Interval(*bounds[i]), verdict[i], fragile[i], seeds[i], means[i])
        for i, value in enumerate(differences)
    ]


def _dependence(
    on: str, differences: dict[Any, Array], cases: list[Case], confidence: float
) -> Dependence | None:
    """The two cases that are furthest apart, among those that were shown to differ."""
    by_seed = np.array([own.mean(axis=0) for own in differences.values()])
    pairs = np.array(list(combinations(np.argsort(-np.nanmean(by_seed, axis=1)), 2)))
    gaps = by_seed[pairs[:, 0]] - by_seed[pairs[:, 1]]
    estimate, low, high = mean_interval(gaps, confidence)
    is_shown = low > 1e-9 * np.nanmax(np.abs(by_seed))  # Rounding alone must not make a gap.
    if not is_shown.any():
        return None
    widest = np.where(is_shown, estimate, -np.inf).argmax()
    highest, lowest = (cases[i] for i in pairs[widest])
    shown = [case for case in (highest, lowest) if case.verdict != "undecided"]
    fragile = bool(is_fragile(gaps[widest])) or any(case.is_fragile for case in shown)
    gap = Interval(*(float(part[widest]) for part in (estimate, low, high)))
    return Dependence(on, highest, lowest, gap, fragile)


def _contrasts(scored: ScoredGrid, key: str) -> list[Contrast]:
    """Against the baseline's value, or else the lowest that can be paired, as within one arm."""
    grid = scored.grid
    groups = {grid.configs[rows[0]][key]: rows for rows in grid.group(grid.rows, key)}
    references = [grid.configs[grid.baseline][key], *islice(groups, MOST_REFERENCES)]
    found = (list(_against(scored, key, groups, reference)) for reference in references)
    return next(filter(None, found), [])


def _against(
    scored: ScoredGrid, key: str, groups: dict[Any, list[int]], reference: Any
) -> Iterator[Contrast]:
    grid = scored.grid
    layers = scored.layers if isinstance(scored, Suite) else scored.scores[None]
    others = [other for other in grid.factors if other != key]
    for value in (value for value in groups if value != reference):
        pairs = _pairs(grid, key, groups[value], groups[reference])
        ends = np.array(list(pairs.values()), int).reshape(-1, 2)
        differences = layers[:, ends[:, 0]] - layers[:, ends[:, 1]]
        is_present = ~np.isnan(differences).any(axis=0)
        if not is_present.any():
            continue
        kept, _ = scored.shared(is_present)  # Each mean then has the seeds that all its pairs have.
        contexts, differences = list(pairs), differences[:, kept]
        contexts = [contexts[i] for i in kept]
        whole, lines = _balanced(contexts, [grid.configs[grid.baseline][k] for k in others])
        by_key = {
            other: {level: differences[:, some].mean(axis=1) for level, some in line.items()}
            for other, line in zip(others, lines, strict=True)
            if len(line) > 1
        }
        overall = differences[:, whole].mean(axis=1)
        if isinstance(scored, Suite):
            by_key[ENVIRONMENT] = {d.name: overall[[e]] for e, d in enumerate(scored.designs)}
        averaged = [other for other in others if other in by_key and len(whole) > 1]
        fixed = {k: v for k, v in zip(others, contexts[whole[0]], strict=True) if k not in averaged}
        yield Contrast(key, value, reference, averaged, fixed, overall, by_key)


def _pairs(
    grid: Grid, changed: str, rows: list[int], references: list[int]
) -> dict[tuple[Any, ...], tuple[int, int]]:
    """By their values of the other keys.

    A key need not match if it applies to one side only, or if an arm sets values of its own.
    """
    others, matched = [key for key in grid.factors if key != changed], []
    for key in others:
        own, theirs = (set(grid.levels(key, side)) for side in (rows, references))
        if key in CONDITIONS and (own == {None}) != (theirs == {None}):
            continue
        if changed == ARM and own.isdisjoint(theirs):
            usual = grid.configs[grid.baseline][key]
            references = [row for row in references if grid.configs[row][key] == usual]
        else:
            matched.append(key)
    sides: dict[tuple[Any, ...], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for i, side in enumerate((rows, references)):
        for row in side:
            sides[tuple(grid.configs[row][key] for key in matched)][i].append(row)
    pairs = {}
    for row, reference in (pair for own in sides.values() for pair in product(*own)):
        first, second = grid.configs[row], grid.configs[reference]
        pairs[tuple(second[k] if first[k] is None else first[k] for k in others)] = row, reference
    return pairs


def _balanced(
    contexts: list[tuple[Any, ...]], baseline: list[Any]
) -> tuple[list[int], list[dict[Any, list[int]]]]:
    """The contexts to average over on the whole, and at each value of each other key.

    Only a complete grid can be averaged without one key's effect passing for another's. Otherwise
    the context nearest the baseline stands for the whole, and each key leaves it alone.
    """
    levels = [sorted(set(column), key=sort_key) for column in zip(*contexts, strict=True)]
    is_complete = math.prod(map(len, levels)) == len(contexts)
    centre = max(contexts, key=lambda own: sum(a == b for a, b in zip(own, baseline, strict=True)))
    lines = []
    for k, values in enumerate(levels):
        line: dict[Any, list[int]] = {value: [] for value in values}
        for i, context in enumerate(contexts):
            if is_complete or (*context[:k], centre[k], *context[k + 1 :]) == centre:
                line[context[k]].append(i)
        lines.append({value: some for value, some in line.items() if some})
    return list(range(len(contexts))) if is_complete else [contexts.index(centre)], lines
