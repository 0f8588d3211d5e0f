"""From a study to findings, tables and the data of figures. Nothing here draws or writes."""

from replay_study.analysis.model.design import Design
from replay_study.analysis.model.findings import designs, suite_of
from replay_study.analysis.model.suite import Suite
from replay_study.analysis.options import Options
from replay_study.analysis.report import analyse
from replay_study.analysis.sections.across import aggregate, price_table
from replay_study.analysis.sections.best import contenders
from replay_study.analysis.sections.comparison import compare
from replay_study.analysis.sections.compute import frontier
from replay_study.analysis.sections.effects import effects_table
from replay_study.analysis.sections.interactions import variance_table
from replay_study.analysis.sections.sensitivity import sensitivity_table
from replay_study.analysis.sections.summary import summarise

__all__ = [
    "Design",
    "Options",
    "Suite",
    "aggregate",
    "analyse",
    "compare",
    "contenders",
    "designs",
    "effects_table",
    "frontier",
    "price_table",
    "sensitivity_table",
    "suite_of",
    "summarise",
    "variance_table",
]
