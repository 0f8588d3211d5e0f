"""A choice among three names or more, such as agents, as a ranking on each environment."""

from collections import defaultdict
from typing import Any

from replay_study.analysis.content import Finding
from replay_study.analysis.model.findings import Effect, Findings
from replay_study.analysis.model.scores import ScoredGrid
from replay_study.analysis.names import key_name
from replay_study.analysis.prose.phrases import by_place, contrasted, heading, made_of, resting_on
from replay_study.config.keys import spell
from replay_study.messages.wording import listing

FEWEST_NAMES = 3
_OPEN = "is not settled"


def ranking(findings: Findings, key: str) -> Finding | None:
    parts, verdicts = [], {}
    for scored in [*findings.current, *filter(None, [findings.suite])]:
        effects = [own for own in findings.effects(scored) if own.change.key == key]
        if len(effects) + 1 < FEWEST_NAMES or not scored.grid.is_choice(key):
            continue
        gains = {effects[0].change.reference: 0.0}
        gains |= {own.change.value: own.whole.difference for own in effects}
        order = sorted(gains, key=gains.__getitem__, reverse=True)
        shown = [own for own in effects + _rivalries(findings, scored, key) if own.whole.is_shown]
        beaten = _beaten(order, shown)
        text = f"From first to last: {_names(order)}. {_wins(beaten)}"
        parts.append(resting_on(text, [own.whole for own in shown], heading(scored)))
        if scored is not findings.suite:
            is_best = len(beaten[order[0]]) == len(order) - 1
            verdicts[scored.name] = f"is {spell(order[0])}" if is_best else _OPEN
    if not verdicts:
        return None
    is_open = _OPEN in verdicts.values()
    settled_first = dict(sorted(verdicts.items(), key=lambda own: own[1] == _OPEN))
    clauses = by_place(settled_first, findings.current, is_denial=is_open)
    lead = f"The best {key_name(key)} {contrasted(clauses, is_opposed=is_open)}."
    return made_of(lead, "", parts, is_alone=len(findings.current) == 1)


def _rivalries(findings: Findings, scored: ScoredGrid, key: str) -> list[Effect]:
    return [own for own in findings.rivalries(scored) if own.change.key == key]


def _beaten(order: list[Any], shown: list[Effect]) -> dict[Any, tuple[Any, ...]]:
    wins = {
        (change.value, change.reference)[:: 1 if whole.verdict == "better" else -1]
        for change, whole, *_ in shown
    }
    return {name: tuple(other for other in order if (name, other) in wins) for name in order}


def _wins(beaten: dict[Any, tuple[Any, ...]]) -> str:
    winners = defaultdict(list)
    for name, losers in beaten.items():
        if losers:
            winners[losers].append(name)
    clauses = [
        f"{_names(own)} {'beats' if len(own) == 1 else 'beat'} {_names(losers)}"
        for losers, own in winners.items()
    ]
    return f"Clear gaps: {'; '.join(clauses)}." if clauses else "No gap is clear."


def _names(values: Any) -> str:
    return listing([spell(value) for value in values])
