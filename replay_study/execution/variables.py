"""Environment variables, for the processes that an executor starts."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def worker_variables() -> dict[str, str]:
    """For a worker that sees this machine's files."""
    return ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


@contextmanager
def variables_set_to(variables: Mapping[str, str]) -> Iterator[None]:
    """All of them, for a library that starts its processes with this one's."""

    def put(wanted: Mapping[str, str]) -> None:
        for name in os.environ.keys() - wanted.keys():
            del os.environ[name]
        os.environ.update(wanted)

    before = dict(os.environ)
    put(variables)
    try:
        yield
    finally:
        put(before)
