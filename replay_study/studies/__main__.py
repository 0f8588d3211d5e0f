"""`python -m replay_study.studies {list,show,drop,merge,export} ...`"""

import argparse
import sys
import warnings
from pathlib import Path

from replay_study.messages.console import printing_anywhere, say
from replay_study.messages.errors import UsageError


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    if rest and ("conditions" not in options or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    elif rest:  # Those that follow a flag.
        options.conditions += rest
    from replay_study.studies import commands  # After --help, which should be instant.

    settings = vars(options)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            return getattr(commands, f"{settings.pop('command')}_command")(**settings) or 0
    except BrokenPipeError:
        raise
    except (UsageError, OSError) as error:
        say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        say("\nStopped. Nothing is lost; the same command finishes the job.")
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m replay_study.studies")
    parser.description = "Look after studies. A study is given by its folder, or by its name."
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str, conditions: str | None = None) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=purpose, description=purpose)
        if name != "list":
            own.add_argument("study", type=Path)
        if conditions:
            example = "which runs, such as tau=4,8 'seed=range(5)' arm=baseline status=failed"
            own.add_argument("conditions", nargs=conditions, metavar="KEY=VALUE", help=example)
        return own

    add = command("list", "list the studies in a store").add_argument
    add("store", nargs="?", type=Path, help="by default the one that commands write to")
    command("show", "show a study's commands, scores and missing runs", "*")
    add = command(
        "drop", "move runs out of a study, to where merge can fetch them", "+"
    ).add_argument
    add("--dry-run", action="store_true", help="only say what would be removed")
    add = command("merge", "add other studies' runs and histories to a study").add_argument
    add("others", nargs="+", type=Path, metavar="other", help="is left as it is")
    add = command("export", "write runs in other formats; by default as CSV", "*").add_argument
    add("--csv", action="store_true", help="runs, episodes, diagnostics and evaluations")
    add("--tensorboard", action="store_true", help="a log for each run")
    add("--animation", action="store_true", help="a GIF of the best run that has a saved network")
    add("--to", type=Path, metavar="FOLDER", help="by default the study's export/")
    return parser


if __name__ == "__main__":
    with printing_anywhere():
        exit_status = main()
    sys.exit(exit_status)
