"""Read a command line as Hydra does, and send it the right way."""

from collections.abc import Sequence
from pathlib import Path

from hydra._internal.utils import get_args_parser

from replay_study.command.stock_hydra import (
    call_hydra,
    plugins_in,
    refuse_hydra_settings,
    sweep_with_plugins,
)
from replay_study.command.sweep import sweep
from replay_study.config.compose import Composer
from replay_study.config.grid import compose
from replay_study.messages.errors import UsageError
from replay_study.planning.plan import make_plan

_LISTINGS = ("help", "hydra_help", "cfg", "info", "shell_completion")


def run_command(arguments: Sequence[str]) -> tuple[Path | None, int]:
    """Returns the study, unless the command only asked Hydra something, and the failures."""
    parser = get_args_parser()
    parser.prog = "python -m replay_study"
    options = parser.parse_intermixed_args(arguments)
    overrides = [*options.overrides]
    flags = [argument for argument in arguments if argument not in overrides]
    if any(getattr(options, name) for name in _LISTINGS):
        call_hydra([*overrides, *flags])
        return None, 0
    if options.config_path:
        raise UsageError("--config-path: use --config-dir, which adds your folder to the built-in")
    if options.package or options.resolve or options.experimental_rerun:
        raise UsageError("--package and --resolve go with --cfg; to rerun, repeat the command")

    composer = Composer(options.config_dir, options.config_name)
    axes = composer.parse(overrides)
    if plugins_in(compose(composer, axes)):
        flags = [flag for flag in flags if flag not in ("-r", "--run")]
        return sweep_with_plugins(composer, overrides, flags, list(arguments))
    refuse_hydra_settings(axes)
    plan = make_plan(composer, axes)
    return plan.path, sweep(plan, list(arguments))
