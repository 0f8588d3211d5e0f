"""Run until decided: add seeds in declared rounds, only where a comparison is still open."""

from collections.abc import Iterator
from dataclasses import replace

from replay_study.messages.console import say
from replay_study.messages.wording import count
from replay_study.planning.plan import Plan


def rounds_of(plan: Plan) -> Iterator[Plan]:
    """Each must be stored before the next is asked for. A plan without rounds is its own."""
    if not (rounds := plan.command.rounds):
        yield plan
        return
    from replay_study.analysis.rounds import open_configs
    from replay_study.store.study import open_study

    entries, looked_at = plan.entries, set[str]()
    for number, seeds in enumerate(rounds, 1):
        cells = count(len(entries), "configuration")
        say(f"Round {number} of {len(rounds)}: {seeds} seeds of {cells}")
        yield replace(plan, entries=[entry._replace(seeds=range(seeds)) for entry in entries])
        # Not the study's other runs, so that a command that is repeated decides as it did before.
        looked_at.update(f"{entry.cell.id}-{seed}" for entry in entries for seed in range(seeds))
        study = open_study(plan.path).select({"age": 0})
        runs = study.runs.set_index("run_id")
        is_asked = (runs["planned_id"] + "-" + runs["seed"].astype(str)).isin(looked_at)
        undecided = open_configs(study.select({"run_id": runs.index[is_asked]}))
        still_open = set(runs["planned_id"][runs["config_id"].isin(undecided)])
        if not (entries := [entry for entry in entries if entry.cell.id in still_open]):
            say(f"No comparison is open after {seeds} seeds.")
            return
    say(f"The rounds are spent, with {count(len(entries), 'configuration')} in open comparisons.")
