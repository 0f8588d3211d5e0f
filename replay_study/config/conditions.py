"""Keys that matter only under some choice. If no run makes it, they are refused."""

from collections.abc import Callable, Container
from typing import Any, NamedTuple

from replay_study.config.keys import FIELDS, Tree, get, leaves, put, spell
from replay_study.config.support import ON_A_SUPPORT
from replay_study.messages.errors import UsageError


class Condition(NamedTuple):
    on: str
    holds: Callable[[Any], bool]
    phrase: str
    reads: tuple[str, ...] = ()
    """The keys that it reads, where `on` is their section."""

    @property
    def choices(self) -> tuple[str, ...]:
        """The overrides that decide it."""
        return self.reads or (self.on, self.on.removesuffix(".name"))


def _chosen(on: str, *choices: str) -> Condition:
    phrase = f"{on.removesuffix('.name')}={' or '.join(choices)}"
    return Condition(on, choices.__contains__, f"with {phrase}")


def _set(on: str) -> Condition:
    return Condition(on, lambda value: value is not None, f"with {on}")


def _unset(on: str) -> Condition:
    return Condition(on, lambda value: value is None, f"without {on}")


def _own(on: str) -> Condition:
    return Condition(on, lambda name: ":" in str(name), f"with {on}=module:name")


CONDITIONS = {
    "steps": _unset("episodes"),
    "seed": _unset("seeds"),
    "env.id": _chosen("env.name", "gymnasium"),
    **dict.fromkeys(
        ["agent.conv", "agent.hidden", "agent.dueling", "agent.noisy"], _unset("agent.network")
    ),
    "agent.blocks": Condition(
        "agent.hidden", bool, "with a layer in agent.hidden, and without agent.network"
    ),
    **dict.fromkeys(
        ["agent.activation", "agent.norm"],
        Condition(
            "agent",
            lambda agent: bool(get(agent, "conv") or get(agent, "hidden")),
            "with a layer in agent.hidden or agent.conv, and without agent.network",
            reads=("agent.conv", "agent.hidden"),
        ),
    ),
    "agent.kwargs": _set("agent.network"),
    "agent.acting_mode": _set("agent.network"),
    "agent.loss": _chosen("agent.name", "dqn", "double_dqn", "munchausen"),
    "agent.loss_kwargs": _own("agent.loss"),
    "agent.double": _chosen("agent.name", "dqn", "qr_dqn", *ON_A_SUPPORT),
    "agent.atoms": _chosen("agent.name", "qr_dqn", *ON_A_SUPPORT),
    "agent.support": _chosen("agent.name", *ON_A_SUPPORT),
    "agent.munchausen.alpha": _chosen("agent.name", "munchausen"),
    "agent.munchausen.temperature": _chosen("agent.name", "munchausen"),
    "agent.exploration_kwargs": _own("agent.exploration"),
    "agent.temperature": _chosen("agent.exploration", "softmax"),
    **dict.fromkeys(
        ["agent.epsilon.schedule", "agent.epsilon.start", "agent.epsilon.end"],
        Condition(
            "agent.exploration",
            lambda name: name in (None, "epsilon_greedy"),
            "with agent.exploration=epsilon_greedy",
        ),
    ),
    "agent.epsilon.decay": _chosen("agent.epsilon.schedule", "geometric"),
    "agent.epsilon.share": _chosen("agent.epsilon.schedule", "exponential", "linear"),
    "agent.epsilon.steps": Condition(
        "agent.epsilon",
        lambda own: get(own, "schedule") in ("exponential", "linear") and not get(own, "share"),
        "with agent.epsilon.schedule=exponential or linear, and no share",
        reads=("agent.epsilon.schedule", "agent.epsilon.share"),
    ),
    "agent.reset.unit": _set("agent.reset.period"),
    "agent.reset.layers": _set("agent.reset.period"),
    "agent.reset.shrink": _set("agent.reset.period"),
    "agent.redo.unit": _set("agent.redo.period"),
    "agent.redo.threshold": _set("agent.redo.period"),
    **{
        f"agent.intervention_{name}": _set("agent.intervention")
        for name in ("kwargs", "period", "unit")
    },
    "replay.sequence_length": _own("agent.loss"),
    "replay.alpha": _chosen("replay.name", "prioritized"),
    "replay.beta": _chosen("replay.name", "prioritized"),
    "replay.eps": _chosen("replay.name", "prioritized"),
    "replay.kwargs": Condition(
        "replay.name",
        lambda name: name not in ("uniform", "prioritized", "combined"),
        "with your own rule",
    ),
    "optimizer.id": _chosen("optimizer.name", "torch"),
    "optimizer.kwargs": _chosen("optimizer.name", "torch"),
    "optimizer.amsgrad": _chosen("optimizer.name", "adam"),
    "optimizer.beta1": _chosen("optimizer.name", "adam"),
    "optimizer.beta2": _chosen("optimizer.name", "adam"),
    "optimizer.alpha": _chosen("optimizer.name", "rmsprop"),
    "optimizer.eps": _chosen("optimizer.name", "adam", "rmsprop"),
    "optimizer.momentum": _chosen("optimizer.name", "sgd"),
    "target.period": _chosen("target.name", "hard", "burst"),
    "target.rate": _chosen("target.name", "soft"),
    "log.metrics": _set("log.diagnostics_every"),
    "log.evaluation_epsilon": _set("log.evaluate_every"),
    "log.evaluation_episodes": _set("log.evaluate_every"),
    "executor.address": _chosen("executor.name", "ray"),
    "executor.patience": _chosen("executor.name", "ray"),
    "executor.task_minutes": _chosen("executor.name", "slurm"),
    "executor.wait": _chosen("executor.name", "slurm"),
    "executor.kwargs": _chosen("executor.name", "slurm"),
}
_OFF = {
    key: list(field.default) if field.default == () else field.default
    for key, field in FIELDS.items()
    if key in CONDITIONS and not field.is_required()
}
_OPTIONAL = {
    *(
        "executor.address",
        "agent.norm",
        "agent.acting_mode",
        "agent.support",
        "agent.epsilon.share",
        "agent.reset.layers",
        "replay.sequence_length",
    ),
    *(key for key, off in _OFF.items() if off is not None),
}


class Usage:
    """Clears the keys that do not apply to a config, and notes the values that someone had set."""

    def __init__(self, defaults: Tree) -> None:
        self._defaults = {key: get(defaults, key) for key in CONDITIONS}
        self._used: set[str] = set()
        self._ignored: dict[str, Condition] = {}

    def clear_unused(self, tree: Tree, given: set[str]) -> Tree:
        """A file's key may lose its use to an override, as `agent.hidden` to `agent.network`."""
        overruled = set(given)
        for key, condition in CONDITIONS.items():
            value = get(tree, key)
            if value is None or value == _OFF.get(key):
                continue
            is_set = key in given or value != self._defaults[key]
            if condition.holds(get(tree, condition.on)):
                self._used.update(_spelled(key, value) if is_set else ())
                continue
            if key not in given and overruled.intersection(condition.choices):
                overruled.add(key)
            elif is_set:
                self._ignored |= dict.fromkeys(_spelled(key, value), condition)
            tree = put(tree, key, _OFF.get(key))
        return tree

    def refuse_ignored(self, tuned: Container[str] = ()) -> None:
        """Refuse a value that no run has used. Of a tuned key, any value will do."""
        keys = {setting.partition("=")[0] for setting in self._used}
        for setting, condition in self._ignored.items():
            key = setting.partition("=")[0]
            if setting not in self._used and not (key in tuned and key in keys):
                raise UsageError(f"{setting}: applies only {condition.phrase}")


def _spelled(key: str, value: Any) -> list[str]:
    return [f"{name}={spell(item)}" for name, item in leaves({key: value})]


def refuse_missing(tree: Tree) -> None:
    for key, condition in CONDITIONS.items():
        is_needed = key not in _OPTIONAL and condition.holds(get(tree, condition.on))
        if is_needed and get(tree, key) is None:
            raise UsageError(f"{key}: needs a value {condition.phrase}")
