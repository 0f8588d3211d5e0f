"""What a reader must know before trusting the findings: what is missing, left out or doubtful."""

from collections.abc import Iterator

import pandas as pd

from replay_study.analysis.content import ENVIRONMENT, Caution, Table
from replay_study.analysis.model.design import Design
from replay_study.analysis.names import setting_name, the_key
from replay_study.analysis.tasks import split_tasks
from replay_study.messages.wording import count, listing, number
from replay_study.statistics.intervals import FEW_RUNS, is_fragile, unseen_share
from replay_study.store.labels import telling_keys
from replay_study.store.study import Study

NOTABLE_SHARE = 0.1


def cautions(study: Study, designs: list[Design]) -> list[Caution]:
    """About the runs themselves. A complete, healthy study has none."""
    about_runs = [*_missing(study), *_mishaps(designs), *_floors(designs)]
    return [*about_runs, *_searches(study, designs), *map(Caution, _tasks(designs))]


def missing_table(study: Study) -> Table | None:
    """A row for each configuration that lacks some of its planned runs."""
    if study.missing.empty:
        return None
    cells = study.missing.drop_duplicates("config_id").astype(object)
    cells = cells.where(cells.notna(), None)
    keys = [key for key in next(iter(study.configs.values())) if key in cells]
    configs = [*study.configs.values(), *cells[keys].to_dict("records")]
    names = cells[ENVIRONMENT].fillna(cells["env.id"]).fillna(cells["env"])
    labels = ["arm"] if cells["arm"].notna().any() else []
    table = cells[[*labels, *(key for key in telling_keys(configs) if key != "env")]]
    table = pd.concat([names.rename(ENVIRONMENT), table], axis=1)
    table["missing"] = cells["config_id"].map(study.missing["config_id"].value_counts()).astype(int)
    return Table("missing", ["The planned runs that are not stored, by configuration."], table)


def _missing(study: Study) -> Iterator[Caution]:
    if absent := len(study.missing):
        empty = len(set(study.missing["config_id"]) - study.configs.keys())
        none = f", and {count(empty, 'configuration')} with no run at all" if empty else ""
        planned = absent + len(study.runs)
        text = f"The study is unfinished, with {absent:,} of its {planned:,} planned runs missing"
        yield Caution(f"{text}{none}.", "missing")


def _mishaps(designs: list[Design]) -> Iterator[Caution]:
    fates = {"failed": "No statistic counts them.", "diverged": "They stay in every mean."}
    totals = {name: sum(int(design.mishaps[name].sum()) for design in designs) for name in fates}
    for name, fate in fates.items():
        if totals[name]:
            text = f"{count(totals[name], 'run')} {name}{_which(designs, name)}. {fate}"
            yield Caution(text, "summary", f"{name}>0")
    uncounted = sum(len(design.study.runs) - int(design.counts.sum()) for design in designs)
    if unscored := uncounted - totals["failed"]:
        measure = designs[0].measure
        yield Caution(f"{count(unscored, 'run')} had no finite {measure}, and no mean counts them.")


def _floors(designs: list[Design]) -> Iterator[Caution]:
    for design in designs:
        stuck, runs = design.mishaps["at_floor"], int(design.counts.sum())
        if stuck.sum() > NOTABLE_SHARE * runs or (2 * stuck > design.counts).any():
            text = (
                f"On {design.name}, {stuck.sum():,} of {count(runs, 'run')} end at the floor of "
                f"{number(design.scale.floor)}{_which([design], 'at_floor')}. "
                "Settings that stay there cannot be told apart."
            )
            yield Caution(text, "summary", "at_floor>0")


def _searches(study: Study, designs: list[Design]) -> Iterator[Caution]:
    contests = [contest for design in designs if design.is_current for contest in design.contests]
    if keys := dict.fromkeys(key for contest in contests for key in contest.edges()):
        winners = count(sum(any(contest.edges()) for contest in contests), "winner")
        names = listing(list(map(the_key, keys)))
        text = (
            f"For {winners}, {names} is at an end of its range, so a better value may lie beyond."
        )
        yield Caution(text, "winners")
    for task in split_tasks(study) if contests else ():
        stages = task.study.runs["stage"]
        if task.is_current and stages.notna().any() and (others := int(stages.isna().sum())):
            yield Caution(
                f"On {task.name}, no finding uses {count(others, 'run')} that belong neither to "
                "the search nor to its winners."
            )


def _which(designs: list[Design], mishap: str) -> str:
    """The settings that all the runs with a mishap share."""
    struck = {d: rows for d in designs if len(rows := d.mishaps[mishap].nonzero()[0])}
    configs = [design.grid.configs[row] for design, rows in struck.items() for row in rows]
    keys = dict.fromkeys(key for design in struck for key in design.grid.keys)
    shared = [key for key in keys if len({config[key] for config in configs}) == 1]
    where = f" on {listing([design.name for design in struck])}" if len(designs) > 1 else ""
    if shared:
        return f"{where}, all with {listing([setting_name(k, configs[0][k]) for k in shared])}"
    return f"{where}, in {count(len(configs), 'configuration')}" if keys else where


def _tasks(designs: list[Design]) -> Iterator[str]:
    if erratic := [d.name for d in designs if not d.study.runs["repeatable"].fillna(True).all()]:
        yield (
            f"Runs on {listing(erratic)} cannot be repeated, since one seed does not give one "
            "trajectory there. The intervals still hold, but running again gives other numbers."
        )
    if earlier := [design for design in designs if not design.is_current]:
        runs = count(sum(len(design.study.runs) for design in earlier), "run")
        yield f"{runs} came from earlier code. They are shown apart, and are in no finding above."
    scaled = [design for design in designs if design.is_current and design.grid.rows]
    if len(scaled) > 1 and (flat := [d.name for d in scaled if d.scale.source == "noise"]):
        yield (
            f"Nothing is shown to learn on {listing(flat)}, so its runs give no scale, and no "
            "aggregate includes it. To include it, give its worst and best return as env.bounds."
        )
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
    if most < FEW_RUNS:
        yield f"With fewer than {FEW_RUNS} seeds, only very large effects can be shown."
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
