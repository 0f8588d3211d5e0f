"""Machine code on disk: one file for each key, with a checksum.

Numba's own cache looks only at a function's file, as it is on disk, and shares an index between
CPUs that two processes can write at once.
"""

import hashlib
import os
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from replay_study.usercode.fingerprint import Fingerprint
from replay_study.usercode.locations import STACK
from replay_study.usercode.sources import source_digest

_CHECKSUM_BYTES = 32


def _engine_files() -> dict[str, bytes]:
    package, parts = Path(__file__).parents[1], ("codegen", "graph", "jit", "networks", "training")
    files = sorted(path for part in parts for path in (package / part).rglob("*.py"))
    return {str(path): path.read_bytes() for path in files if path.is_file()}


_ENGINE = _engine_files()
"""Read as the engine is imported, so that a later edit cannot lend its name to this code."""


def is_ours(function: FunctionType) -> bool:
    return function.__module__.startswith("replay_study.")


def cache_key(function: FunctionType, signature: Any) -> str:
    """Covers the function and all that it uses as they are in memory, which is what Numba reads."""

    def is_unknown(part: Any) -> bool:
        module = part.__name__ if isinstance(part, ModuleType) else part.__module__ or ""
        top = module.partition(".")[0]
        if top in STACK or top in sys.stdlib_module_names:  # Their versions stand for them.
            return part is function or (isinstance(part, FunctionType) and bool(part.__closure__))
        return not isinstance(part, type) or hasattr(part, "__members__")

    kinds = str(signature) if is_ours(function) else (*signature.args, signature.return_type)
    # The source also covers what is registered with Numba and never named, as an overload is.
    parts = surroundings(), function, kinds, source_digest(function.__module__)
    return Fingerprint(parts, is_unknown).digest


class SavedBytes:
    """One file of the cache. One that cannot be read or written is only a miss."""

    def __init__(self, name: str) -> None:
        self._file, self._name = (folder := _folder()) and folder / f"{name}.nbc", name.encode()

    def read(self) -> bytes | None:
        with suppress(OSError):
            content = self._file.read_bytes() if self._file else b""
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == self._checksum(payload):
                return payload
        return None

    def write(self, payload: bytes) -> None:
        if not self._file:
            return
        draft = self._file.with_suffix(f".{uuid.uuid4().hex[:8]}")
        with suppress(OSError):
            draft.write_bytes(self._checksum(payload) + payload)
            draft.replace(self._file)
        with suppress(OSError):
            draft.unlink()

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._name + payload).digest()


class CacheFile(NullCache):
    """What a Numba dispatcher asks."""

    def __init__(self, name: str, is_ours: bool) -> None:
        self._saved, self._is_ours = SavedBytes(name), is_ours

    def load_overload(self, _signature: Any, context: Any) -> Any:
        if self._is_ours:  # It links to nothing else, and Numba's registries are slow to import.
            rtsys.initialize(context)
        else:
            context.refresh()
        with suppress(Exception):
            if payload := self._saved.read():
                return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, _signature: Any, result: Any) -> None:
        with suppress(Exception):
            if not result.library.has_dynamic_globals and _engine_files() == _ENGINE:
                self._saved.write(dumps(result._reduce()))


@cache
def surroundings() -> str:
    """A hash of the engine, the libraries and the CPU."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    cpu = cpu_target.target_context.codegen().magic_tuple()
    prefixes = ("NUMBA_OPT", "NUMBA_BOUNDS", "NUMBA_DEBUGINFO", "NUMBA_LOOP", "NUMBA_SLP")
    options = sorted(pair for pair in os.environ.items() if pair[0].startswith(prefixes))
    return hashlib.sha256(
        b"".join([repr((versions, cpu, options)).encode(), *_ENGINE.values()])
    ).hexdigest()


@cache
def _folder() -> Path | None:
    """Numba's choice: `NUMBA_CACHE_DIR`, else beside this file, else the user's cache folder."""
    try:
        return Path(CompileResultCacheImpl(cache_key).locator.get_cache_path())
    except RuntimeError:
        return None
