"""The one model of a study's findings, which every sentence, table, figure and round reads."""

from functools import cached_property
from typing import Any, NamedTuple

from replay_study.analysis.model.contrasts import (
    Change,
    Pair,
    Question,
    changes,
    difference,
    rivalries,
)
from replay_study.analysis.model.design import Design, split_designs
from replay_study.analysis.model.ledger import Entry, Estimate, Ledger, Tier
from replay_study.analysis.model.scores import ScoredGrid
from replay_study.analysis.model.suite import Suite, joined
from replay_study.analysis.names import ARM
from replay_study.analysis.options import Options
from replay_study.store.study import Study


class Dependence(NamedTuple):
    """Two values of another key, between which an effect was shown to differ."""

    on: str
    higher: Any
    lower: Any
    is_reversal: bool
    gap: Estimate | None
    """None where the two cases' own intervals show it."""


class Match(NamedTuple):
    """Two rows, and the first minus the second."""

    row: int
    rival: int
    estimate: Estimate


class Tuning(NamedTuple):
    """The effect of τ when its value and its reference each have their best learning rate."""

    rate: float
    reference_rate: float
    estimate: Estimate


class Effect(NamedTuple):
    change: Change
    whole: Estimate
    cases: dict[str, dict[Any, Estimate]]
    dependences: list[Dependence]
    """Reversals come first, and then the largest."""
    tuned: Tuning | None

    @property
    def every_case(self) -> list[Estimate]:
        return [case for cases in self.cases.values() for case in cases.values()]


class Findings:
    """Nothing is estimated until it is asked for. A grid here is a design or their suite."""

    def __init__(self, designs: list[Design]) -> None:
        self.designs = [design for design in designs if design.grid.rows]
        self.current = [design for design in self.designs if design.is_current] or self.designs
        self.suite = joined(self.designs)
        self._grids: list[ScoredGrid] = [*self.designs]
        if self.suite:
            self.suite.findings = self
            self._grids.append(self.suite)
        self._effects: dict[ScoredGrid, list[Effect]] = {}

    def effects(self, scored: ScoredGrid) -> list[Effect]:
        """One for each value of each key that can be paired with the value that it replaces."""
        if scored not in self._effects:
            self._effects[scored] = [self._effect(scored, c) for c in self._changes.get(scored, ())]
        return self._effects[scored]

    def rivalries(self, scored: ScoredGrid) -> list[Effect]:
        """Between the other values of each key that is a choice among names."""
        return [self._effect(scored, change) for change in self._rivalries.get(scored, ())]

    def matches(self, scored: ScoredGrid, pairs: list[Pair]) -> list[Match]:
        found = self._ledger.answers(scored, [difference([pair]) for pair in pairs])
        return [Match(*pair, estimate) for pair, estimate in zip(pairs, found, strict=True)]

    def comparisons(self, scored: ScoredGrid) -> list[Match]:
        """Each other row against the baseline."""
        return self.matches(scored, _with_baseline(scored))

    @property
    def derived_confidence(self) -> float:
        """For each change in sensitivity, and each price of one setting."""
        return self._ledger.derived_confidence

    @cached_property
    def _changes(self) -> dict[ScoredGrid, list[Change]]:
        return {scored: list(changes(scored)) for scored in self._grids}

    @cached_property
    def _rivalries(self) -> dict[ScoredGrid, list[Change]]:
        return {scored: list(rivalries(scored, own)) for scored, own in self._changes.items()}

    @cached_property
    def _ledger(self) -> Ledger:
        planned: dict[Entry, Tier] = {}
        for scored in self._grids:
            planned |= {(scored, own.contrast): Tier.DETAIL for own in self._details(scored)}
            for change in self._changes[scored]:
                planned |= {(scored, own.contrast): Tier.TUNED for own in change.tunings.values()}
            tier = Tier.MAIN if scored in [*self.current, self.suite] else Tier.DETAIL
            planned |= {(scored, change.whole.contrast): tier for change in self._changes[scored]}
        return Ledger(planned, [*self.designs], sum(map(_count_derived, self._grids)))

    def _details(self, scored: ScoredGrid) -> list[Question]:
        questions = [difference([pair]) for pair in _with_baseline(scored)]
        for change in self._changes[scored]:
            for by_value in (*change.cases.values(), *change.gaps.values()):
                questions += by_value.values()
        return questions + [change.whole for change in self._rivalries[scored]]

    def _effect(self, scored: ScoredGrid, change: Change) -> Effect:
        def answers(questions: dict[Any, Question]) -> dict[Any, Estimate]:
            return dict(
                zip(questions, self._ledger.answers(scored, questions.values()), strict=True)
            )

        def rank(one: Dependence) -> tuple[bool, float]:
            own = cases[one.on]
            return one.is_reversal, own[one.higher].difference - own[one.lower].difference

        cases = {on: answers(questions) for on, questions in change.cases.items()}
        found = (_dependence(on, cases[on], answers(change.gaps[on])) for on in cases)
        dependences = sorted(filter(None, found), key=rank, reverse=True)
        (whole,) = self._ledger.answers(scored, [change.whole])
        return Effect(change, whole, cases, dependences, _tuning(answers(change.tunings)))


def designs(study: Study, options: Options | None = None) -> list[Design]:
    """One for each task in the study. Their claims share one 5%, as in the study's report."""
    found = split_designs(study, options or Options())
    findings = Findings(found)
    for design in found:
        design.findings = findings
    return found


def suite_of(designs: list[Design]) -> Suite | None:
    """None unless some setting has results on each of several environments that have a scale."""
    return Findings(designs).suite


def _with_baseline(scored: ScoredGrid) -> list[Pair]:
    return [(row, scored.grid.baseline) for row in scored.grid.rows if row != scored.grid.baseline]


def _dependence(
    on: str, cases: dict[Any, Estimate], gaps: dict[tuple[Any, Any], Estimate]
) -> Dependence | None:
    if bounded := [value for value, case in cases.items() if case.n > 1]:
        higher = max(bounded, key=lambda value: cases[value].low)
        lower = min(bounded, key=lambda value: cases[value].high)
        if cases[higher].low > cases[lower].high:
            return Dependence(on, higher, lower, cases[higher].low > 0 > cases[lower].high, None)
    shown = [ends for ends, gap in gaps.items() if gap.is_shown]
    if not shown:
        return None
    ends = max(shown, key=lambda own: abs(gaps[own].difference))
    sign = 1 if gaps[ends].verdict == "better" else -1
    higher, lower = ends[::sign]
    return Dependence(on, higher, lower, False, gaps[ends].times(sign))


def _tuning(estimates: dict[tuple[float, float], Estimate]) -> Tuning | None:
    if not (gains := {rates: own.difference for rates, own in estimates.items() if own.n}):
        return None
    some_rate, some_rival = next(iter(gains))
    rate, _ = max((own for own in gains if own[1] == some_rival), key=gains.__getitem__)
    _, rival = min((own for own in gains if own[0] == some_rate), key=gains.__getitem__)
    return Tuning(rate, rival, estimates[rate, rival]) if (rate, rival) in gains else None


def _count_derived(scored: ScoredGrid) -> int:
    """The most that there can be: a price for each arm, or a change for each key at each τ."""
    grid = scored.grid
    tunable = [key for key in grid.factors if key != ARM]
    if isinstance(scored, Suite):
        return len(grid.by_value(ARM)) if tunable else 0
    return (len(tunable) - 1) * (len(grid.by_value("tau")) - 1)
