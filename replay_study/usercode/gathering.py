"""Find all that a config's texts lead to: modules, a script's objects, data and packages."""

import hashlib
import importlib
import pickle
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from replay_study.messages.errors import ContractError
from replay_study.usercode import importer
from replay_study.usercode.code import SPEC, Code, holding
from replay_study.usercode.data import Stamp, content_digest, stamp
from replay_study.usercode.fingerprint import Fingerprint
from replay_study.usercode.generators import sharing
from replay_study.usercode.locations import is_users_file, is_users_module
from replay_study.usercode.objects import (
    find_spec,
    is_unimportable,
    spec_parts,
    stock_digest,
    texts_in,
)
from replay_study.usercode.packages import GENERAL_TOOLS, Distributions, release
from replay_study.usercode.sources import Module, Reader, import_object, named_modules


class Leads(NamedTuple):
    """Where to look."""

    names: list[str]
    """Settings that may be `module:Name`."""
    arguments: list[str]
    """Settings that may also be paths."""
    env_id: str | None = None
    modules: Collection[str] = ()
    """Those that were seen in use."""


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
        self._imported_in_trial: set[str] = set()
        self.needs_workers = False
        """This process holds older code than was hashed, or may."""

    @contextmanager
    def trying(self, leads: Leads) -> Iterator[set[str]]:
        """Runs the code as it was read. Yields the user's modules that it is seen to import."""
        held, surprises = self._objects(leads), set[str]()
        pickled = self._pickled(leads)
        known, _ = self._reader.closure(self._roots(leads))

        def find(name: str) -> Module | None:
            if (module := self._reader.module(name)) and name not in known:
                surprises.add(name)
            return module

        with importer.serving(find, _stale(known)):
            try:
                importer.register_again(known)
                objects = {name: value for name, (value, _) in held.items()}
                generators = [each for _, seen in held.values() for each in seen.generators]
                if pickled and b"__main__" not in pickled:  # So that it names the new classes.
                    objects = pickle.loads(pickled)
                with holding(objects), sharing(known, generators):
                    yield surprises
            finally:
                self._imported_in_trial = set(sys.modules)
                if surprises:  # So that they are seen again for the next config.
                    importer.forget()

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
        self.watch(paths := [*self._arguments(leads), *extensions])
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
            if leads.env_id not in self._held and (spec := find_spec(leads.env_id)):
                self._held[leads.env_id] = spec, Fingerprint(spec_parts(spec), is_unimportable)
            if leads.env_id in self._held:
                found[SPEC] = self._held[leads.env_id]
        return found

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
        spec = self._objects(leads).get(SPEC)
        return [*leads.arguments, *texts_in(spec_parts(spec[0]) if spec else ())]

    def _roots(self, leads: Leads) -> list[str]:
        held = [module for _, seen in self._objects(leads).values() for module in seen.modules]
        return [*named_modules([*leads.names, *self._arguments(leads)]), *held, *leads.modules]


def _stale(known: dict[str, Module]) -> list[str]:
    """The modules that must be imported anew, for the code that runs to be what was read."""
    loaded = [name for name in known if name in sys.modules and known[name].source is not None]
    if any(module.computes_imports for module in known.values()):
        names = [name for name, module in sys.modules.copy().items() if _is_source(module)]
        return [name for name in names if is_users_module(name)]  # So that each import is seen.
    return loaded if any(_is_edited(name, known[name]) for name in loaded) else []


def _is_edited(name: str, module: Module) -> bool:
    if (source := importer.source_of(name)) is not None:
        return source != module.source
    import psutil

    if getattr(sys.modules[name], "__file__", None) != module.file:
        return True
    started = psutil.Process().create_time() - 2  # File systems round their times.
    return bool(module.file and Path(module.file).stat().st_mtime > started)


def _is_source(module: Any) -> bool:
    file = str(getattr(module, "__dict__", {}).get("__file__"))
    return file.endswith(".py") and is_users_file(file)


def _libraries_behind(modules: Iterable[str]) -> Iterator[str]:
    """What an installed environment has imported, as LunarLander has Box2D."""
    for name in modules:
        if name.partition(".")[0] != "replay_study" and name in sys.modules:
            parts = vars(sys.modules[name]).values()
            yield from (part.__name__ for part in parts if isinstance(part, ModuleType))
