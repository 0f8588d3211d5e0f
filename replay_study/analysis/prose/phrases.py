"""An estimate, a change and a place, in words."""

import math
from collections.abc import Collection, Iterable
from typing import Any

from replay_study.analysis.content import Finding
from replay_study.analysis.model.contrasts import Change
from replay_study.analysis.model.grid import Grid
from replay_study.analysis.model.ledger import Estimate
from replay_study.analysis.model.scores import ScoredGrid
from replay_study.analysis.model.suite import Suite
from replay_study.analysis.names import ARM, is_number, setting_name, the_key
from replay_study.config.keys import spell
from replay_study.messages.wording import listing, number, with_interval


def heading(scored: ScoredGrid) -> str:
    """Of one environment's part of a finding, or of their suite's."""
    if not isinstance(scored, Suite):
        return f"{scored.name}:"
    is_whole = scored.designs == scored.findings.current
    return "All environments:" if is_whole else f"{scored.name} together:"


def resting_on(text: str, estimates: Iterable[Estimate], lead: str = "") -> Finding:
    """What is undecided claims nothing, and so cannot be fragile."""
    decided = [own for own in estimates if own.verdict != "undecided"]
    is_claim = any(own.is_shown for own in decided)
    return Finding(text, is_claim, any(own.fragile for own in decided), lead)


def made_of(lead: str, text: str, parts: list[Finding], is_alone: bool) -> Finding:
    """One finding from each environment's. A study with only one needs no list."""
    if is_alone:
        return parts[0]._replace(lead=lead, text=f"{text} {parts[0].text}".strip())
    is_claim, is_fragile = any(p.is_claim for p in parts), any(p.is_fragile for p in parts)
    return Finding(text, is_claim, is_fragile, lead, tuple(parts))


def moves(estimate: Estimate, unit: str = "") -> str:
    """rises by 3 (1 to 5). An undecided number never stands without its verdict and interval."""
    if estimate.is_shown:
        verb, sign = ("rises", 1) if estimate.verdict == "better" else ("falls", -1)
        return f"{verb} by {with_interval(*estimate.times(sign)[:3], unit=unit)}"
    size, low, high = map(_signed, estimate[:3])
    reach = "no interval" if math.isnan(estimate.low) else f"{low} to {high}"
    kind = "change that matters" if estimate.verdict == "equivalent" else "clear change"
    return f"shows no {kind} ({size}{unit}; {reach})"


def direction(change: Change) -> int:
    """1 if the value is a higher number than the one it replaces, -1 if lower, and else 0."""
    if not (is_number(change.value) and is_number(change.reference)):
        return 0
    return 1 if change.value > change.reference else -1


def changing(grid: Grid, change: Change) -> str:
    """raising τ from 1 to 4"""
    key, value, reference, *_ = change
    if key == ARM:
        return f"using {value} in place of {reference}"
    verb = ("changing", "raising", "lowering")[direction(change)]
    ties = grid.tied.get(key, {}).get(value, {})
    tied = [setting_name(other, own) for other, own in ties.items() if own is not None]
    along = f" (with {listing(tied)})" if tied else ""
    return f"{verb} {the_key(key)} from {spell(reference)} to {spell(value)}{along}"


def place(names: list[str], every: Collection[Any], quantifier: str = "every") -> str:
    """With its leading space, or nothing in a study of one environment."""
    if len(every) == 1:
        return ""
    return f" on {quantifier} environment" if len(names) == len(every) else f" on {listing(names)}"


def by_place(phrases: dict[str, str], every: Collection[Any], is_denial: bool) -> list[str]:
    """Each environment's phrase, said once for all that share it."""
    names = {own: [name for name in phrases if phrases[name] == own] for own in phrases.values()}
    return [own + place(names[own], every, "any" if is_denial else "every") for own in names]


def contrasted(clauses: list[str], is_opposed: bool) -> str:
    """a, but b, and c. The commas are needed, since a clause may list environments itself."""
    first, *others = clauses
    return f"{first}, {'but' if is_opposed else 'and'} {', and '.join(others)}" if others else first


def _signed(value: float) -> str:
    return f"+{number(value)}" if value > 0 else number(value)
