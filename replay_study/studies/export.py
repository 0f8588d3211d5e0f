"""A study's runs, for other tools. Each function returns what to tell the user."""

import re
import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from replay_study.config.keys import spell
from replay_study.messages.errors import UsageError
from replay_study.messages.tables import as_text, with_encoding_mark
from replay_study.messages.wording import count, number
from replay_study.store.files import replacing
from replay_study.store.study import Study
from replay_study.studies.selection import distinguishing

_LOGS = {"episodes": "end_step", "diagnostics": "step", "evaluations": "step"}
_RUNS_AT_ONCE = 2000


def write_csv(study: Study, folder: Path) -> str:
    """A row per run, episode, reading or evaluation, each with the keys that vary."""
    about = _as_text(study.runs.set_index("run_id")[["seed", *distinguishing(study.runs)]])
    with replacing(folder / "runs.csv") as file:
        file.write(with_encoding_mark(_as_text(study.runs).to_csv(index=False)).encode())
    is_ascii = about.to_csv().isascii()
    for name in _LOGS:
        with replacing(folder / f"{name}.csv") as file:
            for i, part in enumerate(_parts(study)):
                rows = about.merge(getattr(part, name), on="run_id", suffixes=("", "_"))
                needs_mark = i == 0 and not (is_ascii and "".join(rows.columns).isascii())
                encoding = "utf-8-sig" if needs_mark else "utf-8"
                rows.to_csv(file, index=False, header=i == 0, encoding=encoding)
    return f"{count(len(study.runs), 'run')} in {folder / 'runs.csv'}, with their logs beside it"


def write_tensorboard(study: Study, folder: Path) -> str:
    if find_spec("tensorboardX") is None:
        raise UsageError("--tensorboard: needs `pip install tensorboardX`")
    from tensorboardX import SummaryWriter

    folder, keys = folder / "tensorboard", distinguishing(study.runs)
    for part in _parts(study):
        logs = {name: dict(iter(getattr(part, name).groupby("run_id"))) for name in _LOGS}
        for run in part.runs[part.runs["status"] != "failed"].to_dict("records"):
            own = folder / _file_name([f"{key}={spell(run[key])}" for key in keys]) / run["run_id"]
            shutil.rmtree(own, ignore_errors=True)  # TensorBoard would draw an earlier export too.
            with SummaryWriter(str(own)) as writer:
                for name, step in _LOGS.items():
                    rows = logs[name].get(run["run_id"], pd.DataFrame({step: []}))
                    values = rows.set_index(step).drop(
                        columns=["run_id", "episode"], errors="ignore"
                    )
                    for column, series in values.items():
                        for at, value in series.dropna().items():
                            writer.add_scalar(f"{name}/{column}", value, at)
    return f"See them with: tensorboard --logdir {folder}"


def write_animation(study: Study, folder: Path) -> str:
    from replay_study.studies.animation import play

    ranked = study.runs.dropna(subset="performance").sort_values("final_performance")
    saved = [run for run in ranked["run_id"] if run in study.saved_networks]
    if not saved:
        raise UsageError("--animation: no run has a saved network; use log.save_network=true")
    (first, *others), total, milliseconds = play(study, saved[-1])
    path = folder / f"{saved[-1]}.gif"
    with replacing(path) as file:
        first.save(file, "GIF", save_all=True, append_images=others, duration=milliseconds, loop=0)
    best = f", which ended highest of {len(saved):,}," if len(saved) > 1 else ""
    return f"{path} shows the run{best} in an episode that returned {number(total)}"


def _parts(study: Study) -> Iterator[Study]:
    """So that a large study's logs are never in memory at once."""
    ids = study.runs["run_id"].tolist()
    for start in range(0, max(len(ids), 1), _RUNS_AT_ONCE):
        yield study.select({"run_id": ids[start : start + _RUNS_AT_ONCE]})


def _as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Lists as they are typed, and no text that a spreadsheet would take for a formula."""

    def cell(value: object) -> object:
        if isinstance(value, tuple):
            return spell(value)
        return as_text(value) if isinstance(value, str) else value

    texts = frame.select_dtypes(exclude=["number", "bool", "datetimetz"])
    return frame.assign(**{name: column.astype(object).map(cell) for name, column in texts.items()})


def _file_name(settings: list[str]) -> str:
    return re.sub(r"[^\w.,=+-]", "_", ",".join(settings))[:150] or "all"
