"""Run until decided: add seeds in declared rounds, only where a comparison is still open."""

from collections.abc import Iterator

from replay_study.planning.plan import Plan


def rounds_of(plan: Plan) -> Iterator[Plan]:
    """Each must be stored before the next is asked for."""
    yield plan
