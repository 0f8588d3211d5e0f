"""The ablation of Rainbow: what is lost without each part?"""

import pandas as pd

from docs.scripts.plasticity import pivoted
from replay_study.analysis import Options, analyse, designs, effects_table
from replay_study.analysis.content import Chart
from replay_study.figures.tables import score_table, to_markdown
from replay_study.store.study import Study


def blocks(study: Study) -> dict[str, str]:
    effects = pd.concat(effects_table(own).assign(environment=own.name) for own in designs(study))
    return {
        "scores": to_markdown(score_table(analyse(study))),
        "changes": pivoted(effects.rename(columns={"value": "arm"}), "arm", "environment"),
    }


def charts(study: Study) -> dict[str, Chart]:
    curves = analyse(study, Options(smooth=2500)).charts["learning_curves"]
    return {"rainbow-learning_curves": curves}
