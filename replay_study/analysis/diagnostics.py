"""The optional logs that explain a curve, and greedy evaluation."""

from typing import Any

import pandas as pd

from replay_study.analysis.content import Chart, Section
from replay_study.analysis.design import Design, Slice
from replay_study.analysis.learning import readable, stack
from replay_study.statistics.intervals import moments

_DIAGNOSTICS = {
    "td_loss": "TD loss",
    "mean_q": "mean Q value",
    "dormant_share": "share of dormant units",
    "sample_age": "age of sampled transitions",
}


def diagnostics_section(design: Design) -> Section | None:
    part = readable(design, design.slices[0])
    study = design.study.select({"config_id": [design.ids[row] for row in part.rows]})
    diagnostics, evaluations = study.diagnostics, study.evaluations
    wanted = [(diagnostics, name, name, label) for name, label in _DIAGNOSTICS.items()]
    wanted.append((evaluations, "return", "evaluation", "greedy return"))
    config_ids = study.runs.set_index("run_id")["config_id"]
    charts = []
    for log, column, name, label in wanted:
        readings = log.dropna(subset=column)
        if not readings.empty:
            by_config = dict(list(readings.groupby(readings["run_id"].map(config_ids))))
            charts.append(_chart(design, part, by_config, column, name, label))
    return Section("Diagnostics", charts=charts) if charts else None


def _chart(
    design: Design, part: Slice, logs: dict[str, pd.DataFrame], column: str, name: str, label: str
) -> Chart:
    def band(row: int) -> dict[str, Any]:
        readings = logs[design.ids[row]].pivot(index="step", columns="run_id", values=column)
        mean, low, high = design.interval(readings.to_numpy())
        return {
            "step": readings.index,
            label: mean,
            "low": low,
            "high": high,
            "n": moments(readings).n,
        }

    part = part._replace(rows=[row for row in part.rows if design.ids[row] in logs])
    table = stack(design, part, band)
    caption = (
        f"Line: mean. Band: {design.describe_interval(part.rows)}.{design.describe_slice(part)}"
    )
    if (table["n"] < design.counts[part.rows].min()).any():
        caption += " Where runs have ended, diverged or were not logged, n is lower: see the table."
    title = label[0].upper() + label[1:]
    return Chart(name, "bands", title, caption, table, "step", label, part.key, part.across)
