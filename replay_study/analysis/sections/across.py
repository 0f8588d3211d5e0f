"""Across environments: aggregates, profiles, and the price of one setting for all."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, Finding, ReportSection, Table
from replay_study.analysis.model.series import normalised_returns
from replay_study.analysis.model.slices import Slice
from replay_study.analysis.model.suite import TOP, Suite
from replay_study.analysis.names import ARM
from replay_study.analysis.prose.answer import swept_keys, worth_telling
from replay_study.analysis.prose.effects import headline, stories, tell_part
from replay_study.analysis.prose.phrases import made_of
from replay_study.analysis.sections.comparison import compare
from replay_study.analysis.sections.effects import describe_verdicts, effect_tables
from replay_study.analysis.sections.sensitivity import slice_chart
from replay_study.analysis.sections.series import series_chart
from replay_study.messages.wording import count, number, with_interval
from replay_study.statistics import aggregates
from replay_study.statistics.intervals import FEW_RUNS, Array, is_fragile
from replay_study.statistics.selection import SEEDS_TO_SPLIT, split_seeds

CURVE_PARTS, PROFILE_LEVELS = 50, 51


def aggregate(suite: Suite) -> pd.DataFrame:
    """A row per setting that every environment has, with scores normalised from 0 to 100.

    `mean` has a t interval, and `iqm` a bootstrap interval from 10 seeds. `n` counts runs.
    `difference` is the mean minus the baseline's, as `compare` gives it.
    """
    rows = suite.grid.rows
    mean, low, high = suite.interval(suite.scores[rows])
    iqm = np.array([aggregates.aggregate_iqm(_runs(suite, row), suite.confidence) for row in rows])
    table = suite.grid.settings(rows).set_axis(rows).assign(mean=mean, low=low, high=high)
    table["n"] = suite.counts[rows] * len(suite.designs)
    table["fragile"] = is_fragile(suite.scores[rows])
    table[["iqm", "iqm_low", "iqm_high"]] = iqm
    if len(rows) > 1:
        gains = compare(suite)
        names = ["difference", "difference_low", "difference_high"]
        table[names] = gains[["difference", "low", "high"]].reindex(rows, fill_value=0)
        table["verdict"] = gains["verdict"].reindex(rows, fill_value="baseline")
        table["fragile"] |= gains["fragile"].reindex(rows, fill_value=False)
    return table


def price_table(suite: Suite) -> pd.DataFrame:
    """For each arm, what it loses by one setting for all, against tuning on each environment."""
    grid, rows = suite.grid, []
    tuned_keys, widest = [key for key in grid.factors if key != ARM], suite.widest_difference
    for arm, own in grid.by_value(ARM).items():
        block = suite.block(own)
        if len(block.rows) < 2 or block.seeds < SEEDS_TO_SPLIT:
            continue
        scores, confidence = (
            suite.layers[:, block.rows][..., block.columns],
            suite.findings.derived_confidence,
        )
        shared, tuned, price = aggregates.price_of_one_setting(scores, confidence)
        losses = (scores[range(len(tuned)), tuned] - scores[:, shared]).mean(axis=0)
        labels = [grid.label(block.rows[i], tuned_keys) for i in (shared, *tuned)]
        picks = (f"{d.name}: {label}" for d, label in zip(suite.designs, labels[1:], strict=True))
        rows.append({ARM: arm} if ARM in grid.factors else {})
        rows[-1] |= zip(
            ["price", "low", "high"], map(float, price.within(-widest, widest)), strict=True
        )
        rows[-1] |= {"fragile": bool(is_fragile(split_seeds(losses)[1]))}
        rows[-1] |= {"shared": labels[0], "tuned": "; ".join(picks)}
    return pd.DataFrame(rows)


def across_section(suite: Suite) -> ReportSection:
    section = ReportSection("Across environments", list(_effects(suite)), list(_notes(suite)))
    remarks = [
        f"The mean {suite.measure}.",
        *suite.describe_interval("Low and high", suite.grid.rows),
        f"The interquartile mean (iqm) has a bootstrap interval from {FEW_RUNS} seeds.",
        *describe_verdicts(suite),
    ]
    section.tables = [Table("aggregate", remarks, aggregate(suite))]
    section.tables += effect_tables(suite, "aggregate_")
    first = suite.slices[0].readable()
    section.charts = [_curves(suite, first), _profiles(suite, first)]
    section.charts += [
        replace(slice_chart(suite, part), name=f"aggregate_{part.key}")
        for part in suite.slices
        if part.key
    ]
    if not (prices := price_table(suite)).empty:
        section.findings += _price_findings(prices)
        remarks = [
            "The price is the normalised score with each environment tuned alone, less that of "
            "the best shared setting. Half the seeds choose and the other half score, so luck in "
            "the choosing can make it negative."
        ]
        section.tables.append(Table("price", remarks, prices))
    return section


def _runs(suite: Suite, row: int) -> Array:
    """(environments, seeds), on the seeds that every environment has."""
    return suite.layers[:, row][:, ~np.isnan(suite.scores[row])]


def _effects(suite: Suite) -> Iterator[Finding]:
    for key in swept_keys(suite.findings):
        for story in worth_telling(stories(suite.findings, key)):
            if suite in story:
                part, lead = tell_part(suite, story[suite]), headline(suite.findings, story)[0]
                yield made_of(lead, "", [part], is_alone=False)


def _notes(suite: Suite) -> Iterator[str]:
    sources = {"bounds": "by its bounds", "runs": "by the study's lowest and highest run"}
    ranges = [
        f"{number(d.scale.worst)} to {number(d.scale.best)} on {d.name}, {sources[d.scale.source]}"
        for d in suite.designs
    ]
    yield (
        f"Normalised scores of 0 to {TOP} stand for returns of {'; '.join(ranges)}. "
        "Environments weigh equally, and the intervals take these scales as given."
    )
    if suite.counts.sum() * len(suite.designs) < sum(d.counts.sum() for d in suite.designs):
        yield (
            f"These cover the {count(len(suite.grid.rows), 'setting')} that every environment has, "
            "on the seeds that they share there. The other runs are left out."
        )


def _price_findings(prices: pd.DataFrame) -> Iterator[Finding]:
    for row in prices.to_dict("records"):
        subject = f"For {row[ARM]}, half" if ARM in row else "Half"
        text = f"{subject} the seeds choose {row['shared']} as the one setting for all. "
        is_shown = row["low"] > 0 or row["high"] < 0
        if row["price"] == row["high"] == row["low"] == 0:
            text += "Tuning each environment alone gains nothing over it."
        else:
            verb = "changes the score by" if is_shown else "makes no clear change, of"
            gain = with_interval(row["price"], row["low"], row["high"], unit=" points")
            text += f"On the other half, tuning each alone {verb} {gain}."
        yield Finding(text, is_shown, is_shown and row["fragile"])


def _curves(suite: Suite, part: Slice) -> Chart:
    chart = series_chart(suite, part, normalised_returns(suite, part.rows, CURVE_PARTS))
    chart.remarks.insert(0, f"Each environment's budget is cut into {CURVE_PARTS} equal parts.")
    return replace(chart, name="aggregate_curves", title="Aggregate learning curves")


def _profiles(suite: Suite, part: Slice) -> Chart:
    x, y, runs = suite.measure, "share of runs above", suite.layers[:, part.rows]
    levels = np.linspace(min(np.nanmin(runs), 0), max(np.nanmax(runs), 1), PROFILE_LEVELS)

    def band(row: int) -> dict[str, Array]:
        options = suite.confidence, suite.families
        share, low, high = aggregates.performance_profile(_runs(suite, row), levels, *options)
        return {x: levels, y: share, "low": low, "high": high}

    remarks = [
        "Line: the share of runs that score above each level, so higher is better.",
        f"Band: 95% binomial interval, {suite.describe_n(part.rows)}.",
        *part.describe(),
    ]
    table, title = part.stack(band), "Performance profiles"
    return Chart("profiles", "bands", title, remarks, table, x, y, part.key, part.across)
