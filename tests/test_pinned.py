"""Released configurations keep their ids and their bits, on every CPU."""

import subprocess
import sys

import gymnasium
import pinned
import pytest
from support import ENVIRONMENT, IS_ARM, needs_fused_multiply_add

pytestmark = needs_fused_multiply_add

BUILDS = {
    "AVX2": (
        {
            "NUMBA_CPU_NAME": "haswell",
            "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
            "ATEN_CPU_CAPABILITY": "avx2",
        },
        "",
    ),
    "AVX-512's tiles": (
        {"NUMBA_CACHE_DIR": "cache"},
        "from replay_study.jit import blocking; blocking.cpu_features = lambda: {'avx512f'}",
    ),
}


@pytest.mark.parametrize("overrides", pinned.PINS)
def test_ids_and_bits_are_those_of_the_release(overrides):
    if "Taxi-v4" in overrides and "Taxi-v4" not in gymnasium.registry:
        pytest.skip("needs a later Gymnasium")
    if "minatar" in overrides:
        pytest.importorskip("minatar")
    assert pinned.fingerprint(overrides) == pinned.PINS[overrides]


@pytest.mark.skipif(IS_ARM, reason="builds for x86")
@pytest.mark.parametrize("build", BUILDS)
def test_other_cpus_give_the_same_bits(build):
    settings, preamble = BUILDS[build]
    script = f"{preamble}\nimport runpy; runpy.run_module('pinned', run_name='__main__')"
    command = [sys.executable, "-c", script, "4"]
    assert subprocess.check_output(command, env=ENVIRONMENT | settings, text=True) == ""
