"""Hydra's composition and override grammar, without its global state."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, cast

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Transformer
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from replay_study.config.keys import Tree
from replay_study.messages.errors import UsageError

MAX_RUNS = 5_000_000

_PACKAGE = Path(__file__).parents[1]
# A wheel holds its own copy; a checkout reads the live one beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


class Axis(NamedTuple):
    """One override, with each value that it sweeps."""

    key: str
    values: Sequence[Any]
    overrides: Sequence[str] | None
    """One per value, for a change that only Hydra can make, such as the choice in a group."""
    is_searched: bool = False
    """An interval, whose values a sweeper picks."""


class _Folder(FileConfigSource):
    """Hydra misses `# @package _global_` after a comment or a byte-order mark, so it is implied."""

    @staticmethod
    def scheme() -> str:
        return "conf"

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        with short_errors(f"{file}: "):
            result = super().load_config(config_path)
        if not result.config:
            raise UsageError(f"{file}: the file sets nothing")
        if config_path.startswith("experiment/"):
            result.header["package"] = "_global_"
        return result


class Composer:
    """Composes once per list of overrides: each time takes as long as thousands of updates."""

    def __init__(self, config_dir: str | None = None, config_name: str | None = None) -> None:
        search_path = create_config_search_path(f"conf://{CONF}")
        SourcesRegistry.instance().register(_Folder)
        if config_dir is not None:
            if not Path(config_dir).is_dir():
                raise UsageError(f"--config-dir {config_dir}: no such folder")
            search_path.prepend("command-line", f"conf://{Path(config_dir).resolve()}")
        setup_globals()
        if version.getbase() is None:
            version.setbase("1.3")
        self.config_dir, self.config_name = config_dir, config_name
        self._loader = ConfigLoaderImpl(search_path)
        self._parser = OverridesParser.create(self._loader)
        self._composed: dict[tuple[str, ...], Tree] = {}

    def compose(self, overrides: Sequence[str]) -> Tree:
        """The config, with its `hydra` node and with interpolations unresolved."""
        key = tuple(overrides)
        if key not in self._composed:
            with short_errors():
                config = self._loader.load_configuration(
                    self.config_name or "config", list(overrides), RunMode.MULTIRUN
                )
            self._composed[key] = cast(Tree, OmegaConf.to_container(config))
        return self._composed[key]

    def parse(self, overrides: Sequence[str]) -> list[Axis]:
        axes: dict[str, Axis] = {}
        for text in overrides:
            with short_errors(f"{text}: "):
                axis = self._axis(self._parser.parse_overrides([text])[0])
            if axis.key in axes:
                raise UsageError(f"{axis.key} is given twice; to sweep it, write {axis.key}=a,b")
            if not axis.values and not axis.is_searched:
                raise UsageError(f"{text}: the sweep is empty")
            if len(axis.values) > MAX_RUNS:
                raise UsageError(f"{text}: more than the limit of {MAX_RUNS:,} runs")
            axes[axis.key] = axis
        return list(axes.values())

    def choices(self, group: str) -> list[str]:
        return self._loader.get_group_options(group, ObjectType.CONFIG)

    def _axis(self, override: Override) -> Axis:
        key = override.key_or_group
        if override.is_interval_sweep():
            return Axis(key, [], None, is_searched=True)
        values: list[Any]
        if override.is_sweep_override():
            elements = list(islice(override.sweep_iterator(), MAX_RUNS + 1))
            values = [Override._convert_value(element) for element in elements]
        else:
            elements, values = [], [override.value()]
        is_group = self._loader.repository.group_exists(key)
        is_merged = any(isinstance(value, dict) for value in values)
        if not (is_group or is_merged or override.is_delete() or override.is_hydra_override()):
            return Axis(key, values, None)
        if is_merged and key.endswith(".kwargs"):
            return Axis(key, values, None)
        name = override.get_key_element()
        if is_group and override.is_add() and key == "experiment":
            name = key  # Hydra's docs add this group with a plus; here it is in the defaults.
        texts = [f"{name}={Transformer.str(element)}" for element in elements]
        return Axis(key, values, texts or [str(override.input_line).replace(f"+{key}", name, 1)])


def resolve(tree: Tree) -> Tree:
    with short_errors():
        config = OmegaConf.create(tree)
        return cast(Tree, OmegaConf.to_container(config, resolve=True))


@contextmanager
def short_errors(prefix: str = "") -> Iterator[None]:
    """Keep the cause of what Hydra, OmegaConf or YAML refuse, and drop the rest."""
    try:
        yield
    except MissingConfigException as error:
        options = f"; choose from {', '.join(error.options)}" if error.options else ""
        raise UsageError(f"{prefix}no config {error.missing_cfg_file}{options}") from None
    except OverrideParseException as error:
        reason = str(error).splitlines()[0].replace("LexerNoViableAltException", "cannot read")
        raise UsageError(f"{prefix}should be key=value or key=a,b ({reason})") from None
    except UsageError:
        raise
    except (HydraException, OmegaConfBaseException, YAMLError, ValueError, OSError) as error:
        cause = re.split(r"\nSee https|\n\s*full_key", str(error) or str(error.__cause__))[0]
        raise UsageError(prefix + " ".join(cause.split())) from None
