"""The installed packages that supply a user's parts."""

import hashlib
import sys
from collections.abc import Iterable
from importlib import metadata

from replay_study.usercode.locations import STACK, locate

GENERAL_TOOLS = {"hydra", "matplotlib", "omegaconf", "pandas", "pyarrow", "pydantic", "scipy"}
GENERAL_TOOLS |= {"seaborn", "tqdm", "yaml", *STACK}
"""They come with this package. Their versions are recorded, and are no part of an id."""


class Distributions:
    """Looks each top-level module up once."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = {"replay_study": [], "__main__": []}
        self._index: dict[str, list[str]] | None = None

    def of(self, modules: Iterable[str]) -> list[str]:
        tops = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
        for top in tops - self._names.keys():
            self._names[top] = self._look_up(top)
        return sorted({name for top in tops for name in self._names[top]})

    def _look_up(self, top: str) -> list[str]:
        if not top or not locate(top):
            return []
        for found in metadata.distributions(name=top):
            return [found.name]
        self._index = self._index or dict(metadata.packages_distributions())  # Slow, so last.
        return self._index.get(top, [])


def release(name: str) -> str | None:
    """Its version. One that was built from a folder or a repository adds a hash of its files."""
    for found in metadata.distributions(name=name):
        if found.read_text("direct_url.json") is None:
            return found.version
        lines = (found.read_text("RECORD") or "").splitlines()
        own = [
            line for line in lines if not any(s in line for s in (".dist-info/", ".pyc,", "../"))
        ]
        return f"{found.version} {hashlib.sha256(repr(sorted(own)).encode()).hexdigest()[:8]}"
    return None
