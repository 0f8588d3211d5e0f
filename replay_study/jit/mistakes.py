"""Slips in a `Struct` subclass that would otherwise train wrongly, or corrupt memory."""

import inspect
from difflib import get_close_matches
from typing import Any

from replay_study.jit.lowering import Member


def refuse_rival_parents(cls: Any, widest: Any, parents: list[Any]) -> None:
    for parent in parents:
        for name, member in parent.members.items():
            if widest.members.get(name) is not member:
                raise TypeError(
                    f"{cls.__name__} cannot inherit from both {widest.__name__} and "
                    f"{parent.__name__}: each adds fields or methods, such as `{name}`"
                )


def refuse_bad_overrides(cls: Any, body: dict[str, Any]) -> None:
    for name in body.keys() & cls.members.keys():
        member, value = cls.members[name], body[name]
        if not member.is_method:
            if inspect.isfunction(value) or isinstance(value, property):
                raise TypeError(f"{cls.__name__}.{name} is a field, and cannot be a method too")
        elif not _takes(value, len(member.kind.args) + 1):
            base = next(vars(base)[name] for base in cls.__mro__[::-1] if name in vars(base))
            names = ", ".join(inspect.signature(base).parameters)
            raise TypeError(f"{cls.__name__}.{name} must be a method that takes ({names})")


def refuse_missing_methods(cls: Any) -> None:
    """Only once it is used, so that the other classes of its module still work."""
    for name, meant in cls._misspellings.items():
        raise TypeError(f"{cls.__name__} has no method `{meant}`, and nothing calls its `{name}`")
    for name, member in cls.members.items():
        if member.is_method and getattr(getattr(cls, name, None), "__isabstractmethod__", False):
            raise TypeError(f"{cls.__name__} has no method `{name}`")


def _takes(method: Any, count: int) -> bool:
    if not inspect.isfunction(method):
        return False
    if hasattr(method, "source"):
        return bool(method.source.__code__.co_argcount == count)
    try:
        inspect.signature(method).bind(*range(count))
    except TypeError:
        return False
    return True


def misspellings(cls: Any, body: dict[str, Any], inherited: dict[str, Member]) -> dict[str, str]:
    """New methods that nothing calls, named and shaped almost as those that it leaves alone."""
    if cls.__module__.startswith("replay_study."):
        return {}
    methods = {
        name: inspect.unwrap(part) for name, part in body.items() if inspect.isfunction(part)
    }
    called = {name for method in methods.values() for name in method.__code__.co_names}
    left = {name: m.kind for name, m in inherited.items() if m.is_method and name not in body}
    found = {
        name: meant
        for name, meant in cls._misspellings.items()
        if name not in called and meant in left
    }
    for name, method in methods.items():
        is_new = not any(name in vars(base) for base in cls.__mro__[1:] if hasattr(base, "members"))
        if is_new and name not in called and not name.startswith("_"):
            for meant in get_close_matches(name.lower(), left, cutoff=0.75):
                if _takes(method, len(left[meant].args) + 1):
                    found.setdefault(name, meant)
    return found
