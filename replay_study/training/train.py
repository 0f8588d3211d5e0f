"""Train one run: drive the compiled loop, and do in Python what happens only now and then."""

import io
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from replay_study.config.schema import LogConfig, RunConfig
from replay_study.messages.errors import ContractError
from replay_study.training.agent import Agent
from replay_study.training.assembly import make_objective
from replay_study.training.blueprint import Blueprint
from replay_study.training.diagnostics import diagnose
from replay_study.training.environments.lifetime import open_environment
from replay_study.training.evaluation import Evaluation
from replay_study.training.loop import Loop
from replay_study.training.performance import mean_performance
from replay_study.training.plasticity import Scheduled
from replay_study.training.randomness import Random
from replay_study.training.records import Outcome
from replay_study.usercode.generators import seeded_generators

SLICE_SECONDS = 0.05
"""Compiled code is deaf to Ctrl-C, so it hands back about this often."""
_NEVER = 2**62


class Training(ExitStack):
    """A run's parts, assembled. Use it as a context manager."""

    def __init__(self, config: RunConfig, seed: int, log: LogConfig) -> None:
        super().__init__()
        self.config, self.seed, self.log = config, seed, log
        with ExitStack() as parts:
            parts.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            env = parts.enter_context(open_environment(config, seed))
            if config.uses_torch or log.metrics:
                parts.enter_context(_repeatable_torch(config.device))
            blueprint = Blueprint(config, env, Random(seed, "weights"))
            self.agent = Agent(config, seed, env, make_objective(config, blueprint))
            self.loop = Loop(config, env, self.agent)
            if log.diagnostics_every:
                self.agent.start_sums()
            if log.evaluate_every:
                self._evaluation = Evaluation(config, seed, log, self.agent.objective)
                parts.callback(self._evaluation.close)
            self.push(parts.pop_all())
        events: list[
            tuple[Any, Any]
        ] = [  # Unbound, since a cycle would keep a finished run's buffer in memory.
            (log.diagnostics_every, Training._diagnose),
            (log.evaluate_every, Training._evaluate),
        ]
        for each in self.agent.interventions.scheduled:  # The agent counts updates by itself.
            period = each.period if each.unit == "step" else _NEVER
            events.append((period, partial(Training._intervene, intervention=each)))
        self.events = [(period, event) for period, event in events if period]
        self.series: dict[str, list[Any]] = defaultdict(list)
        self.seconds = 0.0

    def advance(self, steps: int) -> None:
        """Play this many more steps, or to the run's end."""
        loop, started = self.loop, time.perf_counter()
        goal = loop.step + steps
        while loop.step < goal and not loop.finished:
            due = [(loop.step // period + 1) * period for period, _ in self.events]
            try:
                loop.advance(min([goal, *due]))
            except ContractError as fault:
                raise loop.env.locate(fault, f"step {loop.step:,}") from None
            self.series["episode_length"] += loop.lengths[: loop.logged].tolist()
            self.series["episode_return"] += loop.returns[: loop.logged].tolist()
            for period, event in self.events:
                if loop.step % period == 0 and loop.step <= (self.config.steps or loop.step):
                    event(self)
        self.seconds += time.perf_counter() - started

    def slices(self) -> Iterator[float]:
        """Play to the end, yielding the share that is done after each short while."""
        steps = 16
        while not self.loop.finished:
            if self.loop.step == self.agent.start:
                steps = 1  # Steps become far slower when updates begin.
            warm_up = self.agent.start - self.loop.step
            before = self.seconds
            self.advance(min(steps, warm_up) if warm_up > 0 else steps)
            speed_up = SLICE_SECONDS / max(self.seconds - before, 1e-9)
            steps = max(1, min(int(steps * min(speed_up, 16)), 2**20))
            yield self.loop.progress()

    def outcome(self) -> Outcome:
        agent = self.agent
        agent.interventions.refuse_stale_graphs()
        series = {name: np.array(values) for name, values in self.series.items()}
        returns, budget = series["episode_return"], self.loop.budget
        ends = series["episode_length"].cumsum() if self.config.steps else np.arange(budget) + 1
        return Outcome(
            status="diverged" if agent.diverged_at else "completed",
            performance=mean_performance(ends, returns, budget),
            final_performance=mean_performance(ends, returns, budget, last_share=0.1),
            updates=agent.updates,
            samples=agent.samples,
            refreshes=agent.target.refreshes,
            diverged_at=agent.diverged_at or None,
            seconds=self.seconds,
            network=self._saved_network() if self.log.save_network else None,
            series=series,
        )

    def _diagnose(self) -> None:
        with seeded_generators(self.seed, "diagnostics"):
            self._record("diagnostic", diagnose(self.agent.sums, self.loop.step, self.log.metrics))
        self.agent.start_sums()

    def _evaluate(self) -> None:
        try:
            self._record(
                "evaluation", self._evaluation.read(self.loop.env, self.agent.diverged_at > 0)
            )
        except ContractError as fault:
            place = f"the evaluation of step {self.loop.step:,}"
            raise self._evaluation.env.locate(fault, place) from None

    def _record(self, kind: str, values: dict[str, float]) -> None:
        for name, value in {"step": self.loop.step, **values}.items():
            self.series[f"{kind}_{name}"].append(value)

    def _intervene(self, intervention: Scheduled) -> None:
        """A change at the very end would only spoil the last episode."""
        if self.loop.progress() < 1 and not self.agent.diverged_at:
            moment = self.loop.step, self.agent.updates, self.loop.progress()
            self.agent.interventions.perform(intervention, *moment)

    def _saved_network(self) -> bytes:
        learner, file = self.agent.learner, io.BytesIO()
        arrays: dict[str, Any] = {".shape": [*learner.blueprint.shape, learner.actions]}
        arrays |= learner.parameters()
        np.savez(file, **arrays)
        return file.getvalue()


@cache
def _thread_pools() -> ThreadpoolController:
    """NumPy's too is held to one core, so that a run is the same here as in a worker."""
    return ThreadpoolController()


@contextmanager
def _repeatable_torch(device: str) -> Iterator[None]:
    """On one core its sums have one order, as they do in cuDNN's deterministic convolutions."""
    import torch

    cudnn: Any = torch.backends.cudnn
    settings: list[tuple[Any, str, Any]] = []
    if device.startswith("cuda"):
        settings += [(cudnn, "deterministic", True), (cudnn, "benchmark", False)]
        if hasattr(cudnn, "conv"):  # Once anyone has used this newer switch, the older one raises.
            settings.append((cudnn.conv, "fp32_precision", "ieee"))
        else:
            settings.append((cudnn, "allow_tf32", False))
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        for owner, name, value in settings:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield
