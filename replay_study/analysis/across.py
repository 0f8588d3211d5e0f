"""Across environments: aggregates, profiles, curves, and the price of one setting for all."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, Finding, ReportSection, Table
from replay_study.analysis.curves import part_means
from replay_study.analysis.effects import describe_effects, effects_table
from replay_study.analysis.names import ARM, key_name
from replay_study.analysis.slices import MOST_LINES, Slice
from replay_study.analysis.suite import Suite, normalised
from replay_study.messages.wording import count, number, with_interval
from replay_study.statistics import aggregates
from replay_study.statistics.comparisons import verdicts
from replay_study.statistics.intervals import Array, Interval, is_fragile
from replay_study.statistics.selection import FEWEST_SEEDS

CURVE_PARTS, PROFILE_LEVELS = 50, 51
IQM = "interquartile mean"


class Sample:
    """The settings that share seeds on each environment, and their normalised scores there."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        is_present = ~np.isnan(suite.layers)
        kept = [suite.shared(own)[0] for own in is_present]
        rows = sorted(set(suite.grid.rows).intersection(*(own.tolist() for own in kept)))
        self.rows = rows or [suite.grid.baseline]
        self.seeds = [own[self.rows].all(axis=0) for own in is_present]
        if suite.rounds:  # The intervals allow for each declared count, and not for a mixture.
            self.seeds = [np.all(self.seeds, axis=0)] * len(self.seeds)
        self.scores = self.of(self.rows)
        self.sizes = [int(own.sum()) for own in self.seeds]
        self.is_whole = sum(self.sizes) * len(self.rows) == is_present.sum()

    def of(self, rows: list[int]) -> list[Array]:
        layers = zip(self.suite.layers, self.seeds, strict=True)
        return [layer[rows][:, seeds] for layer, seeds in layers]

    def mean(self, scores: list[Array]) -> Interval:
        return aggregates.aggregate_mean(scores, self.suite.confidence, self.suite.families)

    def describe_interval(self) -> str:
        sizes = " to ".join(map(str, sorted({min(self.sizes), max(self.sizes)})))
        return f"95% stratified bootstrap interval, n = {sizes} runs on each environment"


def aggregate(suite: Suite) -> pd.DataFrame:
    """A row per setting that every environment has, with scores normalised from 0 to 100.

    `mean` and `iqm` have bootstrap intervals. `difference` is the mean minus the baseline's,
    paired by seed, and its intervals hold together at 95%.
    """
    sample, options = Sample(suite), (suite.confidence, suite.families)
    rows, scores = sample.rows, sample.scores
    columns = {"n": sum(sample.sizes)}
    columns |= zip(["mean", "low", "high"], sample.mean(scores), strict=True)
    iqm = aggregates.aggregate_iqm(scores, *options)
    columns |= zip(["iqm", "iqm_low", "iqm_high"], iqm, strict=True)
    table = suite.grid.settings(rows).assign(**columns).set_axis(rows)
    table["fragile"] = _is_fragile(scores)
    if len(rows) > 1 and suite.grid.baseline in rows:
        baseline = rows.index(suite.grid.baseline)
        gain = aggregates.aggregate_differences(scores, baseline, *options)
        table[["difference", "difference_low", "difference_high"]] = np.transpose(gain)
        table["verdict"] = verdicts(gain, suite.margin, min(sample.sizes))
        table["fragile"] |= _is_fragile([own - own[baseline] for own in scores])
        table.loc[suite.grid.baseline, ["verdict", "fragile"]] = [
            "baseline",
            _is_fragile(scores)[baseline],
        ]
    return table


def price_table(suite: Suite) -> pd.DataFrame:
    """For each arm, what it loses by one setting for all, against tuning on each environment."""
    sample, grid, rows = Sample(suite), suite.grid, []
    tuned_keys = [key for key in grid.factors if key != ARM]
    for own in grid.group(sample.rows, ARM if ARM in grid.factors else None):
        if len(own) > 1 and min(sample.sizes) >= FEWEST_SEEDS:
            scores = sample.of(own)
            shared, tuned, price = aggregates.price_of_one_setting(
                scores, suite.confidence, suite.families
            )
            picks = zip(suite.designs, tuned, strict=True)
            losses = [(s[row] - s[shared])[1::2] for s, row in zip(scores, tuned, strict=True)]
            rows.append({ARM: grid.configs[own[0]][ARM]} if ARM in grid.factors else {})
            rows[-1] |= {
                **dict(zip(["price", "low", "high"], map(float, price), strict=True)),
                "fragile": bool(_is_fragile(losses)),
                "shared": grid.label(own[shared], tuned_keys),
                "tuned": "; ".join(f"{d.name}: {grid.label(own[i], tuned_keys)}" for d, i in picks),
            }
    return pd.DataFrame(rows)


def across_section(suite: Suite) -> ReportSection:
    sample, table = Sample(suite), aggregate(suite)
    section = ReportSection("Across environments", notes=[suite.describe_scale()])
    if not sample.is_whole or len(sample.rows) < max(len(d.grid.rows) for d in suite.designs):
        section.notes.append(
            f"These cover the {count(len(sample.rows), 'setting')} that every environment has, "
            "on the seeds that they share there. The other runs are left out."
        )
    caption = (
        f"The mean and interquartile mean (iqm) of {suite.measure}, each with its "
        f"{sample.describe_interval()}. Differences from the baseline are paired, and hold "
        f"together at 95%. Equivalent means within ±{number(suite.margin)}."
    )
    section.tables.append(Table("aggregate", caption, table))
    if not (effects := effects_table(suite)).empty:
        section.tables.append(Table("aggregate_effects", describe_effects(suite), effects))
    parts = [
        part._replace(rows=rows)
        for part in suite.slices
        if (rows := [row for row in part.rows if row in table.index])
    ]
    section.charts += [_sensitivity_chart(sample, part, table) for part in parts if part.key]
    if parts:
        section.charts[0:0] = _curve_charts(sample, parts[0].readable())
    for chart in section.charts:
        chart.tied = suite.grid.tied
    prices = price_table(suite)
    if not prices.empty:
        section.findings += _price_findings(prices)
        caption = (
            "The price is the normalised score with each environment tuned alone, less that of "
            "the best shared setting. Half the seeds choose and the other half score, so luck in "
            "the choosing can make it negative."
        )
        section.tables.append(Table("price", caption, prices))
    return section


def _is_fragile(scores: list[Array]) -> Array:
    fewest = min(own.shape[-1] for own in scores)
    return is_fragile(np.mean([own[..., :fewest] for own in scores], axis=0))


def _price_findings(prices: pd.DataFrame) -> Iterator[Finding]:
    for row in prices.to_dict("records"):
        subject = f"For {row[ARM]}, half" if ARM in row else "Half"
        text = f"{subject} the seeds choose {row['shared']} as the one setting for all. "
        if row["price"] == row["high"] == row["low"] == 0:
            text += "Tuning each environment alone gains nothing over it."
        else:
            gain = with_interval(row["price"], row["low"], row["high"])
            text += f"On the other half, tuning each alone changes the score by {gain} points."
        yield Finding(text, is_fragile=row["fragile"])


def _sensitivity_chart(sample: Sample, part: Slice, table: pd.DataFrame) -> Chart:
    part, y = part.thinned_out(part.across, MOST_LINES), sample.suite.measure

    def both(row: int) -> dict[str, list[object]]:
        own = table.loc[row]
        return {
            "statistic": ["mean", IQM],
            y: [own["mean"], own["iqm"]],
            "low": [own["low"], own["iqm_low"]],
            "high": [own["high"], own["iqm_high"]],
        }

    key = str(part.key)
    caption = f"Bars: {sample.describe_interval()}.{part.describe()}"
    title, shown = f"Aggregate score against {key_name(key)}", part.stack(both)
    name = f"aggregate_{key}"
    return Chart(name, "points", title, caption, shown, key, y, part.across, "statistic")


def _curve_charts(sample: Sample, part: Slice) -> Iterator[Chart]:
    suite, rows = sample.suite, part.rows
    band = f"Band: {sample.describe_interval()}.{part.describe()}"

    def chart(
        name: str, title: str, caption: str, x: tuple[str, Array], y: str, of: Interval
    ) -> Chart:
        columns = dict(zip([y, "low", "high"], of, strict=True))
        table = part.stack(
            lambda row: {x[0]: x[1], **{k: v[rows.index(row)] for k, v in columns.items()}}
        )
        return Chart(
            name, "bands", title, f"{caption} {band}", table, x[0], y, part.key, part.across
        )

    curves = [
        normalised(design, part_means(design, own[rows], CURVE_PARTS))[..., np.flatnonzero(seeds)]
        for design, own, seeds in zip(suite.designs, suite.rows, sample.seeds, strict=True)
    ]
    yield chart(
        "aggregate_curves",
        "Aggregate learning curves",
        f"Line: the mean in each of {CURVE_PARTS} equal parts of each environment's budget.",
        ("share of the budget", (np.arange(CURVE_PARTS) + 0.5) / CURVE_PARTS),
        "normalised return",
        sample.mean(curves),
    )
    scores = sample.of(rows)
    every = np.concatenate(scores, axis=None)
    levels = np.linspace(min(every.min(), 0), max(every.max(), 1), PROFILE_LEVELS)
    yield chart(
        "profiles",
        "Performance profiles",
        "Line: the share of runs that score above each level, so higher is better.",
        (suite.measure, levels),
        "share of runs above",
        aggregates.performance_profile(scores, levels, suite.confidence, suite.families),
    )
