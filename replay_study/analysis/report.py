"""Assemble a study's report: the answer first, then the sections."""

from collections import Counter, defaultdict
from itertools import combinations
from typing import Any

from replay_study.analysis.content import ENVIRONMENT, Chart, Report, ReportSection
from replay_study.analysis.model.design import Design
from replay_study.analysis.model.findings import designs
from replay_study.analysis.model.slices import MOST_PANELS
from replay_study.analysis.names import ARM
from replay_study.analysis.options import Options
from replay_study.analysis.prose.answer import answers, introduction
from replay_study.analysis.prose.cautions import cautions, limits, missing_table
from replay_study.analysis.sections.across import across_section
from replay_study.analysis.sections.best import best_section
from replay_study.analysis.sections.comparison import comparison_section
from replay_study.analysis.sections.compute import compute_section
from replay_study.analysis.sections.effects import effects_section
from replay_study.analysis.sections.interactions import interaction_section
from replay_study.analysis.sections.learning import learning_section
from replay_study.analysis.sections.merging import merged
from replay_study.analysis.sections.sensitivity import sensitivity_section
from replay_study.analysis.sections.series import chooser, diagnostics_section
from replay_study.analysis.sections.summary import summary_section
from replay_study.analysis.sections.tuning import tuning_section
from replay_study.config.keys import Tree, swept_values
from replay_study.store.study import Study

SECTIONS = (
    effects_section,
    tuning_section,
    summary_section,
    learning_section,
    comparison_section,
    best_section,
    sensitivity_section,
    interaction_section,
    compute_section,
    diagnostics_section,
)


def analyse(study: Study, options: Options | None = None) -> Report:
    every = designs(study, options)
    findings = every[0].findings
    scored, sections = findings.designs, []
    if suite := findings.suite:
        sections.append(_side_by_side({suite: across_section(suite)}, is_alone=True))
    for make in SECTIONS:
        made = {design: make(design) for design in (every if make is summary_section else scored)}
        if own := {design: section for design, section in made.items() if section}:
            sections.append(_side_by_side(own, is_alone=len(every) == 1))
        if make is summary_section and (missing := missing_table(study)):
            sections[-1].tables.append(missing)
    _name_apart(sections)
    _share_hues(sections)
    for section in sections:
        _mark_transposes(section.charts)
    return Report(
        introduction(findings),
        answers(findings),
        cautions(study, every),
        list(limits(scored)),
        _take_lead(sections),
        sections,
        chooser(scored),
        _settings(every),
    )


def _side_by_side(sections: dict[Any, ReportSection], is_alone: bool) -> ReportSection:
    for scored, section in sections.items():
        for chart in section.charts:
            chart.tied = scored.grid.tied
    return merged({scored.name: section for scored, section in sections.items()}, is_alone)


def _share_hues(sections: list[ReportSection]) -> None:
    charts = [chart for section in sections for chart in section.charts if chart.hue]
    values: dict[str | None, set[Any]] = defaultdict(set)
    for chart in charts:
        values[chart.hue].update(chart.table[chart.hue].tolist())
    for chart in charts:
        chart.hues = list(values[chart.hue])


def _take_lead(sections: list[ReportSection]) -> Chart:
    """The learning curves, or their aggregate if they need too many panels to be read at once."""
    places = {chart.name: (chart, section) for section in sections for chart in section.charts}
    lead, home = places["learning_curves"]
    panels = lead.table[[ENVIRONMENT, *filter(None, [lead.panel])]].drop_duplicates()
    if len(panels) > MOST_PANELS or "learning_curves-2" in places:
        lead, home = places.get("aggregate_curves", (lead, home))
    home.charts = [chart for chart in home.charts if chart is not lead]
    return lead


def _mark_transposes(charts: list[Chart]) -> None:
    """Two charts that swap their axis and their lines show the same points, so one is extra."""
    points = [chart for chart in charts if chart.kind == "points" and not chart.is_extra]
    for first, second in combinations(points, 2):
        first.is_extra |= (first.x, first.hue) == (second.hue, second.x)


def _name_apart(sections: list[ReportSection]) -> None:
    """Environments that cannot share a figure get one each, as `name`, `name-2` and so on."""
    seen: Counter[str] = Counter()
    for chart in (chart for section in sections for chart in section.charts):
        seen[name := chart.name.lower()] += 1  # Some file systems ignore case.
        if seen[name] > 1:
            chart.name += f"-{seen[name]}"


def _settings(designs: list[Design]) -> dict[str, dict[str, Any]]:
    def constant(configs: list[Tree]) -> Tree:
        swept = swept_values(configs)
        return {key: value for key, value in configs[0].items() if key not in (ARM, *swept)}

    configs = [config for design in designs for config in design.grid.configs]
    shared = constant(configs)
    groups = {f"On {design.name}": design.grid.configs for design in designs}
    for config in (config for config in configs if config[ARM]):
        groups.setdefault(f"The arm {config[ARM]}", []).append(config)
    headed = {"Every run": shared} | {
        heading: {key: value for key, value in constant(own).items() if key not in shared}
        for heading, own in groups.items()
    }
    return {
        heading: values
        for heading, own in headed.items()
        if (values := {key: value for key, value in own.items() if value not in (None, ())})
    }
