"""Validate every run of a command, and lay out the work."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from replay_study.config.command import CommandConfig
from replay_study.config.compose import Composer
from replay_study.config.conditions import Usage
from replay_study.config.grid import MAX_CONFIGS, Block, base_block, blocks
from replay_study.config.keys import Tree, get, spell
from replay_study.config.overrides import MAX_RUNS, Axis
from replay_study.config.points import space_of
from replay_study.config.schema import Section
from replay_study.config.validate import validate_command, validate_run
from replay_study.messages.errors import UsageError, naming
from replay_study.planning.cost import Cost, estimate
from replay_study.planning.machine import memory_limit
from replay_study.planning.naming import study_path
from replay_study.planning.preflight import Preflight
from replay_study.planning.search import Contest, plan_search
from replay_study.training.records import Cell, Planned, outputs_text
from replay_study.usercode.inputs import Inputs, digest

MAX_RUN_MEMORY = 256 * 2**30


class Entry(NamedTuple):
    cell: Cell
    seeds: range | list[int]
    cost: Cost
    """Of one run."""
    arm: str | None = None
    environment: str | None = None
    torch_reason: str | None = None
    """Why a user's module is not on the fused learner."""
    read: Inputs = {}  # noqa: RUF012
    """By its trial."""
    search: dict[str, Any] | None = None
    """Its part in a search, as the store records it."""


@dataclass
class Plan:
    command: CommandConfig
    path: Path
    base: Tree
    """The config with no swept key set: the default baseline."""
    entries: list[Entry]
    metric_sources: tuple[str, ...]
    needs_workers: bool
    """This process may hold other code than was hashed, so it must not train."""
    definitions: Inputs
    """A hash of the overrides behind each label, such as `arm huber`."""
    contests: list[list[Contest]]
    """Of a search, in groups that share a winner. Its entries then have the winners' seeds."""

    @property
    def runs(self) -> int:
        return sum(len(entry.seeds) for entry in self.entries)

    def planned(self) -> list[Planned]:
        """As the store records it."""
        outputs = outputs_text(self.command.log, self.metric_sources)
        return [
            Planned(
                e.cell, e.seeds, e.arm, e.environment, self.definitions, e.read, outputs, e.search
            )
            for e in self.entries
        ]


def make_plan(composer: Composer, axes: list[Axis], with_preset: bool = True) -> Plan:
    grid = list(blocks(composer, axes, with_preset))
    _refuse_size("configurations", sum(block.size for block in grid), MAX_CONFIGS)
    usage = Usage(Composer().compose([]) if composer.config_name else composer.compose([]))
    commands = [validate_command(usage.clear_unused(next(b.trees()), b.given)) for b in grid]
    seeds = list(map(_seeds, grid, commands))
    sizes = (block.size * len(own) for block, own in zip(grid, seeds, strict=True))
    _refuse_size("runs", sum(sizes), MAX_RUNS)
    command = _shared_command(commands)

    is_local = command.executor.name == "local"
    preflight = Preflight(command.log, is_local)
    most_memory = min(MAX_RUN_MEMORY, int(memory_limit())) if is_local else MAX_RUN_MEMORY
    entries: dict[str, Entry] = {}
    tuned, ids = {axis.key for block in grid for axis in block.part.tuned}, []
    for block, block_seeds in zip(grid, seeds, strict=True):
        for tree in block.trees():
            used = usage.clear_unused(tree, block.given)
            if block.is_interpolated:
                _shared_command([command, validate_command(used)])
            with naming(block.part.place):
                config = validate_run(used)
                found = preflight.check(config)
            cell = found.cell(config)
            cost = estimate(cell.config, command.log, found.sizes)
            if cost.memory > most_memory:
                raise UsageError(_too_large(tree, cost, most_memory))
            reason = found.sizes.network.reason if config.is_in_pytorch else None
            entry = Entry(
                cell, block_seeds, cost, block.part.arm, block.part.environment, reason, found.read
            )
            entries[cell.id] = _joined(entries[cell.id], entry) if cell.id in entries else entry
            ids.append(cell.id)
    if with_preset:  # Otherwise it is one job of a plugin's, and another may use the key.
        usage.refuse_ignored(tuned)
    path = study_path(command, composer, axes)
    base = base_tree(composer, axes)
    sources, needs_workers = preflight.metric_sources(), preflight.gatherer.needs_workers
    contests = plan_search(command, grid, ids, max(own[-1] for own in seeds))
    labels = _definitions(grid, command)
    return Plan(command, path, base, [*entries.values()], sources, needs_workers, labels, contests)


def base_tree(composer: Composer, axes: list[Axis]) -> Tree:
    tree = next(base_block(composer, axes).trees())
    return {key: value for key, value in tree.items() if key not in CommandConfig.model_fields}


def _definitions(grid: list[Block], command: CommandConfig) -> Inputs:
    found = defaultdict(set)
    for part in (block.part for block in grid):
        for label, overrides in part.definitions:
            found[label].add(overrides)
        if part.tuned:
            space = sorted((axis.key, repr(space_of(axis))) for axis in part.tuned)
            found[f"search {part.arm} {part.environment}"].add(repr((space, command.tune_across)))
    return {label: digest(repr(sorted(texts))) for label, texts in found.items()}


def _joined(first: Entry, second: Entry) -> Entry:
    """A configuration that several sweeps hold runs once, and has one name."""
    for kind in ("arm", "environment"):
        if (one := getattr(first, kind)) != (other := getattr(second, kind)):
            raise UsageError(f"{kind}s: {one} and {other} come to the same configuration")
    if first.seeds == second.seeds:
        return first
    return first._replace(seeds=sorted({*first.seeds, *second.seeds}))


def _seeds(block: Block, command: CommandConfig) -> range | list[int]:
    if command.rounds:
        if rivals := sorted(block.given & {"seed", "seeds"}):
            raise UsageError(f"give rounds or {rivals[0]}, not both")
        return range(command.rounds[-1])
    if command.seeds:
        return range(command.seeds)
    if block.seed_axis is None or len(block.seed_axis.values) == 1:
        return [command.seed or 0]
    settings = command.model_dump()

    def checked(seed: object) -> int:
        is_plain = type(seed) is int and 0 <= seed < 2**32
        return int(str(seed if is_plain else validate_command({**settings, "seed": seed}).seed))

    if None in block.seed_axis.values:
        raise UsageError("seed=null: should be a whole number")
    return sorted(set(map(checked, block.seed_axis.values)))


def _shared_command(commands: Iterable[CommandConfig]) -> CommandConfig:
    first, *others = commands
    for other in others:
        for key, value in other:
            if key not in ("seed", "seeds") and value != getattr(first, key):
                if isinstance(value, Section):
                    key += next(f".{k}" for k, v in value if v != getattr(getattr(first, key), k))
                raise UsageError(f"{key} holds for the whole command, but differs between its runs")
    return first


def _refuse_size(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise UsageError(f"the grid has {count:,} {what}, and the limit is {limit:,}")


def _too_large(tree: Tree, cost: Cost, limit: int) -> str:
    keys = ("replay.capacity", "replay.batch_size", "agent.hidden", "steps", "episodes")
    causes = ", ".join(f"{key}={spell(get(tree, key))}" for key in keys if get(tree, key))
    return (
        f"{causes}: a run needs {cost.memory / 2**30:,.0f} GiB, and the limit is {limit >> 30} GiB"
    )
