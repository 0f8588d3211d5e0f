"""The compile cache serves its key's code, or nothing."""

import subprocess
import sys
from pathlib import Path

from support import ENVIRONMENT, command

CALLER = """
import callee
from replay_study.jit import Struct, compiled

class Asker(Struct):
    @compiled
    def ask(self) -> int:
        return callee.answer()
"""
CALLEE = """
from replay_study.jit import inline
ANSWER = 1

@inline
def answer():
    return ANSWER
"""
ASK = """
import caller
{}
asker = caller.Asker()
print(asker.ask(), len(asker._code[caller.Asker.ask].owner.stats.cache_hits))
"""


def ask(first="", **settings):
    """The answer, and whether it came from the cache."""
    for name, text in (("caller.py", CALLER), ("callee.py", CALLEE)):
        if not Path(name).exists():
            Path(name).write_text(text)
    settings = ENVIRONMENT | {"NUMBA_CACHE_DIR": "cache"} | settings
    output = subprocess.check_output([sys.executable, "-Bc", ASK.format(first)], env=settings)
    return tuple(map(int, output.split()))


def test_code_is_filed_under_what_was_compiled():
    edit = f"open('callee.py', 'w').write({CALLEE.replace('= 1', '= 2')!r})"
    assert ask(first=edit) == (1, 0)
    assert ask() == (2, 0)
    assert ask(first="caller.callee.ANSWER = 3") == (3, 0)
    assert ask() == (2, 1)


def test_each_cpu_has_its_own_file_and_a_damaged_one_is_rebuilt():
    ask()
    (own,) = Path("cache").rglob("*.nbc")
    assert ask(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == (1, 0)
    (other,) = set(Path("cache").rglob("*.nbc")) - {own}
    for damage in (own.read_bytes()[:-99], other.read_bytes()):
        own.write_bytes(damage)
        assert ask() == (1, 0)
    assert ask() == (1, 1)


def test_with_no_writable_folder_it_compiles_all_the_same():
    Path("file").touch()
    only = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    assert ask(NUMBA_CACHE_DIR="file/cache", **only) == (1, 0)


def test_a_second_run_of_the_engine_compiles_nothing():
    script = """
import support
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    support.trained("env=gymnasium env.id=CartPole-v1 steps=10 log.evaluate_every=5")
print(len(recorder.buffer))
"""
    counts = [
        subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT) for _ in "12"
    ]
    assert int(counts[1]) == 0


def test_a_disabled_compiler_is_named(tmp_path):
    output = command(tmp_path, "steps=10", status=2, env=ENVIRONMENT | {"NUMBA_DISABLE_JIT": "1"})
    assert output.startswith("error: NUMBA_DISABLE_JIT is set")
