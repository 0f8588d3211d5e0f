"""The best configuration, without the winner's curse."""

import numpy as np
import pandas as pd

from replay_study.analysis.content import Finding, ReportSection, Table
from replay_study.analysis.design import Design
from replay_study.analysis.names import key_name
from replay_study.messages.wording import count, listing, with_interval
from replay_study.statistics.intervals import is_fragile, mean_interval
from replay_study.statistics.selection import (
    FEWEST_SEEDS,
    chance_of_best,
    held_out_best,
    lead_over_rivals,
    split_seeds,
)


def contenders(design: Design) -> pd.DataFrame:
    """The configurations with any chance of being best, likeliest first, indexed as in `summarise`.

    `chosen` marks the one that half the seeds pick, and `held_out` is the mean on the other half.
    `edge` names the keys in which a configuration has the grid's lowest or highest value.
    """
    rows, scores = design.block(design.grid.rows)
    chance, chosen = chance_of_best(scores), np.arange(len(rows)) == held_out_best(scores)[0]
    kept = (chance > 0) | chosen
    scoring = split_seeds(scores[kept])[1]
    held_out = mean_interval(scoring, design.confidence)
    edges = _edges(design)
    table = design.grid.settings(rows[kept]).assign(
        chance_of_best=chance[kept],
        chosen=chosen[kept],
        held_out=held_out.estimate,
        low=held_out.low,
        high=held_out.high,
        fragile=is_fragile(scoring),
        edge=[
            listing(
                [
                    key_name(key)
                    for key, ends in edges.items()
                    if design.grid.configs[row][key] in ends
                ]
            )
            for row in rows[kept]
        ],
    )
    return table.set_axis(rows[kept]).sort_values("chance_of_best", ascending=False, kind="stable")


def best_section(design: Design) -> ReportSection | None:
    if len(design.grid.rows) < 2:
        return None
    section, block = ReportSection("The best configuration"), design.block(design.grid.rows)
    if block.seeds < FEWEST_SEEDS or len(block.rows) < 2:
        section.notes.append(f"Choosing and scoring apart needs {FEWEST_SEEDS} shared seeds.")
        return section
    if left_out := len(design.grid.rows) - len(block.rows):
        section.notes.append(
            f"The search for the best leaves out {count(left_out, 'configuration')} "
            "with missing seeds."
        )
    table = contenders(design)
    row, pick = next(table[table["chosen"]].iterrows())
    choice = (
        f"On half the seeds, {design.grid.label(row)} does best. It scores "
        f"{with_interval(pick['held_out'], pick['low'], pick['high'])} on the other "
        f"{block.seeds // 2}. Its chance of being best is {pick['chance_of_best']:.0%}."
    )
    if pick["edge"]:
        choice += f" It is on the grid's edge in {pick['edge']}, so a better value may lie beyond."
    section.findings.append(Finding(choice, is_fragile=bool(pick["fragile"])))
    leader = int(block.scores.mean(axis=1).argmax())
    lead = lead_over_rivals(block.scores, leader, design.confidence)
    closest = int(lead.low.argmin())
    name, gap = (
        design.grid.label(block.rows[leader]),
        with_interval(*(part[closest] for part in lead)),
    )
    if lead.low[closest] > 0:
        leads = block.scores[leader] - np.delete(block.scores, leader, axis=0)
        text = f"{name} beats every rival, the closest by {gap}."
        section.findings.append(Finding(text, True, bool(is_fragile(leads).any())))
    else:
        section.findings.append(
            Finding(
                f"No configuration is shown to be the best. Over all seeds {name} leads, "
                f"but its lead over one rival is {gap}."
            )
        )
    caption = (
        f"The chance of being best is the share of resamples of the {block.seeds} shared seeds in "
        "which a configuration leads. The held-out mean, with its 95% t interval, is free of "
        "luck in the choosing for the chosen row only."
    )
    section.tables.append(Table("best", caption, table))
    return section


def _edges(design: Design) -> dict[str, tuple[float, float]]:
    """The lowest and highest value of each numeric key."""
    edges = {}
    for key in design.grid.factors:
        numbers = [
            value
            for value in design.grid.levels(key, design.grid.rows)
            if type(value) in (int, float)
        ]
        if len(numbers) > 1:
            edges[key] = numbers[0], numbers[-1]
    return edges
