"""`make papers`: run the studies behind the docs, then write their tables, figures and claims."""

import argparse
import io
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from PIL import Image

import replay_study
from docs.scripts import plasticity, rainbow, study_1, study_2
from docs.scripts.blocks import DOCS, fill
from replay_study.analysis import Options, analyse
from replay_study.analysis.content import Chart
from replay_study.figures.publish import export_chart
from replay_study.figures.tables import to_csv, to_markdown
from replay_study.store.study import Study

EXAMPLES = f"--config-dir={DOCS.parent / 'examples/conf'}"


class Source(NamedTuple):
    arguments: list[str]
    runs: int
    charts: list[str]
    baseline: dict[str, Any] | None = None
    narrowed: dict[str, dict[str, Any]] | None = None
    """For a chart that shows only some of the runs, what they have in common."""


def _sensitivities(*keys: str) -> list[str]:
    return [f"sensitivity_{key}" for key in keys]


SOURCES = {
    "tau": Source(["tau=1,2,4,8,16,32", "seeds=30"], 180, []),
    "replay_frequency": Source(
        ["experiment=replay_frequency"],
        1500,
        [
            *("distribution", "learning_curves", "tolerance_mean", "tolerance_median"),
            "performance_by_tau",
            *_sensitivities(
                "optimizer.lr", "replay.batch_size", "replay.capacity", "target.period"
            ),
        ],
    ),
    "target_rules": Source(
        ["experiment=target_rules"],
        1080,
        _sensitivities("target", "target.unit"),
        baseline={"optimizer.lr": 0.01},
    ),
    "cartpole_hyperparameters": Source(
        ["experiment=cartpole_hyperparameters"],
        370,
        [
            "performance_by_budget",
            *_sensitivities("replay.capacity", "agent.gamma"),
            *("curves_by_optimizer.lr", "curves_by_optimizer.schedule"),
            *("curves_by_replay.batch_growth", "sensitivity_replay.batch_size"),
        ],
        narrowed={"performance_by_budget": study_2.BASE},
    ),
    "cartpole_torch_defaults": Source(study_2.TORCH_DEFAULTS, 20, []),
    "plasticity": Source([EXAMPLES, "experiment=milder"], 1260, []),
    "rainbow": Source(["experiment=rainbow"], 480, []),
}
PAGES = {
    "replay-frequency.md": (study_1.blocks, ["replay_frequency", "target_rules", "tau"]),
    "cartpole.md": (study_2.blocks, ["cartpole_hyperparameters"]),
}


def main() -> None:
    parser = argparse.ArgumentParser("make papers")
    parser.add_argument("--store", type=Path, default=Path("multirun"))
    parser.add_argument(
        "--run", nargs="*", choices=SOURCES, default=list(SOURCES), help="only these"
    )
    options = parser.parse_args()
    for name in options.run:
        replay_study.run([*SOURCES[name].arguments, f"store='{options.store}'", f"study={name}"])
    folders = {name: options.store / name for name in SOURCES}
    studies = {name: replay_study.load(path) for name, path in folders.items() if path.is_dir()}
    figures = {name: _export(name, study) for name, study in studies.items()}
    for page, (blocks, names) in PAGES.items():
        if names[0] in studies:  # Else the page keeps what an earlier run wrote.
            stored = [name for name in names if name in studies]
            content = blocks([studies[name] for name in stored])
            content["figures"] = "".join(figures[name] for name in stored)
            fill(DOCS / page, {**content, "runs": _run_counts(names, studies)})
    if study := studies.get("cartpole_torch_defaults"):
        fill(DOCS / "cartpole.md", study_2.torch_defaults([study]))
    for name, script in {"plasticity": plasticity, "rainbow": rainbow}.items():
        if study := studies.get(name):
            fill(DOCS / f"{name}.md", script.blocks(study))
            for figure, chart in script.charts(study).items():
                _save(chart, f"figures/{figure}.png")


def _export(name: str, study: Study) -> str:
    """Write the per-run table and the figures, and return the Markdown that shows them."""
    settings = ["environment", "arm", "tau"] if study.runs["arm"].notna().any() else study.swept
    columns = ["seed", *settings, "status", "performance", "final_performance", "samples"]
    (DOCS / "data" / f"{name}.csv").write_text(
        to_csv(study.runs[columns].round({"performance": 3, "final_performance": 3}))
    )
    source = SOURCES[name]
    charts = _charts(study, source) if source.charts else {}
    for wanted, common in (source.narrowed or {}).items():
        charts[wanted] = _charts(study.select(common), source)[wanted]
    shown = ""
    for chart in (charts[wanted] for wanted in source.charts if wanted in charts):
        _save(chart, file := f"figures/{name}-{chart.name}.png")
        shown += f"![{chart.title}]({file})\n"
    return shown


def _save(chart: Chart, file: str) -> None:
    image = Image.open(io.BytesIO(export_chart(chart).files["png"])).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(DOCS / file, optimize=True)


def _charts(study: Study, source: Source) -> dict[str, Chart]:
    return analyse(study, Options(baseline=source.baseline or {})).charts


def _run_counts(names: list[str], studies: dict[str, Study]) -> str:
    counts = [len(studies[name].runs) if name in studies else 0 for name in names]
    sizes = [SOURCES[name].runs for name in names]
    return to_markdown(pd.DataFrame({"study": names, "runs made": counts, "full size": sizes}))


if __name__ == "__main__":
    main()
