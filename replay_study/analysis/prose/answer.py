"""The first screen: what was varied, and which of its changes are told."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from replay_study.analysis.content import Finding
from replay_study.analysis.model.design import Design
from replay_study.analysis.model.findings import Findings
from replay_study.analysis.model.scores import MEASURES
from replay_study.analysis.model.suite import TOP
from replay_study.analysis.names import ARM, the_key
from replay_study.analysis.prose.effects import Story, environments_of, stories, tell
from replay_study.analysis.prose.phrases import changing, direction, place
from replay_study.analysis.prose.ranking import ranking
from replay_study.config.keys import sort_key, spell
from replay_study.messages.wording import count, listing, span, with_interval
from replay_study.statistics.intervals import is_fragile

MOST_NAMED, MOST_NUMBERS = 6, 3


def introduction(findings: Findings) -> str:
    designs, levels = findings.current, defaultdict[str, set[Any]](set)
    for grid in (design.grid for design in designs):
        for key in (tied for factor in grid.factors for tied in grid.tied_to(factor)):
            levels[key].update(grid.levels(key, grid.rows))
    varied = [f"{the_key(key)} ({_some(sorted(own, key=sort_key))})" for key, own in levels.items()]
    counts = [n for design in designs for n in design.counts[design.grid.rows].tolist()]
    sentences = [
        f"This study {f'varies {listing(varied)}' if varied else 'runs one configuration'} on "
        f"{_some([design.name for design in designs], 'environment')}, "
        f"with {span(min(counts), max(counts), 'seed')} each.",
        "τ is the number of updates from replayed experience that the agent makes per step.",
        f"A run's score is {MEASURES[designs[0].options.score].meaning}, and higher is better.",
    ]
    if tuned := dict.fromkeys(key for d in designs for own in d.contests for key in own.keys):
        names = listing(list(map(the_key, tuned)))
        sentences.insert(
            1, f"Each is compared after tuning {names}, on seeds that had no say in it."
        )
    if ARM in levels:
        sentences.insert(1, "An arm is one of the methods that it compares.")
    if findings.suite:
        sentences.append(f"Across environments, scores are put on a scale of 0 to {TOP} points.")
    return " ".join([*sentences, "Brackets hold 95% intervals."])


def answers(findings: Findings) -> list[Finding]:
    told = [one for key in swept_keys(findings) for one in _about(findings, key)]
    return [*told, _baseline(findings.current)]


def swept_keys(findings: Findings) -> list[str]:
    return list(dict.fromkeys(key for design in findings.current for key in design.grid.factors))


def worth_telling(every: list[Story]) -> list[Story]:
    """All, if they are few. Else the largest gain and loss on each side of the baseline's value."""
    changes = [next(iter(story.values())).change for story in every]
    if len(every) <= (MOST_NUMBERS if any(map(direction, changes)) else MOST_NAMED):
        return every
    sizes = defaultdict(list)
    for i, story in enumerate(every):
        for scored, effect in story.items():
            shown = [own for own in [effect.whole, *effect.every_case] if own.is_shown]
            for own in shown:
                size = own is effect.whole, abs(own.difference) / scored.margin, i
                sizes[direction(changes[i]), own.verdict].append(size)
    return [every[i] for i in sorted({max(own)[-1] for own in sizes.values()})]


def _about(findings: Findings, key: str) -> Iterator[Finding]:
    if not (every := stories(findings, key)):
        lead = f"The effect of {the_key(key)} cannot be measured."
        yield Finding("No two configurations differ in it alone and share a seed.", lead=lead)
        return
    if ranked := ranking(findings, key):
        yield ranked
    told = [tell(findings, story) for story in worth_telling(every)]
    is_named = told and (ranked or len(every) == 1)
    if not (is_named or any(finding.is_claim for finding in told)):
        yield _nothing_shown(findings, every)
        return
    if untold := len(every) - len(told):
        note = f"The section on effects has {count(untold, 'more value')} of {the_key(key)}."
        told.append(Finding(note))
    yield from told


def _nothing_shown(findings: Findings, every: list[Story]) -> Finding:
    """The value whose interval reaches furthest speaks for them all."""

    def room(story: Story) -> float:
        return max(effect.whole.reach / scored.margin for scored, effect in story.items())

    loosest = max(every, key=room)
    own = [pair for story in every for pair in environments_of(story).items()]
    scored, effect = next(iter(loosest.items()))
    key = the_key(effect.change.key)
    where = place(list(dict.fromkeys(grid.name for grid, _ in own)), findings.current, "any")
    if all(one.whole.verdict == "equivalent" for _, one in own):
        is_average = any(case.reach > grid.margin for grid, one in own for case in one.every_case)
        subject = "On average, changing" if is_average else "Changing"
        lead = f"{subject} {key} makes no difference that matters{where}."
    else:
        lead = f"These runs cannot tell whether {key} matters{where}."
    finding = tell(findings, loosest)
    text = f"The most room for an effect is in {changing(scored.grid, effect.change)}."
    return finding._replace(lead=lead, text=f"{text} {finding.text}".strip())


def _baseline(designs: list[Design]) -> Finding:
    shown = designs[:MOST_NAMED]
    labels = [design.grid.label(design.grid.baseline) for design in shown]
    runs = [design.scores[design.grid.baseline] for design in shown]
    is_shared = len(set(labels)) == 1
    scores = [
        f"{with_interval(*design.interval(own))} on {design.name}"
        + (f" at {label}" if label and not is_shared else "")
        for design, own, label in zip(shown, runs, labels, strict=True)
    ]
    subject = f"The baseline ({labels[0]})" if is_shared and labels[0] else "The baseline"
    return Finding(f"{subject} scores {listing(scores)}.", False, any(map(is_fragile, runs)))


def _some(values: list[Any], noun: str = "value") -> str:
    names = [spell(value) for value in values]
    if len(names) > MOST_NAMED:
        return f"{count(len(names), noun)} from {names[0]} to {names[-1]}"
    separator = "; " if any(", " in name for name in names) else ", "
    return " and ".join(filter(None, [separator.join(names[:-1]), names[-1]]))
