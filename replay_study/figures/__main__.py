"""`python -m replay_study.figures [STUDY_PATH ...]`"""

import argparse
import math
import sys
import warnings
from pathlib import Path
from typing import Any

from replay_study.config.compose import Composer
from replay_study.figures.stamp import Stamp
from replay_study.messages.errors import UsageError
from replay_study.store.manifest import MANIFEST


def main() -> int:
    options = vars(_parser().parse_intermixed_args())
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    status = 0
    try:
        options["baseline"] = _parse_baseline(options["baseline"])
        studies = _find_studies(options.pop("studies"))
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    for study in studies:
        try:
            _refresh(study, options)
        except (UsageError, OSError) as error:  # The other studies are still drawn.
            print(f"error: {error}", file=sys.stderr)
            status = 2
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m replay_study.figures", description="Draw studies and write their reports."
    )
    add = parser.add_argument
    add("studies", nargs="*", type=Path, help="studies, or folders of them; by default the store")
    add("--baseline", action="append", default=[], metavar="KEY=VALUE", help="may be repeated")
    add("--threshold", type=finite, help="the return that a run should reach")
    add("--margin", type=positive, help="differences within it count as none")
    add("--interval", choices=["t", "bootstrap"], default="t", help="for each mean")
    return parser


def finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def positive(text: str) -> float:
    if (value := finite(text)) <= 0:
        raise ValueError(text)
    return value


def _parse_baseline(overrides: list[str]) -> dict[str, Any]:
    axes = Composer().parse(overrides) if overrides else []
    for axis in axes:
        if len(axis.values) != 1:
            raise UsageError(f"--baseline {axis.key}: give one value")
    return {axis.key: axis.values[0] for axis in axes}


def _find_studies(folders: list[Path]) -> list[Path]:
    studies = []
    for given in folders or [Path(Composer().compose([])["store"])]:
        folder = given.expanduser()
        found = sorted([*folder.glob(MANIFEST)] or folder.glob(f"*/{MANIFEST}"))
        if not found:
            raise UsageError(f"{folder} holds no study; make one with python -m replay_study")
        studies += [manifest.parent for manifest in found]
    return studies


def _refresh(path: Path, options: dict[str, Any]) -> None:
    stamp = Stamp(path, options)
    if stamp.is_current():
        print(f"{path / 'report.html'} is up to date")
        return
    from replay_study.analysis import Options  # These take seconds, so only when there is work.
    from replay_study.figures.publish import publish
    from replay_study.store.study import open_study

    written = publish(open_study(path), Options(**options))
    stamp.renew(written)
    figures = sum(file.suffix == ".pdf" for file in written)
    print(f"{path / 'report.html'}, with {figures} figures in {path / 'figures'}")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
