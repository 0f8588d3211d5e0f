"""What each feature costs, beside the run that a user would otherwise make."""

import json
from collections.abc import Iterator
from statistics import median

import pandas as pd

from benchmarks.cells import with_defaults
from benchmarks.engine import microseconds_per_update, start, work_of
from benchmarks.servers import Server, peer
from replay_study.training.train import Training

_MINATAR = "env=minatar_breakout tau=0.25 agent.init=torch"
_CONVOLUTION = "agent.conv=[[16,3]] agent.hidden=[128]"
_OWN_LOSS = "agent.loss=examples.losses:squared_error"
_CLEANRL = (
    "env=cart_pole tau=0.1 agent=c51 agent.atoms=101 agent.support=[-100,100] "
    "agent.hidden=[120,84] replay.batch_size=128 replay.capacity=10000 target.period=500"
)
PAIRS = {
    "layer norm": ("agent.norm=layer", ""),
    "tanh": ("agent.activation=tanh", ""),
    "dueling": ("agent.dueling=true", ""),
    "weight decay": ("optimizer.weight_decay=0.01", ""),
    "AMSGrad": ("optimizer.amsgrad=true", ""),
    "ReDo every 1,000 steps": ("agent.redo.period=1000", ""),
    "softmax": ("agent.exploration=softmax", ""),
    "bursts of 16 steps": ("replay.train_every=16", ""),
    "Munchausen": ("agent=munchausen", ""),
    "exploration in Python": ("agent.exploration=examples.persistent:Persistent", ""),
    "a wrapper": ("env.wrappers=[gymnasium.wrappers:NormalizeObservation]", ""),
    "a PyTorch loss": (_OWN_LOSS, ""),
    "a PyTorch loss, against the torch learner": (_OWN_LOSS, f"{_OWN_LOSS} learner=torch"),
    "a PyTorch module, against its like built in": (
        f"{_MINATAR} agent.network=examples.minatar_dqn:ConvNet",
        f"{_MINATAR} {_CONVOLUTION}",
    ),
}
"""Each feature's overrides, and those of what it is set against."""
AGAINST_PYTORCH = {
    "C51": "agent=c51",
    "QR-DQN": "agent=qr_dqn",
    "C51 at CleanRL's settings": _CLEANRL,
    "the torch learner": "learner=torch",
}


def time_features() -> pd.DataFrame:
    rows = []
    for name, pair in PAIRS.items():
        with start(with_defaults(pair[0])) as first, start(with_defaults(pair[1])) as second:
            own, other = microseconds_per_update(first, second)
        rows.append({"feature": name, "µs": own, "times the time": own / other})
    return pd.DataFrame(rows)


def time_against_pytorch(python: str) -> pd.DataFrame:
    rows = []
    for name, overrides in AGAINST_PYTORCH.items():
        with start(with_defaults(overrides)) as run:
            rows.append([name, *_in_turns(run, peer(python, "plain_torch"), work_of(run))])
    with start(with_defaults(f"{_MINATAR} {_CONVOLUTION} learner=torch")) as run:
        run.advance(2000)  # Until ε has fallen to its floor.
        work = {"game": "breakout", "epsilon": run.config.agent.epsilon.end}
        times = _in_turns(run, peer(python, "minatar_torch"), work)
        rows.append(["the torch learner on Breakout", *times])
    table = pd.DataFrame(rows, columns=["run", "µs", "PyTorch"])
    return table.assign(lead=table["PyTorch"] / table["µs"])


def _in_turns(run: Training, rival: Server, work: dict[str, object]) -> Iterator[float]:
    """Our median microseconds per update, and the rival's."""
    turns = [
        (*microseconds_per_update(run), rival.ask(json.dumps(work | {"turn": turn})))
        for turn in range(3)
    ]
    return map(median, zip(*turns, strict=True))
