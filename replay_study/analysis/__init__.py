"""From a study to findings, tables and the data of figures. Nothing here draws or writes."""

from replay_study.analysis.across import aggregate, price_table
from replay_study.analysis.best import contenders
from replay_study.analysis.comparison import compare
from replay_study.analysis.compute import frontier
from replay_study.analysis.design import Design, designs
from replay_study.analysis.effects import effects_table
from replay_study.analysis.interactions import variance_table
from replay_study.analysis.options import Options
from replay_study.analysis.report import analyse
from replay_study.analysis.sensitivity import sensitivity_table
from replay_study.analysis.suite import Suite, suite_of
from replay_study.analysis.summary import summarise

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
