"""What a reader must know before trusting the findings: what is missing, left out or doubtful."""

from collections.abc import Iterator

import pandas as pd

from replay_study.analysis.content import ENVIRONMENT, Table
from replay_study.analysis.design import Design
from replay_study.config.keys import swept_values
from replay_study.messages.wording import count, listing
from replay_study.statistics.intervals import is_fragile, unseen_share
from replay_study.store.study import Study


def cautions(study: Study, designs: list[Design]) -> list[str]:
    """About the runs themselves. A complete, healthy study has none."""
    return [*_missing(study), *_left_out(designs), *_tasks(designs)]


def missing_table(study: Study) -> Table | None:
    """A row for each configuration that lacks some of its planned runs."""
    if study.missing.empty:
        return None
    cells = study.missing.drop_duplicates("config_id").astype(object)
    cells = cells.where(cells.notna(), None)
    keys = [key for key in next(iter(study.configs.values())) if key in cells]
    configs = [*study.configs.values(), *cells[keys].to_dict("records")]
    names = cells[ENVIRONMENT].fillna(cells["env.id"]).fillna(cells["env"])
    labels = ["arm"] * bool(cells["arm"].notna().any())
    table = cells[[*labels, *(key for key in swept_values(configs) if key != "env")]]
    table = pd.concat([names.rename(ENVIRONMENT), table], axis=1)
    table["missing"] = cells["config_id"].map(study.missing["config_id"].value_counts()).astype(int)
    return Table("missing", "The planned runs that are not stored, by configuration.", table)


def _missing(study: Study) -> Iterator[str]:
    if absent := len(study.missing):
        empty = len(set(study.missing["config_id"]) - study.configs.keys())
        none = f", and {count(empty, 'configuration')} with no run at all" * bool(empty)
        yield (
            f"The study is unfinished, with {absent:,} of its {absent + len(study.runs):,} planned "
            f"runs missing{none}. The summary lists them."
        )


def _left_out(designs: list[Design]) -> Iterator[str]:
    status = pd.concat([design.study.runs["status"] for design in designs])
    if failed := int((status == "failed").sum()):
        yield f"{count(failed, 'run')} failed, and no statistic counts them."
    if unscored := len(status) - failed - sum(int(design.counts.sum()) for design in designs):
        yield (
            f"{count(unscored, 'run')} had no finite {designs[0].measure} to score, "
            "and no mean counts them."
        )
    if diverged := int((status == "diverged").sum()):
        yield f"{count(diverged, 'run')} diverged. Divergence keeps no run out of a mean."


def _tasks(designs: list[Design]) -> Iterator[str]:
    if erratic := [d.name for d in designs if not d.study.runs["repeatable"].fillna(True).all()]:
        yield (
            f"Runs on {listing(erratic)} cannot be repeated, since one seed does not give one "
            "trajectory there. The intervals still hold, but running again gives other numbers."
        )
    if earlier := [design for design in designs if not design.is_current]:
        runs = count(sum(len(design.study.runs) for design in earlier), "run")
        yield f"{runs} came from earlier code. They are shown apart, and are in no finding above."
    current = [design.grid.configs[0] for design in designs if design.is_current]
    if len({(config["env"], config["env.id"]) for config in current}) < len(current):
        yield (
            "Runs that differ in budget, episode cap or the environment's settings are different "
            "tasks. They are shown side by side, and never ranked against each other."
        )


def limits(designs: list[Design]) -> Iterator[str]:
    """How far the intervals can be trusted."""
    counts = [n for design in designs for n in design.counts[design.grid.rows].tolist()]
    fewest, most = min(counts), max(counts)
    if most == 1:
        yield "With one run of each configuration there are no intervals. Add seeds=30."
        return
    if rounds := designs[0].rounds:
        yield (
            f"Seeds were added in rounds, to {listing([str(seeds) for seeds in rounds])}. Every "
            "interval is widened to allow for that, but a difference that ended its rounds early "
            "tends to be overstated."
        )
    if fewest < most:
        yield f"Configurations have from {fewest} to {most} runs. Comparisons use shared seeds."
    if fragile := sum(int(is_fragile(d.scores[d.grid.rows]).sum()) for d in designs):
        yield (
            f"For {fragile:,} of {count(len(counts), 'configuration')} the runs are too few, too "
            "skewed or all alike, so their intervals are fragile: they may cover less than 95%. "
            "More seeds are the usual cure."
        )
    yield (
        f"With {most} runs, a kind of failure that strikes up to {unseen_share(most):.0%} of runs "
        "can go unseen, and no interval allows for that."
    )
