"""Numba cannot compile `super().name(...)`, so it is rewritten as a call through a spare slot."""

import ast
import linecache
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any


def without_super(function: Any, slot_for: Callable[[str], str]) -> Any:
    """A copy in which `super().name` is the attribute `slot_for(name)` of `self`."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    tree = ast.parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
    original = _twin(code, tree)
    if not original or (original.co_names, original.co_consts) != (code.co_names, code.co_consts):
        raise TypeError(f"{function.__qualname__} calls super(), so it needs its source in a file")

    lines = {line for _, _, line in code.co_lines()}
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Call(ast.Name("super")), name) if node.lineno in lines:
                own = ast.copy_location(ast.Name(code.co_varnames[0], ast.Load()), node.value)
                node.value, node.attr = own, slot_for(name)
    rewritten: Any = _twin(code, tree)
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in rewritten.co_freevars)
    copy = FunctionType(rewritten, function.__globals__, closure=closure)
    copy.__annotations__ = function.__annotations__
    return copy


def _twin(wanted: CodeType, tree: ast.Module) -> CodeType | None:
    found = [compile(tree, wanted.co_filename, "exec", dont_inherit=True)]
    for code in found:
        if (code.co_name, code.co_firstlineno) == (wanted.co_name, wanted.co_firstlineno):
            return code
        found += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return None
