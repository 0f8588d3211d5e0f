"""One change, told: whether it holds everywhere, and then each environment's own answer."""

from collections.abc import Iterator
from typing import Any

from replay_study.analysis.content import Finding
from replay_study.analysis.model.findings import Dependence, Effect, Findings
from replay_study.analysis.model.ledger import Estimate
from replay_study.analysis.model.scores import ScoredGrid
from replay_study.analysis.model.suite import Suite
from replay_study.analysis.names import ARM, setting_name, the_key
from replay_study.analysis.prose.phrases import (
    by_place,
    changing,
    contrasted,
    heading,
    made_of,
    moves,
    place,
    resting_on,
)
from replay_study.config.keys import spell
from replay_study.messages.wording import capitalised, count, listing, with_interval

Story = dict[ScoredGrid, Effect]
"""One change, on each environment where it was measured, and then on their suite."""
Clause = tuple[str, list[Estimate]]

_VERBS = {
    "better": "helps",
    "worse": "hurts",
    "equivalent": "makes no difference that matters",
    "undecided": "has no clear effect",
}


def stories(findings: Findings, key: str) -> list[Story]:
    found: dict[tuple[Any, Any], Story] = {}
    for scored in [*findings.current, *filter(None, [findings.suite])]:
        for effect in (own for own in findings.effects(scored) if own.change.key == key):
            found.setdefault((effect.change.value, effect.change.reference), {})[scored] = effect
    return [story for story in found.values() if environments_of(story)]


def environments_of(story: Story) -> Story:
    return {scored: effect for scored, effect in story.items() if not isinstance(scored, Suite)}


def tell(findings: Findings, story: Story) -> Finding:
    scopes = {_scope(scored, effect) for scored, effect in story.items()}
    is_alone = len(findings.current) == 1
    shared = scopes.pop() if len(scopes) == 1 and not is_alone else ""
    parts = [tell_part(scored, effect, has_scope=not shared) for scored, effect in story.items()]
    text = f"{capitalised(shared)}:" if shared else ""
    return made_of(" ".join(headline(findings, story)), text, parts, is_alone)


def tell_part(scored: ScoredGrid, effect: Effect, has_scope: bool = True) -> Finding:
    unit = " points" if isinstance(scored, Suite) else ""
    scope = _scope(scored, effect) if has_scope else ""
    whole = ", ".join(filter(None, [scope, f"the score {moves(effect.whole, unit)}"]))
    clauses = [(whole, [effect.whole]), *_qualifications(scored, effect, unit)]
    text = " ".join(f"{capitalised(words)}." for words, _ in clauses)
    told = [estimate for _, own in clauses for estimate in own]
    finding = resting_on(text, told, heading(scored))
    return finding._replace(is_claim=finding.is_claim or bool(effect.dependences))


def headline(findings: Findings, story: Story) -> list[str]:
    """The verdicts, without their numbers. The first sentence says whether it holds everywhere."""
    own, every = environments_of(story), findings.current
    first, effect = next(iter(own.items()))
    subject, wholes = changing(first.grid, effect.change), {s: e.whole for s, e in own.items()}
    limit = _limit(own, every) or _limit(story, [findings.suite])
    if all(whole.verdict == "undecided" for whole in wholes.values()) and not limit:
        where = place([scored.name for scored in own], every, "any one")
        sentences = [f"these runs cannot tell whether {subject} helps or hurts{where}"]
    else:
        is_average = limit or any(e.tuned or _hides_cases(s, e) for s, e in own.items())
        sentences = [f"{'on average, ' if is_average else ''}{subject} {_verdicts(wholes, every)}"]
    together = story[findings.suite].whole if findings.suite in story else None
    if together and together.is_shown and not any(whole.is_shown for whole in wholes.values()):
        sentences.append(f"over the environments together, it {_VERBS[together.verdict]}")
    sentences.append(limit)
    if tuned := {scored: e.tuned.estimate for scored, e in own.items() if e.tuned}:
        sentences.append(f"with each τ at its best learning rate, it {_verdicts(tuned, every)}")
    return [f"{capitalised(sentence)}." for sentence in sentences if sentence]


def _verdicts(estimates: dict[ScoredGrid, Estimate], every: list[Any]) -> str:
    """helps on A, but hurts on B, and has no clear effect on C"""
    ranked = sorted(estimates.items(), key=lambda own: list(_VERBS).index(own[1].verdict))
    phrases = {
        scored.name: _VERBS[own.verdict]
        + (" slightly" if own.is_shown and own.reach < scored.margin else "")
        for scored, own in ranked
    }
    first, last = ranked[0][1], ranked[-1][1]
    clauses = by_place(phrases, every, is_denial=not first.is_shown)
    return contrasted(clauses, is_opposed=first.is_shown and first.verdict != last.verdict)


def _limit(story: Story, every: list[Any]) -> str:
    """The strongest reason why the averages do not speak for every setting."""
    for wording, is_reversal in {
        "it helps or hurts, depending": True,
        "the effect depends": False,
    }.items():
        causes = {
            scored.name: keys
            for scored, effect in story.items()
            if (keys := [one.on for one in effect.dependences if one.is_reversal == is_reversal])
        }
        if causes:
            keys = list(dict.fromkeys(key for own in causes.values() for key in own))
            where = place(list(causes), every) if 0 < len(causes) < len(every) else ""
            return f"{where} {wording} on {listing([the_key(key) for key in keys])}".strip()
    cases = {scored: own[1] for scored, e in story.items() if (own := _exception(scored, e))}
    return f"in some settings it {_verdicts(cases, every)}" if cases else ""


def _hides_cases(scored: ScoredGrid, effect: Effect) -> bool:
    may_matter = any(case.reach > scored.margin for case in effect.every_case)
    return effect.whole.verdict == "equivalent" and may_matter


def _exception(scored: ScoredGrid, effect: Effect) -> tuple[str, Estimate] | None:
    """A case that was shown and may matter, which the average would hide."""
    shown = [
        (setting_name(on, value), case)
        for on, cases in effect.cases.items()
        for value, case in cases.items()
        if case.is_shown and case.verdict != effect.whole.verdict and case.reach > scored.margin
    ]
    return max(shown, key=lambda own: abs(own[1].difference), default=None)


def _qualifications(scored: ScoredGrid, effect: Effect, unit: str) -> Iterator[Clause]:
    if effect.dependences:
        yield _dependence(effect, effect.dependences[0], unit)
    elif exception := _exception(scored, effect):
        setting, case = exception
        yield f"but with {setting} it {moves(case, unit)}", [case]
    if effect.tuned:
        rate, reference_rate, estimate = effect.tuned
        ends = {effect.change.reference: reference_rate, effect.change.value: rate}
        rates = listing([f"{spell(own)} at τ = {spell(tau)}" for tau, own in ends.items()])
        rates = f"{spell(rate)} for both" if rate == reference_rate else rates
        yield f"at the best learning rate ({rates}) it {moves(estimate, unit)}", [estimate]


def _dependence(effect: Effect, dependence: Dependence, unit: str) -> Clause:
    on, higher, lower, _, gap = dependence
    cases = {setting_name(on, value): effect.cases[on][value] for value in (higher, lower)}
    if gap and not any(case.is_shown for case in cases.values()):
        size, (high, low) = with_interval(*gap[:3], unit=unit), cases
        more = f"the change is {size} more favourable with {high} than with {low}"
        return f"{more}, though clear in neither", [gap]
    ranked = sorted(cases.items(), key=lambda own: not own[1].is_shown)
    first, second = (f"with {setting} it {moves(case, unit)}" for setting, case in ranked)
    joint = "and" if ranked[0][1].verdict == ranked[1][1].verdict else "but"
    return f"{first}, {joint} {second}", list(cases.values())


def _scope(scored: ScoredGrid, effect: Effect) -> str:
    """What was averaged over and what was held fixed, since an effect holds only there."""
    change, base, clauses = effect.change, scored.grid.configs[scored.grid.baseline], []
    if averaged := ["the arms" if key == ARM else the_key(key) for key in change.averaged]:
        clauses.append(f"averaged over {listing(averaged)}")
    fixed = {key: value for key, value in change.fixed.items() if value is not None}
    held = [
        setting_name(k, value) for k, value in fixed.items() if len(fixed) < 3 or value != base[k]
    ]
    if len(held) < len(fixed):
        held.append("the other keys at the baseline")
    if held:
        clauses.append(f"with {listing(held)}")
    if change.left_out:
        clauses.append(f"without {count(change.left_out, 'setting')} with missing runs")
    if effect.whole.n < scored.counts.max():
        clauses.append(f"on {count(effect.whole.n, 'shared seed')}")
    return ", ".join(clauses)
