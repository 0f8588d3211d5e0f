"""Run until decided: which configurations need another round of seeds."""

from replay_study.analysis.comparison import compare
from replay_study.analysis.design import designs
from replay_study.store.study import Study


def open_configs(study: Study) -> set[str]:
    """The ids of those whose comparison with their baseline is undecided, and of those baselines.

    The verdicts are the report's own, whose intervals allow for every round that was declared.
    """
    if study.runs["performance"].isna().all():
        return set()
    found: set[str] = set()
    for design in designs(study):
        if len(design.grid.rows) > 1:
            table = compare(design)
            if rows := list(table.index[table["verdict"] == "undecided"]):
                found.update(design.ids[row] for row in [*rows, design.grid.baseline])
    return found
