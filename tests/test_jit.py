"""What we assume of Numba's internals."""

import sys

import numpy as np
import pytest

from replay_study.jit import Constant, Doubles, Struct, compiled


class Term(Struct):
    @compiled
    def value(self, index: int, is_negated: bool) -> float:
        return -1.0 if is_negated else 1.0


class Multiple(Term):
    factor: Constant

    @compiled
    def value(self, index: int, is_negated: bool) -> float:
        return index * self.factor * (-1.0 if is_negated else 1.0)


class Reciprocal(Term):
    def value(self, index, is_negated):
        return (-1 if is_negated else 1) / (index - self.pole)


class Series(Struct):
    term: Term
    sums: Doubles
    calls: int

    @compiled
    def fill(self, count: int) -> None:
        for index in range(1, count):
            self.calls += 1
            self.sums[index:][0] = self.sums[index - 1] + self.term.value(index, index % 2 == 0)


@pytest.mark.parametrize(
    ("term", "sums"),
    [
        (Term, [0, 1, 0, 1]),
        (lambda: Multiple(factor=2), [0, 2, -2, 4]),
        (lambda: Multiple(factor=3), [0, 3, -3, 6]),
        (lambda: Reciprocal(pole=0), [0, 1, 1 / 2, 5 / 6]),
    ],
)
def test_one_compiled_caller_reaches_every_override(term, sums):
    series = Series(term=term(), sums=np.zeros(4))
    series.fill(4)
    assert (series.sums.tolist(), series.calls) == (pytest.approx(sums), 3)


def test_an_exception_in_python_passes_through_compiled_code():
    series = Series(term=Reciprocal(pole=2), sums=np.zeros(4))
    with pytest.raises(ZeroDivisionError):
        series.fill(4)
    assert series.calls == 2


def test_calls_into_python_leak_no_references():
    term = Reciprocal(pole=0)
    series = Series(term=term, sums=np.zeros(5000))
    before = sys.getrefcount(term), sys.getallocatedblocks()
    series.fill(5000)
    assert sys.getrefcount(term) == before[0]
    assert sys.getallocatedblocks() - before[1] < 1000


@pytest.mark.parametrize(
    "fields", [{"sums": np.zeros(4, np.float32)}, {"sums": np.zeros(8)[::2]}, {"term": 3}]
)
def test_a_field_of_the_wrong_kind_is_refused(fields):
    with pytest.raises(TypeError, match="expected"):
        Series(**fields)
