"""A `Struct` subclass does what the same Python class would, or is refused by name."""

from abc import abstractmethod

import numpy as np
import pytest

from replay_study.jit import Constant, Doubles, Struct, compiled
from replay_study.messages.errors import ContractError


class Price(Struct):
    base: float = 10.0
    items: Constant = 2
    history: Doubles = np.zeros(1)

    @compiled
    def total(self, extra: int) -> float:
        self.history[0] += 1
        return self.base * self.items + extra

    @compiled
    def quote(self) -> float:
        return self.total(1)


class Doubled(Price):
    @compiled
    def total(self, extra: int) -> float:
        return 2 * super().total(extra)


class Tipped(Doubled):
    def total(self, extra):
        return super().total(extra) + 0.5


class Negated(Tipped):
    @compiled
    def total(self, extra: int) -> float:
        return -super().total(extra + 1)


class Cheaper(Price):
    base = 4


class Redeclared(Cheaper):
    base: float = 3.0
    items: Constant = 5


class Taxing:
    tax: float = 0.25

    def total(self, extra):
        return (1 + self.tax) * super().total(extra)


class Taxed(Taxing, Cheaper):
    pass


class Both(Cheaper, Doubled):
    pass


@pytest.mark.parametrize(
    ("cls", "quote"),
    [
        (Price, 21),
        (Doubled, 42),
        (Tipped, 42.5),
        (Negated, -44.5),
        (Cheaper, 9),
        (Redeclared, 16),
        (Taxed, 11.25),
        (Both, 18),
    ],
)
def test_defaults_and_super_work_from_compiled_code_and_from_python(cls, quote):
    price = cls()
    assert (price.quote(), price.total(1), price.total(extra=1)) == (quote, quote, quote)
    assert (price.history[0], cls().history[0]) == (3, 0)


def test_a_given_value_replaces_a_default():
    assert Redeclared(base=1, items=7.0).quote() == 8


@pytest.mark.parametrize(
    ("bases", "body", "message"),
    [
        ((Price,), {"__annotations__": {"base": int}}, "Mine.base is declared again"),
        ((Price,), {"__annotations__": {"quote": int}}, "Mine.quote is declared again"),
        ((Price,), {"__annotations__": {"address": int}}, "Mine.address: Struct itself"),
        ((Price,), {"base": lambda self: 1}, "Mine.base is a field"),
        ((Price,), {"total": lambda self: 1}, r"Mine.total must be .* \(self, extra\)"),
        ((Taxed, Doubled), {}, "cannot inherit from both Taxed and Doubled"),
    ],
)
def test_a_slip_in_a_class_is_refused_by_name(bases, body, message):
    with pytest.raises(TypeError, match=message):
        type("Mine", bases, body)


def test_a_misspelt_method_is_refused_where_it_is_used():
    misspelt = type("Mine", (Price,), {"totl": lambda self, extra: 1, "__module__": __name__})
    for cls in (misspelt, type("Child", (misspelt,), {"__module__": __name__})):
        with pytest.raises(TypeError, match=r"no method `total`, and nothing calls its `totl`"):
            cls()
    type("Mended", (misspelt,), {"total": misspelt.totl, "__module__": __name__})()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"items": 2.5}, "Price.items: expected int, not 2.5"),
        ({"base": "low"}, "Price.base: expected float, not 'low'"),
        ({"history": np.zeros(1, int)}, "Price.history: expected an array of float64, not int64"),
        ({"history": [0.0]}, "Price.history: expected an array of float64, not list"),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_by_name(fields, message):
    with pytest.raises(TypeError, match=message):
        Price(**fields)


def test_what_is_missing_is_refused_by_name():
    class Shape(Struct):
        sides: Doubles

        @compiled
        @abstractmethod
        def area(self) -> float:
            return 0.0

    class Square(Shape):
        def area(self):
            return 1.0

    with pytest.raises(TypeError, match="Shape has no method `area`"):
        Shape()
    with pytest.raises(TypeError, match=r"Square\.sides is declared, but"):
        Square().refuse_unset_fields()
    with pytest.raises(TypeError, match=r"Price\.items is a Constant"):
        Price().items = 3


def test_what_cannot_be_compiled_is_reported_at_its_line():
    class Halving(Struct):
        count: int

        @compiled
        def halve(self) -> None:
            self.count /= 2

    class Blind(Struct):
        count: np.int32

        @compiled
        def read(self) -> int:
            return self.count

    with pytest.raises(ContractError, match=r"Halving\.count is an int, and would drop"):
        Halving()
    with pytest.raises(
        ContractError, match=r"test_struct.py, line \d+: .* sees no `count` in Blind"
    ):
        Blind()
