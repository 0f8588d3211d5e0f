"""Compiled PyTorch code, against the same code in a plain PyTorch update and against our layers."""

import random
import statistics
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import torch

from benchmarks.cells import with_defaults
from benchmarks.engine import microseconds_per_update, seconds_per_unit, start
from benchmarks.release import ROOT, time_command
from replay_study.config.schema import AgentConfig
from replay_study.networks.roles import LossBatch, Networks, loss_of
from replay_study.networks.sequential import build_sequential
from replay_study.training.objectives.in_torch import read_field
from replay_study.training.train import Training

_LOSS = "agent.loss=examples.recent_losses:"
_MINATAR = "env=minatar_breakout tau=0.25 agent.conv=[[16,3]] agent.hidden=[128]"
SMALL = {
    "squared error": "agent.loss=examples.losses:squared_error",
    "conservative": "agent.loss=examples.losses:conservative agent.loss_kwargs.weight=0.1",
    "mellowmax": f"{_LOSS}mellowmax",
    "GELU": "agent.activation=gelu",
    "SiLU": "agent.activation=silu",
    "ELU": "agent.activation=elu",
    "CReLU, 16-16": "agent.activation=crelu agent.hidden=[16,16]",
    "a residual block, 32-128-32": "agent.hidden=[32] agent.blocks=1",
    "noisy layers": "agent.noisy=true",
    "towards the first weights": f"{_LOSS}regenerative",
    "DR3": f"{_LOSS}dr3",
    "CrossQ": f"{_LOSS}cross_q agent.network=examples.networks:batch_normed",
    "HL-Gauss": "agent=hl_gauss",
    "Maxmin": f"{_LOSS}maxmin agent.network=examples.networks:Committee",
    "Peng's Q(λ), 4 steps": f"{_LOSS}peng replay.sequence_length=4",
}
OTHERS = {
    "Rainbow": "agent=rainbow",
    "an annealed n, up to 10": f"{_LOSS}annealed_steps replay.sequence_length=10",
    "GELU, with a batch that grows": "agent.activation=gelu replay.batch_growth=3",
    "AdamW from torch": "optimizer=torch optimizer.id=AdamW",
    "Muon": "optimizer=torch optimizer.id=examples.muon:Muon",
    "RAdam, whose step is in Python": "optimizer=torch optimizer.id=RAdam",
    "noisy, 256-256": "agent.noisy=true agent.hidden=[256,256]",
    "a residual block, 256-1,024-256": "agent.hidden=[256] agent.blocks=1",
    "noisy, on MinAtar": f"{_MINATAR} agent.noisy=true",
    "a residual block, on MinAtar": f"{_MINATAR} agent.blocks=1",
}
BY_HAND = {
    "default": "",
    "Double DQN": "agent=double_dqn",
    "tanh": "agent.activation=tanh",
    "layer norm": "agent.norm=layer",
    "dueling": "agent.dueling=true",
    "Munchausen": "agent=munchausen",
    "C51": "agent=c51",
    "QR-DQN": "agent=qr_dqn",
    "256 × 4, batch 64": "agent.hidden=[256,256,256,256] replay.batch_size=64",
    "MinAtar": _MINATAR,
}


def time_ideas(names: list[str] | None = None) -> pd.DataFrame:
    rows = []
    for name in names or [*SMALL, *OTHERS]:
        with start(with_defaults((SMALL | OTHERS)[name])) as run:
            run.advance(4000)  # Until the buffer is full, and ε at its floor.
            seconds = seconds_per_unit({"ours": run.advance, "torch": plain_update(run)})
        ours, theirs = 1e6 * seconds["ours"] / run.config.tau, 1e6 * seconds["torch"]
        rows.append({"idea": name, "µs": ours, "PyTorch": theirs, "lead": theirs / ours})
        if not names and len(rows) == len(SMALL):
            lead = statistics.geometric_mean(row["lead"] for row in rows)
            rows.append({"idea": "geometric mean of those", "lead": lead})
    return pd.DataFrame(rows)


def plain_update(run: Training) -> Callable[[int], None]:
    """The run's own network and loss on one ready batch, with no environment or buffer."""
    config, agent = run.config, run.agent
    blueprint, module = agent.learner.blueprint, agent.learner.module()
    networks, loss = Networks(module, config, blueprint.actions), loss_of(config.agent)
    read = cache(partial(read_field, agent.buffer, blueprint, agent.batch))
    optimizer: Any = torch.optim.Adam(module.train().parameters(), fused=True)
    if config.optimizer.id:
        optimizer = type(agent.learner.optimizer.stepper.optimizer)(module.parameters(), lr=1e-3)

    def update(count: int) -> None:
        torch.set_flush_denormal(True)
        for _ in range(count):
            losses = loss(LossBatch(networks, read))
            optimizer.zero_grad()
            (losses[0] if isinstance(losses, tuple) else losses).mean().backward()
            optimizer.step()
        torch.set_flush_denormal(False)

    return update


def time_generated(names: list[str] | None = None) -> pd.DataFrame:
    """Each plain network and agent, and the very same as a module that must be traced."""
    rows = []
    for name in names or BY_HAND:
        with start(with_defaults(BY_HAND[name])) as tuned:
            agent = tuned.config.agent
            module = {"network": f"{__name__}:built_in", "kwargs": {"agent": agent.model_dump()}}
            config = tuned.config.model_copy(update={"agent": agent.model_copy(update=module)})
            with Training(config, 0, tuned.log) as traced:
                traced.advance(traced.agent.start)
                by_hand, generated = microseconds_per_update(tuned, traced)
        rows.append([name, by_hand, generated, generated / by_hand])
    return pd.DataFrame(rows, columns=["cell", "by hand, µs", "generated, µs", "ratio"])


def time_first_compiles() -> pd.DataFrame:
    """A short command with an idea that is not in the cache, again, and two for comparison."""
    gamma = 0.99 - 1e-4 * random.random()  # It sets the atoms, and so makes the code new.
    ideas = {
        "a loss": f"{SMALL['mellowmax']} agent.loss_kwargs.omega={gamma}",
        "Rainbow": f"agent=rainbow agent.gamma={gamma}",
    }
    rows = []
    with TemporaryDirectory() as folder:

        def seconds(overrides: str) -> float:
            command = f"replay_study steps=2000 study=s{random.getrandbits(32)} {overrides}"
            return time_command(ROOT, Path(folder), command)

        seconds(SMALL["squared error"]), seconds("")  # The engine's own first compile.
        rows += [[name, seconds(idea), seconds(idea)] for name, idea in ideas.items()]
        rows.append(["plain DQN", None, seconds("")])
        rows.append(["importing torch", None, time_command(ROOT, Path(folder), "torch.version")])
    return pd.DataFrame(rows, columns=["command", "first, s", "again, s"])


def built_in(shape: tuple[int, ...], actions: int, agent: dict[str, Any], **_: int) -> Any:
    """Its spare buffer keeps it from being recognised as plain."""
    network = build_sequential(AgentConfig(**agent), shape, actions)
    network.register_buffer("spare", torch.zeros(()))
    return network
