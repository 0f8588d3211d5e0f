"""The matrix product's tiles must fit this CPU's registers."""

import re

import pytest
from numba import njit
from support import needs_fused_multiply_add

from replay_study.jit import Floats
from replay_study.jit.arrays import POINTERS
from replay_study.jit.matrices import product
from replay_study.jit.operands import Matrix, Panels

pytestmark = needs_fused_multiply_add

MULTIPLY_ADD = re.compile(r"\b(?:vfmadd|fmla)")
SPILL = re.compile(r"vmov\w+\s+%[yz]mm\d+, .*\(%r[sb]p\)|\bst[rp]\s+q\d+, .*\[sp")


def inner_loops(columns):
    """Blocks of assembly that multiply, add and jump back to their own start."""

    def multiply(out, left, right, rows, depth):
        own = Panels(out, columns, 16)
        product(own, own, Matrix(left, 512, 1), Panels(right, 16, 8192), rows, depth, columns, 1)

    function = njit(multiply, error_model="numpy", _nrt=False)
    floats, count = POINTERS[Floats], function.typeof_pyval(1)
    function.compile((floats, floats, floats, count, count))
    (assembly,) = function.inspect_asm().values()
    blocks = re.findall(r"^(\.?LBB\w+):\n((?:(?!\.?LBB).*\n)*)", assembly, re.M)
    loops = (re.match(rf"(?s).*{label}\n", body) for label, body in blocks)
    return [loop[0] for loop in loops if loop and MULTIPLY_ADD.search(loop[0])]


@pytest.mark.parametrize("columns", [32, 48, 128])
def test_no_tile_spills(columns):
    loops = inner_loops(columns)
    assert len(loops) >= 3
    assert not [line for loop in loops for line in loop.splitlines() if SPILL.search(line)]


def test_a_tile_that_is_too_large_would_be_seen_to_spill(monkeypatch):
    monkeypatch.setattr("replay_study.jit.matrices.tiles_for", lambda rows: {8: 8})
    assert any(map(SPILL.search, inner_loops(128)))
