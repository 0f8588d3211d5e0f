"""`python -m replay_study.figures [STUDY_PATH ...]`"""

import argparse
import gc
import io
import math
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from replay_study.figures.stamp import Stamp
from replay_study.messages.console import printing_anywhere
from replay_study.messages.errors import UsageError
from replay_study.store.manifest import MANIFEST

if TYPE_CHECKING:
    from replay_study.config.compose import Composer

_FOR_ONE_FIGURE = ("width", "height", "colour", "no_caption")


def main() -> int:
    given = _parser().parse_intermixed_args()
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    status = 0
    try:
        _refuse_ignored(given)
        options, studies = _analysis_options(given), _find_studies(given.studies)
        if given.output and len(studies) > 1:
            raise UsageError(f"--output takes one study, and there are {len(studies)}; name one")
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    for study in studies:
        try:
            if given.output:
                _export(study, options, given)
            else:
                _refresh(study, options, given)
        except (UsageError, OSError) as error:  # The other studies are still drawn.
            print(f"error: {error}", file=sys.stderr)
            status = 2
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m replay_study.figures", description="Draw studies and write their reports."
    )
    add = parser.add_argument
    many: dict[str, Any] = {"action": "append", "default": []}
    add("studies", nargs="*", type=Path, help="studies, or folders of them; by default the store")
    add(
        "--score",
        choices=["performance", "final", "evaluation"],
        default="performance",
        help="the mean return of the whole run, that of its last tenth, or its last evaluation",
    )
    add("--baseline", **many, metavar="KEY=VALUE", help="may be repeated")
    add("--threshold", type=finite, help="the return that a run should reach")
    add("--margin", type=positive, help="differences within it count as none")
    add("--interval", choices=["t", "bootstrap"], default="t", help="for each mean")
    add("--smooth", type=int, metavar="N", help="curves show the mean of N steps, or N episodes")
    add("--all", action="store_true", help="draw every figure, even with several environments")

    add = parser.add_argument_group("one figure or table for a paper").add_argument
    add("--output", type=Path, metavar="FILE", help="a .pdf, .png or .svg figure, or a .tex table")
    add("--figure", metavar="NAME", help="which figure; by default learning_curves")
    add("--where", **many, metavar="KEY=VALUES", help="only these runs; may be repeated")
    add("--line", **many, nargs="+", metavar=("LABEL", "KEY=VALUE"), help="may be repeated")
    add("--colour", **many, help="once for each line")
    add("--width", type=positive, help="in inches")
    add("--height", type=positive, help="in inches")
    add("--no-caption", action="store_true", help="leave the caption to the paper")
    return parser


def finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def positive(text: str) -> float:
    if (value := finite(text)) <= 0:
        raise ValueError(text)
    return value


def _refuse_ignored(given: argparse.Namespace) -> None:
    unused: tuple[str, ...]
    if not given.output:
        unused, reason = ("figure", "where", "line", *_FOR_ONE_FIGURE), "needs --output FILE"
    elif given.output.suffix == ".tex":
        unused, reason = ("all", "figure", "smooth", *_FOR_ONE_FIGURE), "does not apply to a table"
    elif given.output.suffix in (".pdf", ".png", ".svg"):
        unused, reason = ("all",), "does not apply to one figure"
    else:
        raise UsageError(f"--output {given.output}: should end in .pdf, .png, .svg or .tex")
    for name in unused:
        if getattr(given, name):
            raise UsageError(f"--{name.replace('_', '-')} {reason}")


def _analysis_options(given: argparse.Namespace) -> dict[str, Any]:
    baseline = _conditions(given.baseline)
    for key, values in baseline.items():
        if len(values) != 1:
            raise UsageError(f"--baseline {key}: give one value")
    lines = {label: _conditions(conditions) for label, *conditions in given.line}
    if len(lines) < len(given.line) or not all(lines.values()):
        raise UsageError("--line needs a label of its own, then its runs: --line DQN tau=1")
    plain = ("score", "threshold", "margin", "interval", "smooth")
    return {name: getattr(given, name) for name in plain} | {
        "baseline": {key: values[0] for key, values in baseline.items()},
        "where": _conditions(given.where),
        "lines": lines,
    }


def _composer() -> "Composer":
    from replay_study.config.compose import Composer  # Hydra is slow to import, and seldom needed.

    return Composer()


def _conditions(overrides: list[str]) -> dict[str, list[Any]]:
    axes = _composer().parse(overrides) if overrides else []
    return {axis.key: list(axis.values) for axis in axes}


def _find_studies(folders: list[Path]) -> list[Path]:
    studies = []
    for given in folders or [Path(_composer().compose([])["store"])]:
        folder = given.expanduser()
        found = sorted([*folder.glob(MANIFEST)] or folder.glob(f"*/{MANIFEST}"))
        if not found:
            raise UsageError(f"{folder} holds no study; make one with python -m replay_study")
        studies += [manifest.parent for manifest in found]
    return studies


def _refresh(path: Path, options: dict[str, Any], given: argparse.Namespace) -> None:
    stamp = Stamp(path, (options, given.all))
    if stamp.is_current():
        print(f"{path / 'report.html'} is up to date")
        return
    from replay_study.analysis import Options  # These take seconds, so only when there is work.
    from replay_study.figures.publish import publish
    from replay_study.store.study import open_study

    written = publish(open_study(path), Options(**options), given.all)
    stamp.renew(written)
    figures = sum(file.suffix == ".pdf" for file in written)
    print(f"{path / 'report.html'}, with {figures} figures in {path / 'figures'}")


def _export(path: Path, options: dict[str, Any], given: argparse.Namespace) -> None:
    from replay_study.figures import paper

    output, content = given.output.expanduser(), io.BytesIO()
    if output.suffix == ".tex":
        content.write(paper.latex_table(path, **options).encode())
    else:
        looks = {"width": given.width, "height": given.height, "colours": given.colour}
        name, caption = given.figure or "learning_curves", not given.no_caption
        figure = paper.figure(path, name, caption=caption, **looks, **options)
        figure.savefig(content, format=output.suffix[1:], dpi=300)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(content.getvalue())
    print(output)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # At the usual rate, collecting takes a sixth of the time.
    try:
        with printing_anywhere():
            exit_status = main()
        gc.freeze()  # Else Python walks every object once more as it ends.
        sys.exit(exit_status)
    except KeyboardInterrupt:
        sys.exit(130)
