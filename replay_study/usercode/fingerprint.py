"""A hash of objects as they are in memory, code included, that is the same in every process.

A pickle would not do: it holds paths, line numbers, random tags and the order of sets.
"""

import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from opcode import opmap
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...), range)
_INCIDENTAL = {"__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_ENV_ID = re.compile(r"[\w/.-]{1,200}-v\d+")
_GENERATORS = {"numpy.Generator", "numpy.RandomState", "random.Random", "torch.Generator"}


def is_generator(value: object) -> bool:
    kind = type(value)
    return f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}" in _GENERATORS


class Fingerprint:
    """A function, class or module is hashed by its name, unless `looks_inside` says otherwise."""

    def __init__(self, value: object, looks_inside: Callable[[Any], bool]) -> None:
        self.modules: set[str] = set()
        """Those of all the functions, classes and modules that it met."""
        self.generators: list[Any] = []
        """Random generators in globals and classes. A run seeds them, so no state is hashed."""
        self.env_ids: set[str] = set()
        """The texts in it that look like a Gymnasium id."""
        self._looks_inside = looks_inside
        self._seen: dict[int, tuple[int, object]] = {}
        self.digest = self._hash(value).hex()[:16]

    def _hash(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            if type(value) is str and _ENV_ID.fullmatch(value):
                self.env_ids.add(value)
            content = value if isinstance(value, bytes) else ascii(value).encode()
        elif type(value) in (tuple, list):
            is_new = type(value) is tuple or self._is_new(value)
            content = b"".join(map(self._hash, value)) if is_new else self._place(value)
        elif type(value) in (set, frozenset):
            alone = (Fingerprint(item, self._looks_inside) for item in value)
            parts = sorted(alone, key=lambda part: part.digest)
            self.modules.update(*(part.modules for part in parts))
            content = "".join(part.digest for part in parts).encode()
        else:
            content = self._hash(self._parts(value)) if self._is_new(value) else self._place(value)
        return hashlib.sha256(type(value).__name__.encode() + content).digest()

    def _is_new(self, value: object) -> bool:
        place = len(self._seen)
        return self._seen.setdefault(id(value), (place, value))[0] == place

    def _place(self, value: object) -> bytes:
        return b"%d" % self._seen[id(value)][0]

    def _parts(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return (value.__name__,)
        if isinstance(value, FunctionType | type):
            self.modules.add(value.__module__ or "")
            if not self._looks_inside(value):
                return value.__module__, value.__qualname__
            return self._of_class(value) if isinstance(value, type) else self._of_function(value)
        if isinstance(value, CodeType):
            names = value.co_names, value.co_varnames, value.co_freevars
            counts = value.co_argcount, value.co_kwonlyargcount
            return value.co_code, value.co_consts, value.co_exceptiontable, names, counts
        if type(value) in (dict, MappingProxyType):
            return tuple(value.items())
        return self._of_instance(value)

    def _of_function(self, function: FunctionType) -> tuple[Any, ...]:
        codes = list(_nested(function.__code__))
        names = sorted({name for code in codes for name in code.co_names})
        read = sorted({name for code in codes for name in _globals_read(code)})
        used = self._shared({name: function.__globals__.get(name) for name in read})
        cells = [_contents(cell) for cell in function.__closure__ or ()]
        modules = [part for part in (*used.values(), *cells) if isinstance(part, ModuleType)]
        for module in modules:  # The list grows, for `package.module.NAME`.
            if self._looks_inside(module):
                found = {name: vars(module)[name] for name in names if name in vars(module)}
                used |= {f"{module.__name__}.{name}": part for name, part in found.items()}
                modules += [m for m in found.values() if type(m) is ModuleType and m not in modules]
        defaults = function.__defaults__, function.__kwdefaults__
        return function.__code__, used, cells, defaults, vars(function)

    def _of_class(self, cls: type) -> tuple[Any, ...]:
        names = sorted(vars(cls).keys() - _INCIDENTAL)
        attributes = self._shared({name: vars(cls)[name] for name in names})
        if not attributes.get("__annotations__"):  # Reading them makes an empty one appear.
            attributes.pop("__annotations__", None)
        return cls.__qualname__, cls.__bases__, attributes

    def _shared(self, namespace: dict[str, Any]) -> dict[str, Any]:
        self.generators += filter(is_generator, namespace.values())
        return {name: type(v) if is_generator(v) else v for name, v in namespace.items()}

    def _of_instance(self, value: Any) -> tuple[Any, ...]:
        torch, numba = sys.modules.get("torch"), sys.modules.get("numba")
        if torch and isinstance(value, torch.Tensor):
            raw = value.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy()
            return str(value.dtype), tuple(value.shape), raw, value.requires_grad
        if isinstance(value, np.ndarray):
            data = value.tolist() if value.dtype.hasobject else value.tobytes()
            return str(value.dtype), value.shape, data
        if numba and isinstance(value, numba.types.Type):
            cls = getattr(value, "cls", None)  # A `Struct`, whose layout is compiled in.
            return str(value), cls, getattr(cls, "members", None)
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, cached_property):
            return (value.func,)
        if "__wrapped__" in getattr(value, "__dict__", ()) or type(value) in _METHOD_KINDS:
            return type(value), value.__wrapped__, getattr(value, "targetoptions", None)
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # It cannot be pickled, so it reaches no worker and no compiled code.
            return (type(value),)
        if isinstance(recipe, str):
            return type(value), recipe
        return tuple(list(part) if isinstance(part, Iterator) else part for part in recipe)


_METHOD_KINDS = (staticmethod, classmethod)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _globals_read(code: CodeType) -> Iterator[str]:
    """`dis` would do, but it would slow every start."""
    high = 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == opmap["LOAD_GLOBAL"]:
            yield code.co_names[(high | low) >> 1]
        elif operation == opmap["LOAD_NAME"]:
            yield code.co_names[high | low]
        high = (high | low) << 8 if operation == opmap["EXTENDED_ARG"] else 0


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # Not yet assigned.
        return None
