"""Studies with planted results, written through the real store, and what is made of them."""

from pathlib import Path

import numpy as np
import yaml
from support import plan_of

from replay_study.analysis import Options, analyse
from replay_study.config.compose import Composer
from replay_study.config.keys import flatten
from replay_study.planning.plan import make_plan
from replay_study.store.planned import record_plan
from replay_study.store.study import open_study
from replay_study.store.writer import Writer, open_for_writing
from replay_study.training.records import Outcome, Result, Run

EPISODES = 20


def planted(
    overrides,
    score=lambda config, noise: noise,
    skip=lambda config, seed: False,
    status=lambda config, seed: "completed",
    extra=lambda config, value: {},
    cell=lambda cell: cell,
    preset=None,
    rounds=(),
    stream=0,
):
    """Every episode of a run returns `score(config, noise)`, where noise is standard normal.

    `extra` gives further fields of a run's outcome, and `preset` is the content of a preset.
    """
    budget = "" if "steps=" in overrides + str(preset) else f"steps={EPISODES * 50} "
    overrides = f"{budget}replay.start=0 {overrides}"
    plan = _plan_with(preset, overrides) if preset else plan_of(overrides)
    rng = np.random.default_rng(stream)
    with open_for_writing(plan.path, plan.base, overrides.split(), print, rounds=rounds):
        record_plan(plan.path, [each._replace(cell=cell(each.cell)) for each in plan.planned()])
        writer = Writer(plan.path / "runs")
        for entry in plan.entries:
            config = flatten(entry.cell.config.model_dump(mode="json"))
            for seed in (seed for seed in entry.seeds if not skip(config, seed)):
                value = score(config, rng.normal())
                outcome = _outcome(config, seed, value, status(config, seed), extra(config, value))
                writer.add(Result(Run(cell(entry.cell), seed, plan.command.log), outcome))
        writer.flush()
    return open_study(plan.path)


def _plan_with(preset, overrides):
    Path("conf/experiment").mkdir(parents=True, exist_ok=True)
    text = "# @package _global_\n" + yaml.safe_dump(preset, sort_keys=False)
    Path("conf/experiment/planted.yaml").write_text(text)
    composer = Composer("conf")
    return make_plan(composer, composer.parse(["experiment=planted", *overrides.split()]))


def _outcome(config, seed, value, status, extra):
    if status == "failed":
        return Outcome(status, error="it broke")
    length = -(-config["steps"] // EPISODES)
    series = {"episode_length": [length] * EPISODES, "episode_return": [value] * EPISODES}
    updates = int(config["tau"] * (1000 + seed))
    fields = {"performance": value, "final_performance": value, "updates": updates}
    fields |= {"samples": updates * config["replay.batch_size"], **extra}
    return Outcome(status, **fields | {"series": series | extra.get("series", {})})


def charts(study, **options):
    return analyse(study, Options(**options)).charts


def findings(study):
    return findings_of(analyse(study))


def findings_of(report):
    """With each environment's own part of a finding, after the whole."""
    every = [*report.findings, *(one for section in report.sections for one in section.findings)]
    return [own for finding in every for own in (finding, *finding.parts)]


def prose(study):
    report = analyse(study)
    every = findings_of(report)
    notes = [note for section in report.sections for note in section.notes]
    told = [f"{finding.lead} {finding.text}" for finding in every]
    return " ".join(
        [report.introduction, *told, *(own.text for own in report.cautions), *report.limits, *notes]
    )
