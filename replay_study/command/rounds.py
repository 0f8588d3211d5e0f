"""Run until decided: add seeds in declared rounds, only where a comparison is still open."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from replay_study.config.keys import Tree, flatten
from replay_study.messages.console import say
from replay_study.messages.errors import UsageError
from replay_study.messages.wording import count
from replay_study.planning.plan import Plan
from replay_study.store.labels import defines_task

if TYPE_CHECKING:
    from replay_study.store.study import Study


def rounds_of(plan: Plan) -> Iterator[Plan]:
    """Each must be stored before the next is asked for. A plan without rounds is its own."""
    if not (rounds := plan.command.rounds):
        return iter([plan])
    _refuse_incomparable(plan)
    return _rounds(plan, rounds)


def _refuse_incomparable(plan: Plan) -> None:
    def task(config: Tree) -> frozenset[tuple[str, Any]]:
        return frozenset(
            own for own in config.items() if defines_task(own[0]) and own[1] is not None
        )

    planned = {e.cell.id: flatten(e.cell.config.model_dump(mode="json")) for e in plan.entries}
    study = _stored(plan).select({"age": 0})
    others = study.runs.loc[~study.runs["planned_id"].isin(planned), "config_id"].unique()
    sizes = Counter(map(task, [*planned.values(), *(study.configs[cell] for cell in others)]))
    if all(sizes[task(config)] == 1 for config in planned.values()):
        raise UsageError(
            "rounds: each configuration is alone on its environment and budget, so it has nothing "
            "to be compared with; use seeds="
        )


def _rounds(plan: Plan, rounds: tuple[int, ...]) -> Iterator[Plan]:
    entries, looked_at = plan.entries, set[str]()
    for number, seeds in enumerate(rounds, 1):
        cells = count(len(entries), "configuration")
        say(f"Round {number} of {len(rounds)}: {seeds} seeds of {cells}")
        yield replace(plan, entries=[entry._replace(seeds=range(seeds)) for entry in entries])
        looked_at.update(f"{entry.cell.id}-{seed}" for entry in entries for seed in range(seeds))
        wanted, lacking = _undecided(plan, looked_at, seeds if number < len(rounds) else 0)
        for label, stored in lacking.items():
            say(
                f"A comparison with {label} stays open, since that has only "
                f"{count(stored, 'seed')}. Add it to this command to decide it."
            )
        if not (wanted or lacking):
            say(f"No comparison is open after {seeds} seeds.")
        if not (entries := [entry for entry in plan.entries if entry.cell.id in wanted]):
            return
    say(f"The rounds are spent, with {count(len(entries), 'configuration')} in open comparisons.")


def _undecided(plan: Plan, looked_at: set[str], too_few: int) -> tuple[set[str], dict[str, int]]:
    """The configurations in the report's open comparisons with the baseline.

    More seeds cannot help where one side is outside the plan and has `too_few`. Those sides come
    second, by their labels and with their seeds.
    """
    from replay_study.analysis import designs

    study, planned = _stored(plan), {entry.cell.id for entry in plan.entries}
    runs = study.runs
    is_planned = runs["planned_id"].isin(planned) & (runs["age"] == 0)
    is_asked = (runs["planned_id"] + "-" + runs["seed"].astype(str)).isin(looked_at)
    own = dict(runs.loc[is_planned, ["config_id", "planned_id"]].to_numpy().tolist())
    # Not the plan's later seeds, so that a command that is repeated decides as it did before.
    study = study.select({"run_id": runs["run_id"][is_asked | ~is_planned]})
    wanted, lacking = set[str](), {}
    for design in designs(study) if study.runs["performance"].notna().any() else ():
        for *rows, estimate in design.findings.comparisons(design):
            outside = [row for row in rows if design.ids[row] not in own]
            if estimate.verdict != "undecided" or outside == rows:
                continue
            if outside and (stored := int(design.counts[outside[0]])) <= too_few:
                lacking[design.grid.label(outside[0])] = stored
            else:
                wanted.update(own[design.ids[row]] for row in rows if row not in outside)
    return wanted, lacking


def _stored(plan: Plan) -> "Study":
    from replay_study.store.study import open_study

    return open_study(plan.path, may_be_absent=True)
