"""The worked example: do the remedies for lost plasticity rescue more replay?"""

import pandas as pd

from replay_study.analysis import Options, analyse, designs, effects_table, suite_of
from replay_study.analysis.content import Chart
from replay_study.figures.tables import score_table, to_markdown
from replay_study.messages.wording import with_interval
from replay_study.store.study import Study

PLANNED = {"arm": ["baseline", "layer_norm", "weight_decay", "resets", "redo"]}
MILDER = {"arm": ["baseline", "light_decay", "rare_resets"]}
BASELINE = {"arm": "baseline"}


def blocks(study: Study) -> dict[str, str]:
    return {
        "replay": _gains_from_replay(study.select(BASELINE)),
        "gains": gains_over_baseline(study.select(PLANNED)),
        "environments": _gains_by_environment(study.select(PLANNED)),
        "scores": to_markdown(score_table(analyse(study.select(PLANNED)))),
        "milder": gains_over_baseline(study.select(MILDER)),
    }


def charts(study: Study) -> dict[str, Chart]:
    planned = analyse(study.select(PLANNED)).charts
    baseline = analyse(study, Options(where=BASELINE, smooth=2500)).charts
    return {
        "more-replay": baseline["learning_curves"],
        "plasticity-aggregate": planned["aggregate_tau"],
        "plasticity-dormant_share": planned["dormant_share"],
    }


def _gains_from_replay(study: Study) -> str:
    gains = _effects_by_environment(study)
    changes = "τ = 1 to " + gains["value"].map("{:g}".format)
    return pivoted(gains.assign(change=changes), "change", "environment")


def _gains_by_environment(study: Study) -> str:
    gains = _effects_by_environment(study).query("key == 'arm' and where == 'overall'")
    return pivoted(gains.rename(columns={"value": "arm"}), "arm", "environment")


def _effects_by_environment(study: Study) -> pd.DataFrame:
    return pd.concat(effects_table(own).assign(environment=own.name) for own in designs(study))


def gains_over_baseline(study: Study) -> str:
    suite = suite_of(designs(study))
    assert suite
    effects = effects_table(suite).query("key == 'arm'").rename(columns={"value": "arm"})
    return pivoted(effects, "arm", "where")


def pivoted(effects: pd.DataFrame, down: str, along: str) -> str:
    rows: dict[str, dict[str, str]] = {}
    for effect in effects.to_dict("records"):
        text = with_interval(effect["difference"], effect["low"], effect["high"])
        row = rows.setdefault(effect[down], {down: effect[down]})
        row[effect[along]] = f"{text} †" if effect["fragile"] else text
    return to_markdown(pd.DataFrame(rows.values()))
