"""The first screen, in plain sentences: what was varied, and what each change did."""

import math
from collections import defaultdict
from typing import Any

from replay_study.analysis.content import ENVIRONMENT, Finding
from replay_study.analysis.design import Design
from replay_study.analysis.effects import Case, Dependence, Effect, find_effects
from replay_study.analysis.names import ARM, setting_name, the_key
from replay_study.analysis.scores import MEASURES, ScoredGrid
from replay_study.analysis.suite import TOP, Suite
from replay_study.config.keys import sort_key, spell
from replay_study.messages.wording import count, listing, number, with_interval
from replay_study.statistics.intervals import is_fragile

MOST_NAMED = 6
MOST_ENVIRONMENTS = 3


def introduction(designs: list[Design], suite: Suite | None) -> str:
    levels: dict[str, set[Any]] = defaultdict(set)
    for grid in (design.grid for design in designs):
        for key in (tied for factor in grid.factors for tied in grid.tied_to(factor)):
            levels[key].update(grid.levels(key, grid.rows))
    varied = [f"{the_key(key)} ({_some(sorted(own, key=sort_key))})" for key, own in levels.items()]
    counts = [design.counts[design.grid.rows] for design in designs]
    fewest, most = min(own.min() for own in counts), max(own.max() for own in counts)
    seeds = f"{fewest} to " * int(fewest < most) + count(int(most), "seed")
    sentences = [
        f"This study {f'varies {listing(varied)}' if varied else 'runs one configuration'} on "
        f"{_some([design.name for design in designs], 'environment')}, with {seeds} each.",
        "τ is the number of updates from replayed experience that the agent makes per step.",
        f"A run's score is {MEASURES[designs[0].options.score].meaning}, and higher is better.",
    ]
    if ARM in levels:
        sentences.insert(1, "An arm is one of the methods that it compares.")
    if suite:
        sentences.append(f"Across environments, scores are put on a scale of 0 to {TOP} points.")
    return " ".join([*sentences, "Brackets hold 95% intervals."])


def answers(designs: list[Design], suite: Suite | None) -> list[Finding]:
    """Across the environments where a key can be measured on all of them, and else on each."""
    across = find_effects(suite) if suite else []
    told = list(dict.fromkeys(effect.contrast.key for effect in across))
    findings = _effects(suite, across, told, "") if suite else []
    for design in designs:
        if own := [key for key in design.grid.factors if key not in told]:
            place = f" on {design.name}" * (len(designs) > 1)
            findings += _effects(design, find_effects(design), own, place)
    return [*findings, _baseline(designs)]


def _baseline(designs: list[Design]) -> Finding:
    shown = designs[:MOST_NAMED]
    labels = [design.grid.label(design.grid.baseline) for design in shown]
    runs = [design.scores[design.grid.baseline] for design in shown]
    is_shared = len(set(labels)) == 1
    scores = [
        f"{with_interval(*map(float, design.interval(own)))} on {design.name}"
        + f" at {label}" * bool(label and not is_shared)
        for design, own, label in zip(shown, runs, labels, strict=True)
    ]
    subject = f"The baseline ({labels[0]})" if is_shared and labels[0] else "The baseline"
    return Finding(f"{subject} scores {listing(scores)}.", False, any(map(is_fragile, runs)))


def _effects(
    scored: ScoredGrid, effects: list[Effect], keys: list[str], place: str
) -> list[Finding]:
    findings = []
    for key in keys:
        own = [effect for effect in effects if effect.contrast.key == key]
        is_named = len(own) <= MOST_NAMED and not any(map(_direction, own))
        clear = own if is_named else _clearest(scored, own)
        if not own:
            lead = f"The effect of {the_key(key)}{place} cannot be measured."
            text = "No two configurations differ in it alone and share a seed."
            findings.append(Finding(text, lead=lead))
        elif not clear:
            findings.append(_nothing_shown(scored, own, place))
        findings += [_finding(scored, effect, place) for effect in clear]
    return findings


def _direction(effect: Effect) -> int:
    """1 if the value is a higher number than the one it replaces, -1 if lower, and else 0."""
    value, reference = effect.contrast.value, effect.contrast.reference
    is_numeric = type(value) in (int, float) and type(reference) in (int, float)
    return (1 if value > reference else -1) if is_numeric else 0


def _is_shown(case: Case) -> bool:
    return case.verdict in ("better", "worse")


def _clearest(scored: ScoredGrid, effects: list[Effect]) -> list[Effect]:
    """On each side of the baseline's value, the largest that was shown, and any opposite one."""

    def size(effect: Effect) -> float:
        cases = [case for one in effect.dependences for case in (one.highest, one.lowest)]
        return max(abs(float(case.interval.estimate)) for case in [effect.whole, *cases])

    chosen = []
    for side in (-1, 0, 1):
        own = [e for e in effects if _direction(e) == side and _is_claim(scored, e)]
        ranked = sorted(own, key=size, reverse=True)
        opposite = (e for e in ranked[1:] if _is_shown(e.whole))
        chosen += ranked[:1]
        chosen += [e for e in opposite if e.whole.verdict != ranked[0].whole.verdict][:1]
    return chosen


def _nothing_shown(scored: ScoredGrid, effects: list[Effect], place: str) -> Finding:
    """The value whose interval reaches furthest speaks for them all."""
    loosest = max(
        effects,
        key=lambda e: (e.whole.verdict != "equivalent", max(map(abs, e.whole.interval[1:]))),
    )
    finding = _finding(scored, loosest, place)
    if len(effects) == 1:
        return finding
    key = the_key(loosest.contrast.key)
    if loosest.whole.verdict == "equivalent":
        lead = (
            f"Changing {key}{place} makes no difference that matters{_on_average(scored, effects)}."
        )
    else:
        lead = f"These runs cannot tell whether {key} matters{place}."
    text = f"The most room for an effect is in {_change(scored, loosest)}."
    fragile = any(effect.whole.is_fragile for effect in effects)
    return Finding(f"{text} {finding.text}", False, fragile, lead)


def _finding(scored: ScoredGrid, effect: Effect, place: str) -> Finding:
    whole, dependences = effect.whole, effect.dependences
    margin = f"±{number(scored.margin)}"
    sentences = [f"{_scope(scored, effect)}the score {_moves(whole, _points(scored))}"]
    if not dependences and whole.verdict == "equivalent":
        sentences[0] += f", and any within {margin} counts as none"
    on_keys = [one for one in dependences if one.on != ENVIRONMENT][:1]
    told = [*on_keys, *(one for one in dependences if one.on == ENVIRONMENT)]
    sentences += [_dependence(scored, effect, one) for one in told]
    fragile = whole.is_fragile or any(one.is_fragile for one in told)
    if exception := _exception(scored, effect):
        on, case = exception
        sentences.append(f"but {_where(on, case)} it {_moves(case)}")
        fragile |= case.is_fragile
    text = " ".join(f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences)
    return Finding(text, _is_claim(scored, effect), fragile, _lead(scored, effect, place))


def _is_claim(scored: ScoredGrid, effect: Effect) -> bool:
    return bool(_is_shown(effect.whole) or effect.dependences or _exception(scored, effect))


def _exception(scored: ScoredGrid, effect: Effect) -> tuple[str, Case] | None:
    """A case that was shown and may matter, which an average that shows nothing would hide."""
    if _is_shown(effect.whole) or effect.dependences:
        return None
    shown = [
        (on, case)
        for on, cases in effect.cases.items()
        for case in cases
        if _is_shown(case) and max(map(abs, case.interval)) > scored.margin
    ]
    return max(shown, key=lambda own: abs(own[1].interval.estimate), default=None)


def _where(on: str, case: Case) -> str:
    return f"on {case.value}" if on == ENVIRONMENT else f"with {setting_name(on, case.value)}"


def _lead(scored: ScoredGrid, effect: Effect, place: str) -> str:
    whole, change = effect.whole, _change(scored, effect)
    subject = change[0].upper() + change[1:] + place
    causes = listing([the_key(one.on) for one in effect.dependences])
    verb = "helps" if whole.verdict == "better" else "hurts"
    if reversals := [the_key(one.on) for one in effect.dependences if one.is_reversal]:
        return f"{subject} helps or hurts, depending on {listing(reversals)}."
    if causes and _is_shown(whole) and _is_uniform(effect):
        return f"{subject} {verb}, by an amount that depends on {causes}."
    if causes and _is_shown(whole):
        scope = " on average" if effect.contrast.averaged or isinstance(scored, Suite) else ""
        return f"{subject} {verb}{scope}, but that depends on {causes}."
    if causes:
        return f"The effect of {change}{place} depends on {causes}."
    if _is_shown(whole):
        is_slight = max(map(abs, whole.interval)) < scored.margin
        return f"{subject} {verb}{' slightly' * is_slight}."
    if exception := _exception(scored, effect):
        verb = "helps" if exception[1].verdict == "better" else "hurts"
        return f"{subject} {verb} {_where(*exception)}, but not clearly on average."
    if whole.verdict == "equivalent":
        return f"{subject} makes no difference that matters{_on_average(scored, [effect])}."
    return f"These runs cannot tell whether {change} helps or hurts{place}."


def _is_uniform(effect: Effect) -> bool:
    cases = (case for one in effect.dependences for case in effect.cases[one.on])
    return all(case.verdict == effect.whole.verdict for case in cases)


def _on_average(scored: ScoredGrid, effects: list[Effect]) -> str:
    """Unless every case is within the margin too."""
    cases = (case for effect in effects for own in effect.cases.values() for case in own)
    return " on average" * any(max(map(abs, case.interval)) > scored.margin for case in cases)


def _change(scored: ScoredGrid, effect: Effect) -> str:
    key, value, reference, *_ = effect.contrast
    if key == ARM:
        return f"using {value} in place of {reference}"
    verb = ("changing", "raising", "lowering")[_direction(effect)]
    ties = scored.grid.tied.get(key, {}).get(value, {})
    tied = [setting_name(other, own) for other, own in ties.items() if own is not None]
    along = f" (with {listing(tied)})" if tied else ""
    return f"{verb} {the_key(key)} from {spell(reference)} to {spell(value)}{along}"


def _scope(scored: ScoredGrid, effect: Effect) -> str:
    """What was averaged over and what was held fixed, since an effect holds only there."""
    contrast, base = effect.contrast, scored.grid.configs[scored.grid.baseline]
    averaged = [the_key(key) + "s" * (key == ARM) for key in contrast.averaged]
    averaged += ["the environments"] * isinstance(scored, Suite)
    fixed = {key: value for key, value in contrast.fixed.items() if value is not None}
    own = {key: value for key, value in fixed.items() if len(fixed) < 3 or value != base[key]}
    held = [setting_name(key, value) for key, value in own.items()]
    held += ["the other keys at the baseline"] * (len(own) < len(fixed))
    clauses = [f"averaged over {listing(averaged)}"] * bool(averaged)
    clauses += [f"with {listing(held)}"] * bool(held)
    if effect.whole.seeds < scored.counts.max():
        clauses.append(f"on {count(effect.whole.seeds, 'shared seed')}")
    return "".join(f"{clause}, " for clause in clauses)


def _dependence(scored: ScoredGrid, effect: Effect, dependence: Dependence) -> str:
    on, highest, lowest, gap, _ = dependence
    designs = scored.designs if isinstance(scored, Suite) else []
    units = {design.name: design.scale.span / TOP for design in designs}
    if not (_is_shown(highest) or _is_shown(lowest)):
        high, low = _where(on, highest), _where(on, lowest)
        size = with_interval(*gap) + _points(scored)
        return f"the change is {size} more favourable {high} than {low}, though clear in neither"
    if on == ENVIRONMENT:
        cases = effect.cases[on] if len(units) <= MOST_ENVIRONMENTS else [highest, lowest]
        changes = [f"{_moves(case, scale=units[case.value])} on {case.value}" for case in cases]
        return f"by environment, the return {listing(changes)}"
    cases = sorted((highest, lowest), key=lambda case: not _is_shown(case))
    first, second = (f"{_where(on, case)} it {_moves(case)}" for case in cases)
    sentence = f"{first}, {'and' if highest.verdict == lowest.verdict else 'but'} {second}"
    if dependence.is_reversal and 0 < len(units) <= MOST_ENVIRONMENTS:
        returns = [
            f"{listing([_signed(case.by_environment[e] * unit) for case in cases])} on {name}"
            for e, (name, unit) in enumerate(units.items())
        ]
        sentence += f". In returns, those two changes are {', and '.join(returns)}"
    return sentence


def _moves(case: Case, unit: str = "", scale: float = 1.0) -> str:
    scale *= -1 if case.verdict == "worse" else 1
    estimate, *bounds = (value * scale for value in case.interval)
    low, high = sorted(bounds)
    if _is_shown(case):
        verb = "rises" if case.verdict == "better" else "falls"
        return f"{verb} by {number(estimate)}{unit} ({number(low)} to {number(high)})"
    reach = "no interval" if math.isnan(low) else f"{_signed(low)} to {_signed(high)}"
    return f"shows no clear change ({_signed(estimate)}{unit}; {reach})"


def _points(scored: ScoredGrid) -> str:
    return " points" * isinstance(scored, Suite)


def _signed(value: float) -> str:
    return "+" * int(value > 0) + number(value)


def _some(values: list[Any], noun: str = "value") -> str:
    names = [spell(value) for value in values]
    if len(names) > MOST_NAMED:
        return f"{count(len(names), noun)} from {names[0]} to {names[-1]}"
    separator = "; " if any(", " in name for name in names) else ", "
    return " and ".join(filter(None, [separator.join(names[:-1]), names[-1]]))
