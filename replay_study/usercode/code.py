"""All of a user's that a run needs, as it was when the run was given its id."""

import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from replay_study.messages.errors import ContractError
from replay_study.usercode import importer
from replay_study.usercode.data import Stamp, content_digest, stamp
from replay_study.usercode.fingerprint import Fingerprint
from replay_study.usercode.generators import sharing
from replay_study.usercode.locations import is_users_module, locate
from replay_study.usercode.objects import is_unimportable
from replay_study.usercode.packages import release
from replay_study.usercode.sources import SHIPPED, Module

SPEC = "spec"
"""The name of a Gymnasium registration among the objects."""

_data_seen: dict[str, str] = {}


class Code(NamedTuple):
    modules: dict[str, Module]
    first_imports: tuple[str, ...]
    """Imported before a run, so that its first run in a process is like any other."""
    objects: bytes
    """A pickled dictionary, for what a worker cannot import."""
    data: dict[str, str]
    """A hash of each file or folder."""
    releases: dict[str, str]
    """Of each package that supplies a part."""

    @property
    def is_users(self) -> bool:
        return bool(self.modules or self.data or self.releases or b"__main__" in self.objects)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Inside, this process runs just this code. It raises if the data or a package differs."""
        stamps = self._check_surroundings()
        own = [name for name, module in self.modules.items() if module.source is not None]
        loaded = [name for name in own if name in sys.modules]
        is_stale = any(importer.source_of(name) != self.modules[name].source for name in loaded)
        is_stale |= any(_data_seen.get(text, same) != same for text, same in self.data.items())
        _data_seen.update(self.data)
        with ExitStack() as stack:
            if self.is_users:
                stack.enter_context(importer.serving(self._find, loaded if is_stale else ()))
            stack.callback(self._refuse_changes, stamps)
            for name in self.first_imports:
                import_module(name)
            importer.register_again(self.modules)
            objects, generators = _unpickled(self.objects, repr(self.modules))
            stack.enter_context(holding(objects))
            stack.enter_context(sharing(self.modules, generators))
            yield

    def _find(self, name: str) -> Module | None:
        if name not in self.modules and is_users_module(name) and locate(name):
            raise ContractError(
                f"the module {name} is imported in mid-run by a computed name, so it is no part "
                "of this run's id; name it in an import statement"
            )
        return self.modules.get(name)

    def _check_surroundings(self) -> dict[str, Stamp | None]:
        for name, planned in self.releases.items():
            if (found := release(name)) not in (planned, None):
                raise ContractError(
                    f"{name} is {found} here, and the run was planned for {planned}"
                )
        stamps = {text: stamp(text) for text in self.data}
        for text, files in stamps.items():
            if files is None or content_digest(text, files) != self.data[text]:
                raise ContractError(_changed(text, "since the run was planned"))
        return stamps

    def _refuse_changes(self, stamps: dict[str, Stamp | None]) -> None:
        for text, files in stamps.items():
            if stamp(text) != files:
                importer.forget()  # A module may have kept what it read.
                raise ContractError(_changed(text, "during the run"))


NO_CODE = Code({}, (), b"", {}, {})


@contextmanager
def holding(objects: dict[str, Any]) -> Iterator[None]:
    """Inside, a config's names find these objects."""
    with ExitStack() as stack:
        if spec := objects.get(SPEC):
            from gymnasium import registry

            if spec.id in registry:
                stack.callback(registry.__setitem__, spec.id, registry[spec.id])
            registry[spec.id] = spec
        stack.callback(SHIPPED.clear)
        SHIPPED.update(objects)
        yield


@lru_cache(maxsize=1)
def _unpickled(objects: bytes, _modules: str) -> tuple[dict[str, Any], list[Any]]:
    found = pickle.loads(objects) if objects else {}
    return found, Fingerprint(found, is_unimportable).generators


def _changed(text: str, when: str) -> str:
    return (
        f"{text} has changed {when}, and the run's id is that of its old content. "
        "If it is an output, give it to an argument whose name starts with output_"
    )
