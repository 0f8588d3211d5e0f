"""Find all that a config's texts lead to: modules, a script's objects, data and packages."""

import hashlib
import importlib
import pickle
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any, NamedTuple

from replay_study.messages.errors import ContractError
from replay_study.usercode.code import SPEC, Code, holding, specs_in
from replay_study.usercode.data import Stamp, content_digest, stamp
from replay_study.usercode.fingerprint import Fingerprint
from replay_study.usercode.generators import sharing
from replay_study.usercode.importer import Imports
from replay_study.usercode.objects import (
    find_spec,
    is_unimportable,
    spec_parts,
    stock_digest,
    texts_in,
)
from replay_study.usercode.opened import Opened, watching
from replay_study.usercode.packages import GENERAL_TOOLS, Distributions, release
from replay_study.usercode.sources import Module, Reader, import_object, named_modules
from replay_study.usercode.state import refuse_patches


class Leads(NamedTuple):
    """Where to look."""

    names: list[str]
    """Settings that may be `module:Name`."""
    arguments: list[str]
    """Settings that may also be paths."""
    env_id: str | None = None
    modules: Collection[str] = ()
    """Those that were seen in use."""
    files: Collection[str] = ()
    """Those that were seen to be read."""

    def joined(self, other: "Leads") -> "Leads":
        texts = self.names + other.names, self.arguments + other.arguments
        found = {*self.modules, *other.modules}, {*self.files, *other.files}
        return Leads(*texts, self.env_id, *found)


class Seen(NamedTuple):
    """What no name leads to: the user's modules that are imported, and the files that are read."""

    modules: set[str]
    files: set[str]


class Gathered(NamedTuple):
    code: Code
    digest: str
    packages: tuple[str, ...]
    """Those whose versions are worth recording."""


class Gatherer:
    """One for each plan, so that all its runs see each file as it was at one moment."""

    def __init__(self) -> None:
        importlib.invalidate_caches()
        self._imported = set(sys.modules)
        self._reader, self._distributions = Reader(), Distributions()
        self._held: dict[str, tuple[Any, Fingerprint]] = {}
        self._pickles: dict[tuple[str, ...], bytes] = {}
        self._stamps: dict[str, Stamp | None] = {}
        self._outputs: set[str] = set()
        self._written: set[str] = set()
        self._imports: dict[tuple[str, ...], Imports] = defaultdict(Imports)
        self._imported_in_trial: set[str] = set()
        self.needs_workers = False
        """This process holds older code than was hashed, or may."""

    @contextmanager
    def trying(self, leads: Leads) -> Iterator[Seen]:
        """Runs the code as it was read. What it yields is complete afterwards."""
        held, pickled, seen = self._objects(leads), self._pickled(leads), Seen(set(), set())
        known, _ = self._reader.closure(self._roots(leads))

        def find(name: str) -> Module | None:
            if (module := self._reader.module(name)) and name not in known:
                seen.modules.add(name)
            return module

        with ExitStack() as stack:
            stack.enter_context(self._imports[tuple(known)].serving(known, find))
            is_users = known or b"__main__" in pickled
            opened = stack.enter_context(watching()) if is_users else Opened(set(), set())
            for name in sorted(known.keys() & _modules_of(held)):
                importlib.import_module(name)
            objects = {name: value for name, (value, _) in held.items()}
            if pickled and b"__main__" not in pickled:  # So that it names the new classes.
                objects = pickle.loads(pickled)
            stack.enter_context(holding(objects))
            stack.enter_context(sharing(known, Fingerprint(objects, is_unimportable).generators))
            yield seen
            self._imported_in_trial |= sys.modules.keys() & {*known, *seen.modules}
        for name, fresh in self._imports[tuple(known)].modules.items():
            if name in known and name in sys.modules:
                refuse_patches(known[name], sys.modules[name], fresh)
        self._written |= opened.written
        seen.files.update(opened.read - self._written)
        if seen.modules or opened.read:  # A module that keeps them would hide them the next time.
            del self._imports[tuple(known)]

    def watch(self, texts: Iterable[str]) -> None:
        """Call this before the user's code has had a chance to write to them."""
        self._stamps |= {text: stamp(text) for text in texts if text not in self._stamps}

    def changed(self) -> set[str]:
        """Since they were last looked at."""
        before = self._stamps
        self._stamps = {text: stamp(text) for text in before}
        return {text for text in before if before[text] != self._stamps[text]} - self._outputs

    def mark_outputs(self, texts: set[str]) -> None:
        self._outputs |= texts

    def gather(self, leads: Leads) -> Gathered:
        held = self._objects(leads)
        modules, libraries = self._reader.closure(self._roots(leads))
        extensions = [str(module.file) for module in modules.values() if module.source is None]
        self.watch(paths := [*self._arguments(leads), *extensions, *sorted(leads.files)])
        stamps = {text: self._stamps[text] for text in paths if text not in self._outputs}
        data = {text: content_digest(text, s) for text, s in stamps.items() if s is not None}
        suppliers = libraries - GENERAL_TOOLS
        releases = {name: str(release(name)) for name in self._distributions.of(suppliers)}
        first = [name for name in modules if name in self._imported_in_trial]
        first += ["torch"] * ("torch" in leads.modules)
        code = Code(modules, tuple(first), self._pickled(leads), data, releases)

        stock = stock_digest(held[SPEC][0]) if SPEC in held else ""
        sources = {name: module.source for name, module in modules.items()}
        prints = {name: seen.digest for name, (_, seen) in held.items()}
        whole = repr([sources, prints, list(data.values()), releases]).encode()
        is_stock = stock is not None and not code.is_users
        digest = str(stock) if is_stock else hashlib.sha256(whole).hexdigest()[:16]

        is_older = not self._imported.isdisjoint([*modules, *suppliers - sys.stdlib_module_names])
        self.needs_workers |= b"__main__" in code.objects or (is_older and code.is_users)
        used = self._distributions.of([*libraries, *_libraries_behind(leads.modules)])
        return Gathered(code, digest, tuple(used))

    def _objects(self, leads: Leads) -> dict[str, tuple[Any, Fingerprint]]:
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

    def _registration(self, env_id: str, name: str) -> dict[str, tuple[Any, Fingerprint]]:
        if (key := f"{name} {env_id}") not in self._held and (spec := find_spec(env_id)):
            limit = None if name == SPEC else spec.max_episode_steps  # That is in the config.
            self._held[key] = spec, Fingerprint((spec_parts(spec), limit), is_unimportable)
        return {name: self._held[key]} if key in self._held else {}

    def _pickled(self, leads: Leads) -> bytes:
        objects = {name: value for name, (value, _) in self._objects(leads).items()}
        key = (*objects, leads.env_id or "")
        if objects and key not in self._pickles:
            import cloudpickle

            try:
                self._pickles[key] = cloudpickle.dumps(objects)
            except Exception as error:
                raise ContractError(
                    f"workers cannot be sent it ({error}); move it to a module of its own"
                ) from error
        return self._pickles.get(key, b"")

    def _arguments(self, leads: Leads) -> list[str]:
        specs = [spec for spec, _ in specs_in(self._objects(leads))]
        return [*leads.arguments, *texts_in(list(map(spec_parts, specs)))]

    def _roots(self, leads: Leads) -> list[str]:
        held = _modules_of(self._objects(leads))
        return [*named_modules([*leads.names, *self._arguments(leads)]), *held, *leads.modules]


def _modules_of(held: dict[str, tuple[Any, Fingerprint]]) -> set[str]:
    return {module for _, seen in held.values() for module in seen.modules}


def _libraries_behind(modules: Iterable[str]) -> Iterator[str]:
    """What an installed environment has imported, as LunarLander has Box2D."""
    for name in modules:
        if name.partition(".")[0] != "replay_study" and name in sys.modules:
            parts = vars(sys.modules[name]).values()
            yield from (part.__name__ for part in parts if isinstance(part, ModuleType))
