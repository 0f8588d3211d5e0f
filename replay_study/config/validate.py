"""Turn a composed tree into typed configs, or into a short error that names the key."""

import re
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from replay_study.config.command import CommandConfig
from replay_study.config.conditions import refuse_missing
from replay_study.config.keys import FIELDS, Tree, flatten, put, spell
from replay_study.config.schema import RunConfig, Section, reason_for
from replay_study.config.support import ON_A_SUPPORT, settle_support
from replay_study.messages.errors import UsageError

Config = TypeVar("Config", bound=Section)


def validate_command(tree: Tree) -> CommandConfig:
    own = {key: value for key, value in tree.items() if key in CommandConfig.model_fields}
    return _validate(CommandConfig, own)


def validate_run(tree: Tree) -> RunConfig:
    """With what null or `auto` stand for settled, but for the learner of PyTorch code."""
    own = {key: value for key, value in tree.items() if key not in CommandConfig.model_fields}
    config = _validate(RunConfig, own)
    refuse_missing(tree)
    _refuse_contradictions(config)
    if config.replay.start is None:
        config = replace(config, "replay.start", config.replay.batch_size - 1)
    agent = config.agent
    if agent.double and agent.name == "dqn":
        config = replace(replace(config, "agent.double", False), "agent.name", "double_dqn")
    if agent.init is None and not agent.network:
        config = replace(config, "agent.init", "xavier")
    if agent.name in ON_A_SUPPORT:
        config = replace(config, "agent.support", settle_support(config))
    if config.learner == "auto" and (needs_torch(config) or not config.is_in_pytorch):
        config = replace(config, "learner", "torch" if needs_torch(config) else "fused")
    return config


def read_setting(key: str, value: Any) -> Any:
    """A value as a run would store it under this key, such as 0.25 for `tau=1/4`."""
    if (field := FIELDS.get(key)) is None:
        return value
    annotation: Any = Annotated[field.annotation, key, *field.metadata]
    kind = TypeAdapter(annotation)
    try:
        return kind.dump_python(kind.validate_python(value), mode="json")
    except ValidationError as failure:
        raise UsageError(f"{key}={spell(value)}: {reason_for(failure.errors()[0])}") from None


def replace(config: Config, key: str, value: Any) -> Config:
    """A copy with a value changed, unchecked."""
    name, _, rest = key.partition(".")
    changed = replace(getattr(config, name), rest, value) if rest else value
    return config.model_copy(update={name: changed})


def needs_torch(config: RunConfig) -> str | None:
    return f"device={config.device}" if config.device != "cpu" else None


def _refuse_contradictions(config: RunConfig) -> None:
    agent, epsilon = config.agent, config.agent.epsilon
    if config.tau < 1e-6:
        raise UsageError(f"tau={spell(config.tau)}: should be at least 1e-6")
    if config.learner == "fused" and (reason := needs_torch(config)):
        raise UsageError(f"learner=fused: {reason} needs learner=torch or learner=auto")
    if config.target.name == "burst" and config.tau < 1:
        raise UsageError(f"target=burst: needs tau >= 1, not tau={spell(config.tau)}")
    if config.target.name == "burst" and config.target.unit != "step":
        raise UsageError(f"target.unit={config.target.unit}: target=burst counts steps")
    if config.target.name == "burst" and config.replay.train_every > 1:
        raise UsageError("replay.train_every: target=burst needs updates on every step")
    if agent.has_own_loss and (agent.name != "dqn" or agent.double):
        choice = "agent.double=true" if agent.double else f"agent={agent.name}"
        raise UsageError(f"agent.loss={agent.loss}: makes its own target, so not with {choice}")
    if config.target.name == "none" and config.target.unit != "update":
        raise UsageError(f"target.unit={config.target.unit}: target=none has nothing to count")
    if config.replay.sequence_length and agent.n_step > 1:
        raise UsageError(
            "replay.sequence_length: its steps are single ones, so not with agent.n_step"
        )
    if agent.blocks and agent.norm and len(agent.hidden or ()) + len(agent.conv) == 1:
        raise UsageError("agent.norm: the blocks have their own, and there is no other layer")
    if config.optimizer.weight_decay and config.optimizer.kwargs.get("weight_decay"):
        raise UsageError("optimizer.weight_decay: optimizer.kwargs.weight_decay would add to it")
    if config.optimizer.weight_decay * config.optimizer.lr >= 1:
        raise UsageError("optimizer.weight_decay: times optimizer.lr, it should be below 1")
    if epsilon.steps is not None and epsilon.steps < 1:
        raise UsageError(
            f"agent.epsilon.steps={spell(epsilon.steps)}: is less than one step; "
            f"for a share of the budget, write agent.epsilon.share={spell(epsilon.steps)}"
        )
    if (epsilon.end or 0) > (epsilon.start or 0):
        raise UsageError(f"agent.epsilon.end={spell(epsilon.end)}: above agent.epsilon.start")
    if config.largest_batch > 2**20:
        raise UsageError(f"replay.batch_growth: the batch would pass the limit of {2**20:,}")


def _validate(model: type[Config], tree: Tree) -> Config:
    try:
        return model.model_validate(tree)
    except ValidationError as failure:
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        key = ".".join(part for part in error["loc"] if isinstance(part, str))
        key = re.sub(r"(kwargs\.[^.]+).*", r"\1", key)  # pydantic goes on with the value's type.
        if error["type"] == "extra_forbidden":
            raise UsageError(unknown_key(key, error["input"])) from None
        if error["type"] == "missing":
            raise UsageError(f"{key}: needs a value") from None
        reason = reason_for(error)
        if error["type"] == "model_type":
            reason = "is a section of keys, not a value"
        raise UsageError(f"{key}={spell(error['input'])}: {reason}") from None


def unknown_key(key: str, value: Any) -> str:
    key = next(iter(flatten(put({}, key, value))), key)
    last = key.rpartition(".")[2]
    namesakes = [name for name in FIELDS if name.endswith(f".{last}")]
    guesses = namesakes or get_close_matches(key, FIELDS)
    return f"{key}: no such key" + (f"; did you mean {guesses[0]}?" if guesses else "")
