"""Classes whose fields and methods are shared by Python and compiled code.

An instance is a row of 8-byte slots: one per annotated field, and two per `@compiled` method, for
the addresses of its machine code and its Python function. Calls go through the slots, so each
method is compiled once, whatever it is combined with, and a subclass may override it in Python.
"""

import inspect
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Annotated, Any, ClassVar, cast, get_type_hints

import numpy as np
from numba import types

from replay_study.jit import mistakes
from replay_study.jit.arrays import POINTERS
from replay_study.jit.compiler import Function, MachineCode, compile_function
from replay_study.jit.fields import Fixed, Link, Scalar, to_slot
from replay_study.jit.lowering import Constants, Member, StructType, call_into_python
from replay_study.jit.supers import without_super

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
    """Compile a method of a `Struct`. Its annotations are its signature.

    Over `@abstractmethod`, it declares one that every subclass must have.
    """

    @wraps(method)
    def call(self: "Struct", *arguments: Any, **keywords: Any) -> Any:
        kinds = self.members[method.__name__].kind.args
        if keywords or len(arguments) != len(kinds):
            bound = inspect.signature(method).bind(self, *arguments, **keywords)
            bound.apply_defaults()
            arguments = bound.args[1:]
        return self._code[call].call(self.address, *map(to_slot, arguments, kinds))

    call.source = method  # type: ignore[attr-defined]
    return call  # type: ignore[return-value]


class Struct:
    """Base of compiled classes. A field starts at its value in the class, or else at zero."""

    members: ClassVar[dict[str, Member]] = {}
    constant_names: ClassVar[tuple[str, ...]] = ()
    _accessors: ClassVar[dict[str, Any]] = {}
    _own_defaults: ClassVar[dict[str, Any]] = {}
    _misspellings: ClassVar[dict[str, str]] = {}
    _supers: ClassVar[dict[str, tuple[type, str]]] = {}
    """The members that stand for `super().name` in a class."""

    def __init_subclass__(cls) -> None:
        parents = [base for base in cls.__bases__ if issubclass(base, Struct)]
        widest = max(parents, key=lambda base: len(base.members))
        mistakes.refuse_rival_parents(cls, widest, parents)
        cls.members, cls.constant_names = dict(widest.members), widest.constant_names
        cls._accessors, cls._supers = dict(widest._accessors), dict(widest._supers)
        # A plain mixin's body counts as part of the class that brings it in.
        inherited = {ancestor for parent in parents for ancestor in parent.__mro__}
        bodies = [base for base in reversed(cls.__mro__) if base not in inherited]
        homes = {name: base for base in reversed(cls.__mro__) for name in vars(base)}
        body = {name: vars(base)[name] for name, base in homes.items() if base in bodies}
        for base in bodies:
            for name, annotation in inspect.get_annotations(base, eval_str=True).items():
                _declare_field(cls, name, annotation)
        cls._own_defaults = {name: body[name] for name in cls._accessors if name in body}
        mistakes.refuse_bad_overrides(cls, body)
        cls._misspellings = mistakes.misspellings(cls, body, widest.members)
        for name, accessor in cls._accessors.items():
            setattr(cls, name, accessor)
        for name, method in body.items():
            if _is_compiled(method):
                _declare_method(cls, name, method)

    def __init__(self, **fields: Any) -> None:
        cls = cast(Any, type(self))
        for name, value in _defaults(cls).items():
            fields.setdefault(name, value.copy() if isinstance(value, np.ndarray) else value)
        fixed = [(name, self._accessors[name], fields.get(name)) for name in self.constant_names]
        constants = tuple((name, field.converted(value, cls)) for name, field, value in fixed)
        self._code, blank = _link(cls, constants)
        slots = blank.copy()
        slots[0] = id(self)  # The way back, for methods written in Python.
        self.address = slots.ctypes.data
        self._integers = slots.data
        self._reals = slots.view(np.float64).data
        for name, value in fields.items():
            setattr(self, name, value)

    def refuse_unset_fields(self) -> None:
        """Compiled code would crash on an array or struct that was never given."""
        label = type(self).__name__
        if "address" not in vars(self):
            raise TypeError(f"{label}.__init__ must call super().__init__")
        for name, accessor in self._accessors.items():
            if isinstance(accessor, Link) and name not in vars(self):
                raise TypeError(f"{label}.{name} is declared, but __init__ does not set it")


def _declare_field(cls: type[Struct], name: str, annotation: Any) -> None:
    kind, known = _numba_type(annotation), cls.members.get(name)
    if known and (known.kind != kind or (annotation == Constant) != (name in cls.constant_names)):
        raise TypeError(f"{cls.__name__}.{name} is declared again, as another type; rename it")
    if known or kind is None:  # Other attributes exist in Python only.
        return
    if name == "address" or name in vars(Struct):
        raise TypeError(f"{cls.__name__}.{name}: Struct itself uses that name; rename it")
    cls.members[name] = member = Member(_slot_count(cls), kind)
    accessor = Fixed if annotation == Constant else Scalar if annotation in _SCALARS else Link
    cls._accessors[name] = accessor(name, member)
    cls.constant_names += (name,) if annotation == Constant else ()


def _declare_method(cls: type[Struct], name: str, method: Any) -> None:
    if name not in vars(cls):
        raise TypeError(f"{method.__qualname__} is @compiled, so its class must be a Struct")
    if name not in cls.members:
        cls.members[name] = Member(_slot_count(cls), _signature(method.source))
    if "super" in method.source.__code__.co_names:
        method.source = without_super(method.source, partial(_declare_super, cls))


def _declare_super(cls: type[Struct], name: str) -> str:
    if name not in cls.members or not any(name in vars(base) for base in cls.__mro__[1:]):
        raise TypeError(f"{cls.__name__} calls super().{name}, which is no compiled method")
    spare = f"super {len(cls.__mro__)} {name}"
    cls.members.setdefault(spare, Member(_slot_count(cls), cls.members[name].kind))
    cls._supers[spare] = cls, name
    return spare


def _is_compiled(method: Any) -> bool:
    return inspect.isfunction(method) and hasattr(method, "source")


def _slot_count(cls: type[Struct]) -> int:
    return 1 + sum(1 + member.is_method for member in cls.members.values())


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
        name = names[kinds.index(None)]
        raise TypeError(f"{method.__qualname__} needs a compilable annotation for `{name}`")
    return result(*arguments)


@cache
def _defaults(cls: type[Struct]) -> dict[str, Any]:
    owns = (vars(base).get("_own_defaults", {}) for base in reversed(cls.__mro__))
    return {name: value for own in owns for name, value in own.items()}


class _Methods(dict[Any, MachineCode]):
    """Machine code by Python function. One that is overridden is compiled when `super()` asks."""

    def __init__(self, cls: Any, constants: Constants) -> None:
        self.cls, self.constants = cls, constants
        self.kept: list[Any] = []
        """The functions whose addresses are in the slots."""

    def __missing__(self, method: Any) -> MachineCode:
        name = method.__name__
        owner = next(base for base in self.cls.__mro__ if vars(base).get(name) is method)
        known = tuple(pair for pair in self.constants if pair[0] in owner.constant_names)
        return self.setdefault(method, _compile_method(owner, name, known))


@cache
def _link(cls: Any, constants: Constants) -> tuple[_Methods, Any]:
    """The machine code of a class's methods, and the slots of a new instance."""
    mistakes.refuse_missing_methods(cls)
    code, blank = _Methods(cls, constants), np.zeros(_slot_count(cls), np.int64)
    for name, value in constants:
        blank[cls.members[name].slot] = value
    for key, member in cls.members.items():
        if member.is_method:
            child, name = cls._supers.get(key, (None, key))
            bases = cls.__mro__[cls.__mro__.index(child) + 1 if child else 0 :]
            owner = next(base for base in bases if name in vars(base))
            method = vars(owner)[name]
            if _is_compiled(method):
                machine = code[method]
            else:
                machine = _compile_bridge(member.slot, member.kind)
            code.kept.append(method)
            blank[member.slot : member.slot + 2] = machine.address, id(method)
    return code, blank


@cache
def _compile_method(owner: type[Struct], name: str, constants: Constants) -> MachineCode:
    declared = owner.members[name].kind
    signature = declared.return_type(StructType(owner, constants), *declared.args)
    return compile_function(vars(owner)[name].source, signature, f"{owner.__name__}_{name}")


@cache
def _compile_bridge(slot: int, declared: Any) -> MachineCode:
    arguments = types.StarArgTuple.from_types([StructType(Struct), *declared.args])
    bridge = call_into_python(slot + 1, declared.return_type)
    return compile_function(bridge, declared.return_type(arguments), "bridge")
