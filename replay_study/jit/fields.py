"""How Python reads and writes the slots of a `Struct`."""

from typing import Any

import numpy as np
from numba import types

from replay_study.jit.arrays import Pointer
from replay_study.jit.lowering import Member, StructType
from replay_study.messages.wording import glimpse


class Scalar:
    def __init__(self, name: str, member: Member) -> None:
        self.name, self.slot = name, member.slot
        self.view = "_reals" if member.kind == types.float64 else "_integers"
        self.convert = {types.float64: float, types.boolean: bool}.get(member.kind, int)

    def __get__(self, instance: Any, _owner: type) -> Any:
        if instance is None:
            return self
        return self.convert(instance.__dict__[self.view][self.slot])

    def __set__(self, instance: Any, value: Any) -> None:
        if type(value) is not self.convert:
            value = self.converted(value, type(instance))
        try:
            instance.__dict__[self.view][self.slot] = value
        except KeyError:
            raise _too_early(instance, self.name) from None

    def converted(self, value: Any, owner: type) -> Any:
        try:
            converted = self.convert(value)
            if not isinstance(value, str) and (self.convert is not int or converted == value):
                return converted
        except (TypeError, ValueError, OverflowError):
            pass
        kind = self.convert.__name__
        raise TypeError(f"{owner.__name__}.{self.name}: expected {kind}, not {glimpse(value)}")


class Fixed(Scalar):
    def __set__(self, instance: Any, value: Any) -> None:
        if "_integers" not in vars(instance) or value != self.__get__(instance, type(instance)):
            label = f"{type(instance).__name__}.{self.name}"
            raise TypeError(f"{label} is a Constant, so give it to super().__init__")


class Link:
    """An array or struct: the slot holds its address, and the instance keeps it alive."""

    def __init__(self, name: str, member: Member) -> None:
        self.name, self.member = name, member

    def __set__(self, instance: Any, value: Any) -> None:
        if "_integers" not in vars(instance):
            raise _too_early(instance, self.name)
        try:
            instance._integers[self.member.slot] = to_slot(value, self.member.kind)
        except TypeError as error:
            raise TypeError(f"{type(instance).__name__}.{self.name}: {error}") from None
        instance.__dict__[self.name] = value


def to_slot(value: Any, kind: Any) -> Any:
    if type(kind) is StructType:  # `isinstance` is slow on Numba's types.
        if not isinstance(value, kind.cls):
            raise TypeError(f"expected a {kind.cls.__name__}, not {type(value).__name__}")
        return value.address
    if type(kind) is Pointer:
        if not isinstance(value, np.ndarray) or value.dtype != kind.element:
            found = getattr(value, "dtype", type(value).__name__)
            raise TypeError(f"expected an array of {kind.dtype}, not {found}")
        if not value.flags.c_contiguous:
            raise TypeError("expected a contiguous array")
        return value.ctypes.data
    return value


def _too_early(instance: Any, name: str) -> TypeError:
    return TypeError(f"{type(instance).__name__}.{name}: call super().__init__ before you set it")
