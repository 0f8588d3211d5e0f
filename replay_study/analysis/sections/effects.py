"""What changing one key does, on the whole and at each value of the others."""

from collections.abc import Iterator

import pandas as pd

from replay_study.analysis.content import Chart, ReportSection, Table
from replay_study.analysis.model.findings import Effect
from replay_study.analysis.model.ledger import Estimate
from replay_study.analysis.model.scores import ScoredGrid
from replay_study.analysis.names import RATE, key_name, setting_name
from replay_study.config.keys import spell
from replay_study.messages.wording import number, span

MOST_BARS = 30
RESULT = {
    "difference": float,
    "low": float,
    "high": float,
    "verdict": str,
    "n": int,
    "fragile": bool,
}
"""The columns of an estimate."""

_CHANGE = ["key", "value", "against", "where"]


def effects_table(design: ScoredGrid) -> pd.DataFrame:
    """The change in score when a key goes from `against`, usually the baseline's, to `value`.

    `where` is `overall` for the effect over the `settings` that it names, one value of another
    key, or `best learning rates` for each τ at its own best. `depends` is true if the effect was
    shown to change with that key. Given a suite, it has the effects on the normalised score.
    """
    return _table(design, design.findings.effects(design))


def describe_verdicts(scored: ScoredGrid) -> list[str]:
    return [
        "Differences are paired by seed, and all those in this report hold together at 95%.",
        f"Equivalent means within ±{number(scored.margin)}.",
    ]


def effect_tables(scored: ScoredGrid, prefix: str = "") -> Iterator[Table]:
    if not (table := effects_table(scored)).empty:
        meaning = f"The change in {scored.measure} when one key takes a value in place of another."
        depends = "Depends says whether the effect was shown to change with another key."
        table["depends"] = table["depends"].map({True: "shown", False: "not shown"})
        yield Table(f"{prefix}effects", [meaning, depends, *describe_verdicts(scored)], table)
    if rivalries := scored.findings.rivalries(scored):
        meaning = f"The change in {scored.measure} between the other names that were ranked."
        table = _table(scored, rivalries).drop(columns=["where", "depends"])
        yield Table(f"{prefix}rankings", [meaning, *describe_verdicts(scored)], table)


def effects_section(design: ScoredGrid) -> ReportSection | None:
    if not (tables := list(effect_tables(design))):
        return None
    bars = tables[0].frame.dropna(subset="low")
    if len(bars) > MOST_BARS:
        bars = bars[bars["where"] == "overall"]
    if not 0 < len(bars) <= MOST_BARS:
        return ReportSection("Effects", tables=tables)
    labels = [
        f"{setting_name(key, against)} → {spell(value)}"
        + ("" if where == "overall" else f", at {where}")
        for key, value, against, where in bars[_CHANGE].to_numpy()
    ]
    remarks = [
        "The change when one key takes another value, with the others as in the table of effects.",
        *describe_bars(bars),
    ]
    shown, title = bars[list(RESULT)].assign(change=labels), "The effect of each key"
    chart = Chart("effects", "bars", title, remarks, shown, "change", "difference")
    chart.y_label = f"change in {design.measure}"
    return ReportSection("Effects", charts=[chart], tables=tables)


def describe_bars(table: pd.DataFrame) -> list[str]:
    seeds = span(table["n"].min(), table["n"].max(), "seed")
    return ["Bars: paired t intervals that hold together at 95%.", f"n = {seeds}."]


def _table(scored: ScoredGrid, effects: list[Effect]) -> pd.DataFrame:
    rows = [
        [*effect.change[:3], where, *estimate[: len(RESULT)], depends, settings]
        for effect in effects
        for where, estimate, depends, settings in _cases(scored, effect)
    ]
    kinds = RESULT | {"depends": bool, "settings": str}
    return pd.DataFrame(rows, columns=[*_CHANGE, *kinds], dtype=object).astype(kinds)


def _cases(scored: ScoredGrid, effect: Effect) -> Iterator[tuple[str, Estimate, bool, str]]:
    settings = [f"every {key_name(key)}" for key in effect.change.averaged]
    settings += [setting_name(*fixed) for fixed in effect.change.fixed.items()]
    if effect.change.left_out:
        settings.append(f"without {effect.change.left_out} with missing runs")
    causes = {dependence.on for dependence in effect.dependences}
    yield "overall", effect.whole, bool(causes), ", ".join(settings)
    for on, cases in effect.cases.items():
        for value, case in cases.items():
            yield setting_name(on, value), case, on in causes, ""
    if effect.tuned:
        rate, reference_rate, estimate = effect.tuned
        rates = f"{setting_name(RATE, rate)} against {spell(reference_rate)}"
        yield "best learning rates", estimate, False, rates
