"""Classes whose fields and methods are shared by Python and compiled code.

An instance is a row of 8-byte slots: one per annotated field, and two per `@compiled` method, for
the addresses of its machine code and its Python function. Calls go through the slots, so each
method is compiled once, whatever it is combined with, and a subclass may override it in Python.
"""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Annotated, Any, ClassVar, cast, get_type_hints

import numpy as np
from numba import types

from replay_study.jit.arrays import POINTERS, Pointer
from replay_study.jit.compiler import Function, MachineCode, compile_function
from replay_study.jit.lowering import Constants, Member, StructType, call_into_python

Constant = Annotated[int, "constant"]
"""A field that is fixed at construction and compiled into the methods of its class."""

_SCALARS = {
    int: types.int64,
    Constant: types.int64,
    float: types.float64,
    bool: types.boolean,
    type(None): types.void,
}


def compiled(method: Function) -> Function:
    """Compile a method of a `Struct`. Its annotations are its signature."""

    @wraps(method)
    def call(self: "Struct", *arguments: Any) -> Any:
        signature = self.members[method.__name__].kind
        raw = map(_to_slot, arguments, signature.args)
        return self._code[method.__name__].call(self.address, *raw)

    call.source = method  # type: ignore[attr-defined]
    return call  # type: ignore[return-value]


class Struct:
    """Base of compiled classes. Fields start at zero; `Struct.__init__` sets those it is given."""

    members: ClassVar[dict[str, Member]] = {}
    constant_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls.members = dict(cls.members)
        for name, annotation in inspect.get_annotations(cls, eval_str=True).items():
            kind = _numba_type(annotation)
            if kind is not None:  # Other attributes exist in Python only.
                cls.members[name] = member = Member(_slot_count(cls), kind)
                setattr(cls, name, (_Scalar if annotation in _SCALARS else _Link)(name, member))
                cls.constant_names += (name,) if annotation == Constant else ()
        for name, method in vars(cls).items():
            if hasattr(method, "source") and name not in cls.members:
                cls.members[name] = Member(_slot_count(cls), _signature(method.source))

    def __init__(self, **fields: Any) -> None:
        constants = tuple((name, int(fields[name])) for name in self.constant_names)
        self._code, blank = _link(cast(Any, type(self)), constants)
        slots = blank.copy()
        slots[0] = id(self)  # The way back, for methods written in Python.
        self.address = slots.ctypes.data
        self._integers = slots.data
        self._reals = slots.view(np.float64).data
        for name, value in fields.items():
            setattr(self, name, value)


class _Scalar:
    def __init__(self, _name: str, member: Member) -> None:
        self.slot = member.slot
        self.view = "_reals" if member.kind == types.float64 else "_integers"
        self.convert = {types.float64: float, types.boolean: bool}.get(member.kind, int)

    def __get__(self, instance: Struct | None, _owner: type) -> Any:
        if instance is None:
            return self
        return self.convert(instance.__dict__[self.view][self.slot])

    def __set__(self, instance: Struct, value: Any) -> None:
        instance.__dict__[self.view][self.slot] = self.convert(value)


class _Link:
    """An array or struct: the slot holds its address, and the instance keeps it alive."""

    def __init__(self, name: str, member: Member) -> None:
        self.name, self.member = name, member

    def __set__(self, instance: Struct, value: Any) -> None:
        instance._integers[self.member.slot] = _to_slot(value, self.member.kind)
        instance.__dict__[self.name] = value


def _slot_count(cls: type[Struct]) -> int:
    return 1 + sum(1 + member.is_method for member in cls.members.values())


def _to_slot(value: Any, kind: Any) -> Any:
    if isinstance(kind, StructType):
        if not isinstance(value, kind.cls):
            raise TypeError(f"expected a {kind.cls.__name__}, not {type(value).__name__}")
        return value.address
    if isinstance(kind, Pointer):
        if value.dtype != kind.element or not value.flags.c_contiguous:
            raise TypeError(f"expected a contiguous array of {kind.dtype}, not {value.dtype}")
        return value.ctypes.data
    return value


def _numba_type(annotation: Any) -> Any:
    if inspect.isclass(annotation) and issubclass(annotation, Struct):
        return StructType(annotation)
    return (_SCALARS | POINTERS).get(annotation)


def _signature(method: Callable[..., Any]) -> Any:
    """Without `self`."""
    hints = get_type_hints(method)
    names = [*list(inspect.signature(method).parameters)[1:], "return"]
    *arguments, result = kinds = [_numba_type(hints.get(name)) for name in names]
    if None in kinds:
        raise TypeError(f"{method.__qualname__} needs compilable annotations throughout")
    return result(*arguments)


@cache
def _link(cls: Any, constants: Constants) -> tuple[dict[str, MachineCode], Any]:
    """The machine code of a class's methods, and the slots of a new instance."""
    code, blank = {}, np.zeros(_slot_count(cls), np.int64)
    for name, member in cls.members.items():
        if member.is_method:
            owner: Any = next(base for base in cls.__mro__ if name in vars(base))
            known = tuple(pair for pair in constants if pair[0] in owner.constant_names)
            code[name] = _compile_method(owner, name, known)
            blank[member.slot : member.slot + 2] = code[name].address, id(vars(owner)[name])
    return code, blank


@cache
def _compile_method(owner: type[Struct], name: str, constants: Constants) -> MachineCode:
    declared = owner.members[name].kind
    label = f"{owner.__name__}_{name}"
    if source := getattr(vars(owner)[name], "source", None):
        signature = declared.return_type(StructType(owner, constants), *declared.args)
        return compile_function(source, signature, label)
    arguments = types.StarArgTuple.from_types([StructType(owner), *declared.args])
    bridge = call_into_python(owner.members[name].slot + 1, declared.return_type)
    return compile_function(bridge, declared.return_type(arguments), label)
