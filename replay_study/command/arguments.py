"""Read a command line as Hydra does, and send it the right way."""

from collections.abc import Sequence
from pathlib import Path

from replay_study.command.listings import LISTINGS, print_listing
from replay_study.config.compose import Composer
from replay_study.config.grid import compose
from replay_study.config.hydra_internals import get_args_parser
from replay_study.messages.errors import UsageError
from replay_study.planning.machine import refuse_beyond_ulimits


def run_command(arguments: Sequence[str]) -> tuple[Path | None, int]:
    """Returns the study, unless the command only asked Hydra something, and the failures."""
    parser = get_args_parser()
    parser.prog = "python -m replay_study"
    options, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        raise UsageError(
            f"{unknown[0]}: no such flag; write a setting as key=value, with no dashes"
        )
    if options.config_path:
        raise UsageError("--config-path: use --config-dir, which adds your folder to the built-in")
    composer = Composer(options.config_dir, options.config_name)
    if any(getattr(options, name) for name in LISTINGS):
        print_listing(composer, parser, options)
        return None, 0
    if options.package or options.resolve or options.experimental_rerun:
        raise UsageError("--package and --resolve go with --cfg; to rerun, repeat the command")

    refuse_beyond_ulimits()
    axes = composer.parse(options.overrides)
    composed = compose(composer, axes)

    # Only now, so that a listing or a slip of the keys does not wait for Numba and Arrow.
    from replay_study.command import stock_hydra
    from replay_study.command.sweep import sweep
    from replay_study.planning.plan import make_plan

    if stock_hydra.plugins_in(composed):
        return stock_hydra.sweep_with_plugins(composer, axes, list(arguments))
    stock_hydra.refuse_hydra_settings(axes)
    plan = make_plan(composer, axes)
    return plan.path, sweep(plan, list(arguments))
