"""Studies with planted results, written through the real store, and what is made of them."""

import numpy as np
from support import plan_of

from replay_study.analysis import Options, analyse
from replay_study.config.keys import flatten
from replay_study.store.study import open_study
from replay_study.store.writer import Writer, open_for_writing
from replay_study.training.records import Outcome, Result, Run

EPISODES = 20


def planted(overrides, score=None, skip=lambda config, seed: False, status=None, stream=0):
    """Every episode of a run returns `score(config, noise)`, where noise is standard normal."""
    overrides = f"steps={EPISODES * 50} replay.start=0 {overrides}"
    plan, rng = plan_of(overrides), np.random.default_rng(stream)
    with open_for_writing(plan.path, plan.base, overrides.split(), print):
        writer = Writer(plan.path / "runs")
        for entry in plan.entries:
            config = flatten(entry.cell.config.model_dump())
            for seed in (seed for seed in entry.seeds if not skip(config, seed)):
                noise = rng.normal()
                value = score(config, noise) if score else noise
                series = {"episode_length": [50] * EPISODES, "episode_return": [value] * EPISODES}
                updates = int(config["tau"] * (1000 + seed))
                samples = updates * config["replay.batch_size"]
                state = status(config, seed) if status else "completed"
                outcome = Outcome(state, value, value, updates, samples, series=series)
                outcome = Outcome(state, error="it broke") if state == "failed" else outcome
                writer.add(Result(Run(entry.cell, seed, plan.command.log), outcome))
        writer.flush()
    return open_study(plan.path)


def sections(study, **options):
    return [section for part in analyse(study, Options(**options)) for section in part.sections]


def charts(study, **options):
    return {chart.name: chart for section in sections(study, **options) for chart in section.charts}
