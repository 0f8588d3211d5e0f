"""The best configuration, without the winner's curse."""

import numpy as np
import pandas as pd

from replay_study.analysis.content import Finding, ReportSection, Table
from replay_study.analysis.model.design import Design
from replay_study.analysis.model.scores import Paired
from replay_study.analysis.names import is_number, key_name
from replay_study.analysis.prose.phrases import resting_on
from replay_study.messages.wording import count, listing, with_interval
from replay_study.statistics.intervals import FEW_RUNS, is_fragile
from replay_study.statistics.selection import (
    SEEDS_TO_SPLIT,
    chance_of_best,
    held_out_best,
    split_seeds,
)


def contenders(design: Design) -> pd.DataFrame:
    """The configurations with any chance of being best, likeliest first, indexed as in `summarise`.

    `chosen` marks the one that half the seeds pick, and `held_out` is the mean on the other half.
    `chance_of_best` is the share of resamples of the seeds in which a configuration leads.
    `edge` names the keys in which a configuration has the grid's lowest or highest value.
    """
    rows, scores, _ = design.block(design.grid.rows)
    chance, chosen = chance_of_best(scores), np.arange(len(rows)) == held_out_best(scores)[0]
    kept = (chance > 0) | chosen
    scoring = split_seeds(scores[kept])[1]
    held_out = design.interval(scoring)
    table = design.grid.settings(rows[kept]).assign(
        held_out=held_out.estimate,
        low=held_out.low,
        high=held_out.high,
        fragile=is_fragile(scoring),
        chosen=chosen[kept],
        chance_of_best=chance[kept],
        edge=_edges(design, rows[kept].tolist()),
    )
    return table.set_axis(rows[kept]).sort_values("chance_of_best", ascending=False, kind="stable")


def best_section(design: Design) -> ReportSection | None:
    if len(design.grid.rows) < 2:
        return None
    section, block = ReportSection("The best configuration"), design.block(design.grid.rows)
    if block.seeds < SEEDS_TO_SPLIT or len(block.rows) < 2:
        section.notes.append(f"Choosing and scoring apart needs {SEEDS_TO_SPLIT} shared seeds.")
        return section
    if left_out := len(design.grid.rows) - len(block.rows):
        section.notes.append(
            f"The search for the best leaves out {count(left_out, 'configuration')} "
            "with missing seeds."
        )
    table = contenders(design)
    row, pick = next(table[table["chosen"]].iterrows())
    choice = (
        f"Half the seeds choose {design.grid.label(row)}. On the other {block.seeds // 2}, which "
        f"had no say, it scores {with_interval(pick['held_out'], pick['low'], pick['high'])}."
    )
    if pick["edge"]:
        choice += f" It is on the grid's edge in {pick['edge']}, so a better value may lie beyond."
    section.findings = [_leader(design, block), Finding(choice, is_fragile=bool(pick["fragile"]))]
    remarks = ["The held-out mean is free of luck in the choosing for the chosen row only."]
    if block.seeds >= FEW_RUNS:
        remarks.append(
            "Resamples led is the share of resamples of the seeds in which a configuration has the "
            "highest mean. It orders the contenders, and is no verdict."
        )
        table = table.rename(columns={"chance_of_best": "resamples_led"})
    else:  # A few seeds are much alike in every resample, which would overstate it.
        table = table.drop(columns="chance_of_best")
    section.tables.append(Table("best", remarks, table))
    return section


def _leader(design: Design, block: Paired) -> Finding:
    leader = int(block.rows[block.scores.mean(axis=1).argmax()])
    pairs = [(leader, row) for row in block.rows.tolist() if row != leader]
    matches = design.findings.matches(design, pairs)
    is_best = all(own.estimate.verdict == "better" for own in matches)
    open_matches = (own for own in matches if is_best or own.estimate.verdict != "better")
    _, rival, lead = min(open_matches, key=lambda own: own.estimate.difference)
    name, closest, gap = (
        design.grid.label(leader),
        design.grid.label(rival),
        with_interval(*lead[:3]),
    )
    if is_best:
        return resting_on(f"{name} beats every rival. The closest is {closest}, by {gap}.", [lead])
    return Finding(
        f"No configuration is shown to be the best. The highest mean is that of {name}, but its "
        f"lead over {closest} is not clear: {gap}."
    )


def _edges(design: Design, rows: list[int]) -> list[str]:
    """For each row, the numeric keys in which it has the grid's lowest or highest value."""
    grid = design.grid
    levels = {key: list(filter(is_number, grid.levels(key, grid.rows))) for key in grid.factors}
    ends = {key: (own[0], own[-1]) for key, own in levels.items() if len(own) > 1}
    configs = (grid.configs[row] for row in rows)
    return [listing([key_name(key) for key in ends if own[key] in ends[key]]) for own in configs]
