"""A search: its winners, what more points would buy, and how each tuned key matters."""

from typing import Any

import numpy as np

from replay_study.analysis.content import Chart, ReportSection, Table
from replay_study.analysis.model.design import Design
from replay_study.analysis.model.search import Contest
from replay_study.analysis.model.slices import Slice
from replay_study.analysis.names import key_name
from replay_study.config.keys import freeze, sort_key
from replay_study.messages.wording import listing, number
from replay_study.statistics.intervals import moments
from replay_study.statistics.selection import expected_pick, explained_share

_RESAMPLES = 200


def tuning_section(design: Design) -> ReportSection | None:
    contests = {row: own for row, own in enumerate(design.contests) if own.keys}
    contests = {row: contests[row] for row in design.grid.rows if row in contests}
    if not contests:
        return None
    keys = list(dict.fromkeys(key for contest in contests.values() for key in contest.keys))
    section = ReportSection("Tuning", tables=[_winners(design, keys), _space(design, keys)])
    section.notes.append(
        "Each setting was searched on the same points, with seeds of their own. All that stands "
        "outside this section comes from the winners' runs on fresh seeds. The interval of a "
        "difference also allows for the other winners that a search might have had."
    )
    line = design.slices[0].line().readable()
    if rows := [row for row in line.rows if row in contests]:
        section.charts.append(_budget_chart(design, line._replace(rows=rows)))
    for key in keys:
        if own := [row for row in rows if key in contests[row].keys]:
            section.charts.append(_key_chart(design, line._replace(rows=own), key))
    return section


def _winners(design: Design, keys: list[str]) -> Table:
    rows = design.grid.rows
    contests, table = [design.contests[row] for row in rows], design.grid.settings(rows)
    for key in (key for key in keys if key not in table):
        own = [freeze(each.winner.values[key]) if key in each.keys else None for each in contests]
        table[key] = np.fromiter(own, object)
    mean, low, high = design.interval(design.scores[rows])
    table = table.assign(mean=mean, low=low, high=high)
    table["edge"] = [listing(list(map(key_name, each.edges()))) for each in contests]
    table["command"] = [each.winner.command for each in contests]
    remark = "Each winner's values are those that ran, and its command gives its final runs."
    return Table("winners", [remark], table)


def _space(design: Design, keys: list[str]) -> Table:
    rows = [row for row in design.grid.rows if design.contests[row].keys]
    contests, table = [design.contests[row] for row in rows], design.grid.settings(rows)
    finals = design.by_seed(design.study.runs["performance"])[rows]
    bars = moments(finals).mean - design.margin
    table["points"] = [len(each.points) for each in contests]
    table["nearly_as_good"] = [
        (each.scores.mean(axis=1) >= bar).mean() for each, bar in zip(contests, bars, strict=True)
    ]
    for key in keys:
        table[f"importance of {key_name(key)}"] = [
            explained_share(list(each.parts(key).values())) if key in each.keys else np.nan
            for each in contests
        ]
    remarks = [
        "Nearly as good is the share of the points whose first seeds came within "
        f"{number(design.margin)} of the winner's final performance, or passed it.",
        "A key's importance is the share of the variance between points that it explains alone.",
        "These describe the search. They have no intervals, and are no verdicts.",
    ]
    return Table("search_space", remarks, table)


def _budget_chart(design: Design, line: Slice) -> Chart:
    remarks = [
        "The performance to expect of the point that one seed picks from so many, as the other "
        "seed scores it. The race picks with more seeds, and so tends to do better.",
        "Bars: the middle 95% of resamples of the points.",
        *line.describe(),
    ]
    table = line.stack(lambda row: _by_budget(design.contests[row]))
    title = "Score against the budget for tuning"
    return Chart(
        "tuning_budget", "points", title, remarks, table, "points", "performance", line.key
    )


def _by_budget(contest: Contest) -> dict[str, Any]:
    scores, rng = contest.scores, np.random.default_rng(0)
    sizes = [2**power for power in range(len(scores).bit_length())]
    resamples = (rng.choice(scores, len(scores)) for _ in range(_RESAMPLES))
    spread = [[expected_pick(own, size) for size in sizes] for own in resamples]
    low, high = np.quantile(spread, [0.025, 0.975], axis=0)
    expected = [expected_pick(scores, size) for size in sizes]
    return {"points": sizes, "performance": expected, "low": low, "high": high}


def _key_chart(design: Design, line: Slice, key: str) -> Chart:
    def curve(row: int) -> dict[str, Any]:
        parts = design.contests[row].parts(key)
        values = sorted(parts, key=sort_key)
        mean, low, high = np.array([design.interval(parts[value]) for value in values]).T
        return {key: np.fromiter(values, object), "performance": mean, "low": low, "high": high}

    remarks = [
        "The mean of the search's points in each part of the range, whatever their other keys.",
        "Bars: 95% interval of that mean, over the points.",
        *line.describe(),
    ]
    title = f"The search, by {key_name(key)}"
    hue = None if line.key == key else line.key
    return Chart(
        f"tuning_{key}", "points", title, remarks, line.stack(curve), key, "performance", hue
    )
