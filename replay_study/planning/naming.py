"""A study's name, from its command."""

import hashlib
import re
from pathlib import Path

from replay_study.config.command import CommandConfig
from replay_study.config.compose import Composer
from replay_study.config.grid import compose
from replay_study.config.keys import get, spell
from replay_study.config.overrides import Axis
from replay_study.config.presets import preset_sweeps
from replay_study.config.schema import RunConfig
from replay_study.messages.errors import UsageError

_LONGEST = 100
_TASK_KEYS = ("experiment", "env", "env.id")
_BUDGET_KEYS = ("steps", "episodes", "env.max_episode_steps")


def study_path(command: CommandConfig, composer: Composer, axes: list[Axis]) -> Path:
    name = command.study or _derived_name(composer, axes)
    if Path(name).name != name or name == ".." or not name.isprintable():
        raise UsageError(f"study={name}: should be one folder's name; store= says where it goes")
    return Path(command.store).expanduser() / name


def _derived_name(composer: Composer, axes: list[Axis]) -> str:
    """The preset and environment, the keys that were set, and the budget.

    Only the task and the budget show their values. So more values or seeds extend a study, and
    a short trial lands elsewhere.
    """
    composed = compose(composer, axes)
    preset = composed["hydra"]["runtime"]["choices"].get("experiment") or composer.config_name
    swept = [axis for sweep in preset_sweeps(composer, composed) for axis in sweep]
    by_key = {axis.key: axis for axis in (axes if preset else swept + axes)}

    def values(key: str) -> str:
        return "+".join(sorted({_typed(value) for value in by_key[key].values}))

    task = [Path(composer.config_name).stem] if composer.config_name else []
    task += [Path(values("table")).stem] if "table" in by_key else []
    task += [values(key) for key in _TASK_KEYS if key in by_key]
    budget = [
        f"{key.rpartition('.')[2]}{values(key)}"
        for key in _BUDGET_KEYS
        if key in by_key and values(key) != _typed(get(composed, key))
    ]
    hidden = {*_TASK_KEYS, *_BUDGET_KEYS, *(axis.key for axis in swept if preset)}
    keys = sorted(
        key
        for key in by_key
        if key.partition(".")[0] in RunConfig.model_fields and key not in hidden
    )
    name = re.sub(r"[^\w.+-]", "_", "-".join(task + keys + budget) or "default", flags=re.ASCII)
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return name if len(name) <= _LONGEST else f"{name[: _LONGEST - 9]}-{digest}"


def _typed(value: object) -> str:
    return spell(value).replace("_", "") if str(value).replace("_", "").isdigit() else spell(value)
