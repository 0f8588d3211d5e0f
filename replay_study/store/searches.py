"""What a study's plan says of its searches."""

import json
from typing import Any, NamedTuple

from replay_study.config.keys import Tree
from replay_study.store.planned import StoredPlan


class Point(NamedTuple):
    """One configuration of a search."""

    contest: str
    """The same for all points that compete for one compared setting."""
    space: dict[str, dict[str, Any]]
    """For each tuned key, its `choices`, or its `low`, `high` and `log`."""
    values: Tree
    command: str | None = None
    """Only a winner has one. It gives the winner's final runs."""


def read_points(plan: StoredPlan) -> dict[str, Point]:
    """By `planned_id`. Of a contest's winners, only the last is still one."""
    points = {
        row["config_id"]: Point(**json.loads(row["search"]))
        for row in plan.oldest_first()
        if row["search"]
    }
    winners = {*{point.contest: cell for cell, point in points.items() if point.command}.values()}
    return {
        c: point if c in winners else point._replace(command=None) for c, point in points.items()
    }
