"""What `--cfg`, `--help` and the like print, from the composer that plans use."""

import sys
from argparse import ArgumentParser, Namespace

from omegaconf import OmegaConf

from replay_study.config.compose import Composer, short_errors
from replay_study.config.grid import base_block, compose
from replay_study.config.hydra_internals import application
from replay_study.config.keys import FIELDS, field_of, get
from replay_study.config.overrides import LABEL_KEYS, Axis
from replay_study.config.presets import PRESET_KEYS
from replay_study.config.validate import validate_command, validate_run
from replay_study.messages.errors import UsageError

LISTINGS = ("help", "hydra_help", "cfg", "info", "shell_completion")


def print_listing(composer: Composer, parser: ArgumentParser, options: Namespace) -> None:
    if options.shell_completion:  # Its overrides are Hydra's own, or half typed.
        with application(composer.loader) as hydra:
            hydra.shell_completion(composer.primary, options.overrides)
        return
    axes = composer.parse(options.overrides)
    if options.cfg:
        sys.stdout.write(_config_text(composer, axes, options))
        return
    compose(composer, axes)  # For its short errors.
    options.overrides = [axis.text for axis in axes if len(axis.values) == 1]
    with short_errors(), application(composer.loader) as hydra:
        if options.info:
            hydra.show_info(options.info, composer.primary, options.overrides)
        else:
            show = hydra.app_help if options.help else hydra.hydra_help
            show(composer.primary, parser, options)


def _config_text(composer: Composer, axes: list[Axis], options: Namespace) -> str:
    """The config with its fixed overrides, and a comment for each that is swept."""
    fixed = [axis for axis in axes if len(axis.values) == 1 and axis.key not in LABEL_KEYS]
    composed, block = compose(composer, fixed), base_block(composer, axes)
    job = next(block.trees() if options.resolve else block.unresolved_trees())
    if not all(_is_known(axis.key) for axis in block.axes):
        validate_command(job)
        validate_run(job)  # One of the two names the key.
    job |= {key: composed[key] for key in PRESET_KEYS if composed.get(key)}
    own = {"hydra": composed["hydra"]}
    shown = {"job": job, "hydra": own, "all": own | job}[options.cfg]
    comments = [f"# and {axis.text.lstrip('+')}\n" for axis in axes if axis not in fixed]
    if options.package not in (None, "_global_"):
        shown, comments = get(shown, options.package), [f"# @package {options.package}\n"]
        if shown is None:
            raise UsageError(f"--package {options.package}: no such key")
        if not isinstance(shown, dict | list):
            return f"{shown}\n"
    return "".join(comments) + OmegaConf.to_yaml(shown)


def _is_known(key: str) -> bool:
    return bool(field_of(key)) or any(name.startswith(f"{key}.") for name in FIELDS)
