"""A figure for each series that was logged: evaluations, diagnostics and a user's metrics."""

from typing import Any

import numpy as np
import pandas as pd

from replay_study.analysis.content import ENVIRONMENT, Chart, ReportSection
from replay_study.analysis.design import Design
from replay_study.analysis.slices import Slice
from replay_study.statistics.intervals import moments
from replay_study.training.series import label_of


def diagnostics_section(design: Design) -> ReportSection | None:
    part = design.slices[0].readable()
    study = design.study_of(part.rows)
    config_ids = study.runs.set_index("run_id")["config_id"]
    charts = []
    for kind, log in {"evaluation": study.evaluations, "diagnostic": study.diagnostics}.items():
        for name in log.columns.drop(["run_id", "step"]):
            readings = log.loc[np.isfinite(log[name]), ["run_id", "step", name]]
            if not readings.empty:
                by_config = dict(list(readings.groupby(readings["run_id"].map(config_ids))))
                charts.append(_chart(design, part, by_config, kind, name))
    return ReportSection("Diagnostics", charts=charts) if charts else None


def _chart(
    design: Design, part: Slice, logs: dict[str, pd.DataFrame], kind: str, name: str
) -> Chart:
    label = label_of(f"{kind}_{name}")
    is_taken = label in ("low", "high", "n", ENVIRONMENT, part.key, part.across)
    y = f"mean {label}" if is_taken else label
    is_thin = []

    def band(row: int) -> dict[str, Any]:
        readings = logs[design.ids[row]].pivot(index="step", columns="run_id", values=name)
        mean, low, high = design.interval(readings.to_numpy())
        n = moments(readings).n
        is_thin.append(n.min() < design.counts[row])
        return {"step": readings.index, y: mean, "low": low, "high": high, "n": n}

    logged = part._replace(rows=[row for row in part.rows if design.ids[row] in logs])
    table = logged.stack(band)
    caption = f"Line: mean. Band: {design.describe_interval(logged.rows)}.{logged.describe()}"
    if any(is_thin) or len(logged.rows) < len(part.rows):
        caption += (
            " Runs that had ended or diverged, or lack this log, are left out there: "
            "the CSV has each point's n."
        )
    title = label[0].upper() + label[1:] if label != name else name
    name = kind if (kind, name) == ("evaluation", "return") else name
    return Chart(name, "bands", title, caption, table, "step", y, part.key, part.across)
