"""Everything that touches Hydra's private parts. `tests/test_hydra.py` fails if they change."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.default_element import ResultDefault
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

from replay_study.config.files import read_config_file
from replay_study.config.keys import Tree, leaves
from replay_study.config.precedence import Source, lost_settings

__all__ = ["Loader", "application", "get_args_parser", "is_basic", "parsed_value"]

_OWN_RULE = re.compile(r"replay/([\w.]+:[\w.]+)")
"""`replay=module:Class` needs no file of its own."""
_OUR_DEFAULTS = {
    "hydra.job.chdir": False,
    "hydra.sweeper.direction": "maximize",
    "hydra.sweeper.max_failure_rate": 1.0,
}
"""In place of Hydra's and Optuna's. A job keeps its folder, and a failed run ends no search."""


class _Folder(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "conf"

    def is_config(self, config_path: str) -> bool:
        return bool(_OWN_RULE.fullmatch(config_path)) or super().is_config(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        if rule := _OWN_RULE.fullmatch(config_path):
            settings, package = {"defaults": ["uniform", "_self_"], "name": rule[1]}, None
        else:
            file = Path(self.path, self._normalize_file_name(config_path))
            settings, package = read_config_file(file)
        header = {"package": "_global_" if config_path.startswith("experiment/") else package}
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(settings), header)


class Loader(ConfigLoaderImpl):
    """Hydra's loader, with our reading of files and our precedence between them."""

    def __init__(self, built_in: Path, users: Path | None) -> None:
        search_path = create_config_search_path(f"conf://{built_in}")
        SourcesRegistry.instance().register(_Folder)
        if users is not None:
            search_path.prepend("command-line", f"conf://{users}")
        setup_globals()
        if version.getbase() is version._UNSPECIFIED_:  # Otherwise the caller is a Hydra program.
            version.setbase("1.3")
        super().__init__(search_path)

    def is_group(self, key: str) -> bool:
        return self.repository.group_exists(key)

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: Any
    ) -> DictConfig:
        parents = {default.config_path: default.parent for default in defaults}
        sources, written = [], set[str]()
        for default in defaults:
            path, package = str(default.config_path), default.package or ""
            loaded = repo.load_config(path)
            if loaded.provider == "hydra" or loaded.path.startswith("structured://"):
                continue  # It is Hydra's or a plugin's own.
            settings = cast(Tree, OmegaConf.to_container(loaded.config))
            settings.pop("defaults", None)
            written.update(key for key, _ in leaves(settings, package))
            if not path.startswith("hydra/"):
                sources.append(Source(path, tuple(_ancestors(path, parents)), package, settings))
        config = super()._compose_config_from_defaults_list(defaults, repo)
        for key, value in lost_settings(sources).items():
            OmegaConf.update(config, key, value, merge=False)
        for key, value in _OUR_DEFAULTS.items():
            section, _, name = key.rpartition(".")
            if key not in written and name in OmegaConf.select(config, section, default=()):
                OmegaConf.update(config, key, value)
        return config


def _ancestors(path: str, parents: dict[Any, Any]) -> Iterator[str]:
    while path := parents.get(path, ""):
        yield path


@contextmanager
def application(loader: Loader) -> Iterator[Any]:
    """What `@hydra.main` drives, for help, listings and plugins."""
    from hydra._internal.hydra import Hydra

    hydra, outer = Hydra("replay_study", loader), GlobalHydra.instance()
    before, outer.hydra = outer.hydra, hydra
    try:
        yield hydra
    finally:
        GlobalHydra.instance().hydra = before


def parsed_value(override: Override) -> Any:
    """Unlike `override.value()`, it tells quoted text from bare words."""
    return override._value


def is_basic(plugin: Tree) -> bool:
    """Whether a launcher or sweeper is the one that Hydra comes with."""
    return bool(plugin["_target_"].startswith("hydra._internal."))
