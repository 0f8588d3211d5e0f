"""The fewest columns by which a table tells configurations apart."""

from collections import defaultdict
from collections.abc import Collection

from replay_study.config.keys import Tree, swept_values

LABELS = ("arm", "environment")


def telling_columns(cells: Collection[Tree]) -> list[str]:
    """Of flat configs with their labels: the labels, and the keys that vary under one of them."""
    groups = defaultdict(list)
    for cell in cells:
        groups[tuple(map(cell.get, LABELS))].append(cell)
    labels = [label for i, label in enumerate(LABELS) if any(names[i] for names in groups)]
    return [
        *labels,
        *dict.fromkeys(key for group in groups.values() for key in swept_values(group)),
    ]
