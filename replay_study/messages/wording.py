"""Numbers and lists, as they are written for people."""

import math
from collections.abc import Sequence


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def span(fewest: int, most: int, noun: str) -> str:
    """3 to 5 seeds"""
    return f"{fewest:,} to {count(most, noun)}" if fewest < most else count(most, noun)


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the rest alone, and a symbol such as τ too."""
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


def number(value: float) -> str:
    size = abs(value)
    if math.isnan(value):
        return ""
    if size >= 1e12 or size < 10:
        return f"{value + 0.0:.3g}"
    return f"{value:,.0f}" if size >= 1000 else f"{value:.1f}"


def with_interval(estimate: float, low: float, high: float, *, unit: str = "") -> str:
    if math.isnan(low):
        return f"{number(estimate)}{unit} (no interval)"
    return f"{number(estimate)}{unit} ({number(low)} to {number(high)})"


def listing(items: Sequence[str]) -> str:
    """a, b and c"""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def glimpse(value: object, longest: int = 120) -> str:
    """A user's value, on one short line."""
    text = " ".join(repr(value).split())
    return text if len(text) <= longest else f"{text[: longest - 30]} ... {text[-25:]}"
