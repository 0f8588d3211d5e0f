"""From a study to findings, tables and the data of figures. Nothing here draws or writes."""

from replay_study.analysis.best import best_section, contenders
from replay_study.analysis.comparison import compare, comparison_section
from replay_study.analysis.compute import compute_section, frontier
from replay_study.analysis.content import Part
from replay_study.analysis.design import Design, Options, designs
from replay_study.analysis.diagnostics import diagnostics_section
from replay_study.analysis.interactions import interaction_section, variance_table
from replay_study.analysis.learning import learning_section
from replay_study.analysis.sensitivity import sensitivity_section, sensitivity_table
from replay_study.analysis.summary import summarise, summary_section
from replay_study.store.study import Study

__all__ = [
    "Design",
    "Options",
    "analyse",
    "compare",
    "contenders",
    "designs",
    "frontier",
    "sensitivity_table",
    "summarise",
    "variance_table",
]

SECTIONS = (
    summary_section,
    comparison_section,
    best_section,
    learning_section,
    sensitivity_section,
    interaction_section,
    compute_section,
    diagnostics_section,
)


def analyse(study: Study, options: Options | None = None) -> list[Part]:
    """Every section that applies, for each task in the study."""
    parts = []
    for design in designs(study, options):
        makers = SECTIONS if len(design.scored) else [summary_section]
        sections = [section for make in makers if (section := make(design))]
        for chart in (chart for section in sections for chart in section.charts):
            chart.tied = design.tied
        parts.append(Part(design.name, sections))
    return parts
