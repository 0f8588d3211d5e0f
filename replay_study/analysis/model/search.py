"""What a search found about its tuned keys. It describes them, and gives no verdict."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from replay_study.analysis.names import is_number
from replay_study.config.keys import freeze, swept_values
from replay_study.statistics.intervals import Array
from replay_study.statistics.racing import RUNGS
from replay_study.store.searches import Point
from replay_study.store.study import Study
from replay_study.training.records import SEARCH_SEED

EDGE_SHARE = 0.05
_POINTS_IN_A_PART, _MOST_PARTS = 4, 8


class Contest(NamedTuple):
    """The search for one compared setting."""

    winner: Point
    points: list[Point]
    raced: Array
    """(points, seeds), with NaN where a point had been dropped."""
    moved: list[str]
    """The keys that differ between its points: those that are tuned, and what follows them."""

    @property
    def scores(self) -> Array:
        """(points, seeds): of the first round, the only one that every point runs."""
        return self.raced[:, : min(RUNGS)]

    @property
    def keys(self) -> list[str]:
        """The tuned keys that apply to it."""
        return [key for key in self.winner.space if any(_holds(key, own) for own in self.moved)]

    def parts(self, key: str) -> dict[Any, Array]:
        """The points' mean scores, by their choice, or by the middle of their part of the range."""
        space, groups = self.winner.space[key], defaultdict(list)
        count = min(max(len(self.points) // _POINTS_IN_A_PART, 3), _MOST_PARTS)
        for point, score in zip(self.points, self.scores.mean(axis=1), strict=True):
            value = freeze(point.values[key])
            if "choices" not in space:
                part = min(int(_share(space, value) * count), count - 1)
                value = _middle(space, part, count)
            groups[value].append(score)
        return {value: np.array(scores) for value, scores in groups.items()}

    def edges(self) -> Iterator[str]:
        """The keys in which the winner lies at an end of what was searched."""
        for key in self.keys:
            space, value = self.winner.space[key], self.winner.values[key]
            if "choices" not in space:
                if not EDGE_SHARE < _share(space, value) < 1 - EDGE_SHARE:
                    yield key
            elif len(numbers := sorted(filter(is_number, space["choices"]))) > 2:
                yield from [key] if value in (numbers[0], numbers[-1]) else ()


def contests_in(study: Study) -> dict[str, Contest]:
    """Of one task, by the `config_id` of each winner. The race's score is `performance`."""
    runs = study.runs
    cells = runs.drop_duplicates("config_id")[["config_id", "planned_id"]].to_numpy().tolist()
    points = {cell: study.points[planned] for cell, planned in cells if planned in study.points}
    seeds = range(SEARCH_SEED, SEARCH_SEED + max(RUNGS))
    scores = runs.pivot(index="config_id", columns="seed", values="performance")
    scores = scores.reindex(columns=seeds).dropna(subset=seeds[: min(RUNGS)])
    members = defaultdict(list)
    for cell in (cell for cell in points if cell in scores.index):
        members[points[cell].contest].append(cell)
    found = {}
    for cell, winner in ((cell, point) for cell, point in points.items() if point.command):
        own = members[winner.contest]
        moved = list(swept_values([study.configs[member] for member in own]))
        matrix = scores.loc[own].to_numpy(float)
        found[cell] = Contest(winner, [points[member] for member in own], matrix, moved)
    return found


def _holds(key: str, other: str) -> bool:
    return f"{other}.".startswith(f"{key.removesuffix('.name')}.")


def _share(space: dict[str, Any], value: float) -> float:
    scale = np.log if space["log"] else np.asarray
    low, high, own = scale([space["low"], space["high"], value])
    return float((own - low) / (high - low))


def _middle(space: dict[str, Any], part: int, parts: int) -> float:
    """Rounded to a tenth of the part's width."""
    spaced = np.geomspace if space["log"] else np.linspace
    start, middle, end = spaced(space["low"], space["high"], 2 * parts + 1)[2 * part :][:3].tolist()
    return float(round(middle, 1 - math.floor(math.log10(end - start))))
