"""Hydra's composition, without its global state. Plans, `--cfg` and plugins all go through it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from hydra.core.object_type import ObjectType
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from replay_study.config.hydra_internals import Loader
from replay_study.config.keys import Tree
from replay_study.config.overrides import Axis, parse_overrides
from replay_study.messages.errors import UsageError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds its own copy; a checkout reads the live one beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


class Composer:
    """Composes once per list of overrides: each time takes as long as thousands of updates."""

    def __init__(self, config_dir: str | None = None, config_name: str | None = None) -> None:
        self._folder = None if config_dir is None else Path(config_dir).expanduser().resolve()
        if self._folder and not self._folder.is_dir():
            raise UsageError(f"--config-dir {config_dir}: no such folder")
        self.config_dir = str(self._folder) if self._folder else None
        self.config_name = config_name
        self.primary = (config_name or "config").removesuffix(".yaml")
        self.loader = Loader(CONF, self._folder)
        self._composed: dict[tuple[str, ...], Tree] = {}

    def compose(self, overrides: Sequence[str]) -> Tree:
        """The config, with its `hydra` node and with interpolations unresolved."""
        key = tuple(overrides)
        if key not in self._composed:
            with short_errors():
                try:
                    config = self.loader.load_configuration(
                        self.primary, list(overrides), RunMode.MULTIRUN
                    )
                except MissingConfigException as error:
                    raise UsageError(self._missing(error)) from None
            self._composed[key] = cast(Tree, OmegaConf.to_container(config))
        return self._composed[key]

    def parse(self, overrides: Sequence[str]) -> list[Axis]:
        with short_errors():
            return parse_overrides(overrides, self.loader)

    def choices(self, group: str) -> list[str]:
        return self.loader.get_group_options(group, ObjectType.CONFIG)

    def _missing(self, error: MissingConfigException) -> str:
        path = str(error.missing_cfg_file)
        group, _, name = path.partition("/")
        if self._folder and (misnamed := self._folder / f"{path}.yml").exists():
            return f"{misnamed}: Hydra reads only files that end in .yaml"
        if group == "env" and re.search(r"-v\d+$|:", path):
            return f"env={name}: for a Gymnasium id, write env=gymnasium env.id={name}"
        options = f"; choose from {', '.join(error.options)}" if error.options else ""
        return f"no config {path}{options}"


def resolve(tree: Tree) -> Tree:
    with short_errors():
        config = OmegaConf.create(tree)
        return cast(Tree, OmegaConf.to_container(config, resolve=True))


@contextmanager
def short_errors() -> Iterator[None]:
    """Keep the cause of what Hydra, OmegaConf or YAML refuse, and drop the rest."""
    try:
        yield
    except UsageError:
        raise
    except (HydraException, OmegaConfBaseException, YAMLError, ValueError, OSError) as error:
        cause = re.split(r"\nSee https|\n\s*full_key", str(error) or str(error.__cause__))[0]
        raise UsageError(" ".join(cause.split())) from None
