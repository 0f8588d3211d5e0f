"""Find all the code that a config's texts lead to: modules, a script's objects and packages."""

import hashlib
import importlib
import sys
from collections.abc import Collection, Iterable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from replay_study.messages.errors import ContractError
from replay_study.usercode.code import SPEC, Code, specs_in
from replay_study.usercode.fingerprint import Fingerprint
from replay_study.usercode.inputs import Inputs, digest
from replay_study.usercode.locations import is_users_module
from replay_study.usercode.objects import (
    find_spec,
    is_unimportable,
    spec_parts,
    stock_digest,
    texts_in,
)
from replay_study.usercode.packages import GENERAL_TOOLS, Distributions, release
from replay_study.usercode.sources import Reader, import_object, named_modules

Held = dict[str, tuple[Any, Fingerprint]]


class Leads(NamedTuple):
    """Where to look."""

    names: list[str]
    """Settings that may be `module:Name`."""
    arguments: list[str]
    """Settings that may also be paths."""
    env_id: str | None = None
    modules: Collection[str] = ()
    """Those that a trial saw in use."""

    def joined(self, other: "Leads") -> "Leads":
        texts = self.names + other.names, self.arguments + other.arguments
        return Leads(*texts, self.env_id, {*self.modules, *other.modules})


class Gathered(NamedTuple):
    code: Code
    source: str
    """One hash of it all, for an id."""
    inputs: Inputs
    """A hash of each part."""
    packages: tuple[str, ...]
    """Those whose versions are worth recording."""


class Gatherer:
    """One for each plan, so that all its runs see each module as it was at one moment."""

    def __init__(self) -> None:
        importlib.invalidate_caches()
        self._imported = set(sys.modules)
        self._reader, self._distributions = Reader(), Distributions()
        self._held: Held = {}
        self._pickles: dict[tuple[str, ...], bytes] = {}
        self.needs_workers = False
        """This process holds older code than was hashed, or may."""

    def gather(self, leads: Leads) -> Gathered:
        held = self._objects(leads)
        specs = [spec_parts(spec) for spec, _ in specs_in(held)]
        arguments = [*leads.arguments, *texts_in(specs)]
        roots = [*named_modules([*leads.names, *arguments]), *leads.modules]
        roots += [module for _, seen in held.values() for module in seen.modules]
        modules, libraries = self._reader.closure(roots)
        suppliers = libraries - GENERAL_TOOLS - sys.stdlib_module_names
        releases = {name: str(release(name)) for name in self._distributions.of(suppliers)}
        arguments += [str(module.file) for module in modules.values() if module.source is None]
        code = Code(
            modules,
            self._pickled(held, leads.env_id),
            tuple(releases.items()),
            frozenset(suppliers),
            tuple(arguments),
            tuple(name for name in (*modules, "torch") if name in leads.modules),
        )

        own = {f"module {name}": digest(module.source or b"") for name, module in modules.items()}
        for name, (value, seen) in held.items():
            own[f"object {value.id if name.startswith(SPEC) else name}"] = seen.digest
        # This form keeps the ids of the MinAtar games.
        source = hashlib.sha256(repr([own, {}, [], releases]).encode()).hexdigest()[:16]
        inputs = own | {f"package {name}": version for name, version in releases.items()}
        stock = stock_digest(held[SPEC][0]) if SPEC in held else ""
        if stock is not None and not code.is_users:
            source, inputs = stock, {}

        is_older = not self._imported.isdisjoint([*modules, *suppliers])
        self.needs_workers |= b"__main__" in code.objects or (is_older and code.is_users)
        used = self._distributions.of([*libraries, *_libraries_behind(leads.modules)])
        return Gathered(code, source, inputs, tuple(used))

    def _objects(self, leads: Leads) -> Held:
        texts = [text for text in (*leads.names, *leads.arguments) if text != leads.env_id]
        found = {}
        for text in (text for text in texts if text.startswith("__main__:")):
            if text not in self._held:
                value = import_object(text)
                self._held[text] = value, Fingerprint(value, is_unimportable)
            found[text] = self._held[text]
        if leads.env_id and leads.env_id.rpartition(":")[0] in ("", "__main__"):
            found |= self._registration(leads.env_id, SPEC)
        waiting = list(found.values())
        for _, seen in waiting:  # The list grows: a script's factory may make its other ids.
            for env_id in sorted(seen.env_ids):
                if (name := f"{SPEC} {env_id}") not in found:
                    found |= (more := self._registration(env_id, name))
                    waiting += more.values()
        return found

    def _registration(self, env_id: str, name: str) -> Held:
        if env_id not in self._held and (spec := find_spec(env_id)):
            parts = spec_parts(spec), spec.max_episode_steps
            self._held[env_id] = spec, Fingerprint(parts, is_unimportable)
        return {name: self._held[env_id]} if env_id in self._held else {}

    def _pickled(self, held: Held, env_id: str | None) -> bytes:
        key = (*held, env_id or "")
        if held and key not in self._pickles:
            import cloudpickle

            try:
                self._pickles[key] = cloudpickle.dumps({name: v for name, (v, _) in held.items()})
            except Exception as error:
                raise ContractError(
                    f"workers cannot be sent it ({error}); move it to a module of its own"
                ) from error
        return self._pickles.get(key, b"")


def _libraries_behind(modules: Iterable[str]) -> Iterator[str]:
    """What an installed environment has imported, as LunarLander has Box2D."""
    for name in modules:
        if name.partition(".")[0] != "replay_study" and name in sys.modules:
            parts = vars(sys.modules[name]).values()
            names = (part.__name__ for part in parts if isinstance(part, ModuleType))
            yield from (each for each in names if not is_users_module(each))
