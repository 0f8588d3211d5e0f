"""Each configuration against the baseline."""

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, Finding, ReportSection, Table
from replay_study.analysis.model.scores import ScoredGrid
from replay_study.analysis.sections.effects import RESULT, describe_bars, describe_verdicts
from replay_study.messages.wording import capitalised, count, listing, number, with_interval
from replay_study.statistics.comparisons import probability_of_improvement

MOST_BARS = 24


def compare(design: ScoredGrid) -> pd.DataFrame:
    """A row per other configuration, indexed as in `summarise`.

    `low` and `high` bound the paired difference, and hold together with all the report's others at
    95%. `p_improve` is the chance of beating the baseline on a new seed.
    """
    matches = design.findings.comparisons(design)
    rows, estimates = [own.row for own in matches], [own.estimate for own in matches]
    results = pd.DataFrame([own[: len(RESULT)] for own in estimates], columns=list(RESULT))
    differences = design.scores[rows] - design.scores[design.grid.baseline]
    chance = probability_of_improvement(differences, np.array([e.confidence for e in estimates]))
    table = design.grid.settings(rows).join(results.astype(RESULT)).set_axis(rows)
    return table.assign(p_improve=chance.estimate, p_low=chance.low, p_high=chance.high)


def comparison_section(design: ScoredGrid) -> ReportSection | None:
    if len(design.grid.rows) < 2:
        return None
    table = compare(design)
    remarks = [
        f"The change in {design.measure} from {design.grid.label(design.grid.baseline)}.",
        "The chance of winning on a new seed is p improve.",
        *describe_verdicts(design),
    ]
    ranked = table.sort_values("difference", ascending=False)
    shown = ranked if len(table) > MOST_BARS else table
    section = ReportSection("Against the baseline", tables=[Table("comparisons", remarks, shown)])
    if (bounded := shown.dropna(subset="low")).empty:
        section.notes.append("No configuration shares two seeds with the baseline.")
    else:
        section.findings, section.charts = _findings(design, table), [_chart(design, bounded)]
    return section


def _findings(design: ScoredGrid, table: pd.DataFrame) -> list[Finding]:
    findings = []
    for verdict, bound in {"better": "low", "worse": "high"}.items():
        group = table[table["verdict"] == verdict]
        if group.empty:
            continue
        row = group[bound].abs().idxmax()
        size, *bounds = group.loc[row, ["difference", "low", "high"]].abs()
        verb, joint = ("does", "It is") if len(group) == 1 else ("do", "The clearest is")
        text = (
            f"{len(group):,} of {count(len(table), 'other configuration')} {verb} {verdict} than "
            f"the baseline. {joint} {design.grid.label(row)}, by "
            f"{with_interval(size, *sorted(bounds))}."
        )
        findings.append(Finding(text, True, bool(group.at[row, "fragile"])))
    rest, equivalent = [], table[table["verdict"] == "equivalent"]
    if len(equivalent):
        rest.append(f"{len(equivalent):,} equivalent to it (within ±{number(design.margin)})")
    if undecided := int((table["verdict"] == "undecided").sum()):
        rest.append(f"{undecided:,} undecided")
    if rest:
        text = f"Comparison with the baseline leaves {listing(rest)}."
        findings.append(Finding(text, False, bool(equivalent["fragile"].any())))
    return findings


def _chart(design: ScoredGrid, table: pd.DataFrame) -> Chart:
    grid, half = design.grid, MOST_BARS // 2
    remarks = [*describe_bars(table), f"The baseline is {grid.label(grid.baseline)}."]
    if len(table) > MOST_BARS:
        remarks.append(f"These are the {half} highest and lowest of {len(table):,}.")
        table = pd.concat([table.head(half), table.tail(half)])
    shown = table[list(RESULT)].assign(configuration=[grid.label(row) for row in table.index])
    title = f"{capitalised(design.measure)} against the baseline"
    return Chart(
        "comparisons", "bars", title, remarks, shown, "configuration", "difference", is_extra=True
    )
