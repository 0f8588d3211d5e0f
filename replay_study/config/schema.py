"""Every setting, with its type, range and meaning. The values themselves are in `conf/`.

A default here means "off". Such values are left out of a run's identity, so that a new option
changes no id, and for the same reason they must never change.
"""

from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str) and value.count("/") == 1:
        numerator, denominator = map(float, value.split("/"))
        return numerator / denominator if denominator else value
    return value


def _text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _widths(value: Any) -> Any:
    if not isinstance(value, list | tuple):  # 64,64 would be a sweep over one layer.
        raise ValueError("should be a list in brackets, such as 'agent.hidden=[64,64]'")
    return value


_NUMBER = BeforeValidator(_number)
Count = Annotated[int, Field(ge=1, le=10**12), _NUMBER]
Whole = Annotated[int, Field(ge=0, le=10**12), _NUMBER]
Positive = Annotated[float, Field(gt=0), _NUMBER]
Share = Annotated[float, Field(ge=0, le=1), _NUMBER]
Decay = Annotated[float, Field(ge=0, lt=1), _NUMBER]
Text = Annotated[str, Field(min_length=1), BeforeValidator(_text)]
Widths = Annotated[tuple[Count, ...], Field(max_length=64), BeforeValidator(_widths)]
Keywords = dict[str, JsonValue]


def key(description: str, **options: Any) -> Any:
    return Field(description=description, **options)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Named(Section):
    """A user's object, written `module:Name`, or `{name: module:Name, kwargs: {...}}`."""

    name: Text
    kwargs: Keywords = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        named = {"name": value} if isinstance(value, str) else value
        is_known = isinstance(named, dict) and named.keys() <= cls.model_fields.keys()
        if not (is_known and ":" in str(named.get("name"))):
            raise ValueError("should be module:Name, or {name:module:Name,kwargs:{key:value}}")
        return named


def _listed(value: Any) -> Any:
    return () if value is None else value if isinstance(value, list | tuple) else [value]


NamedList = Annotated[tuple[Named, ...], BeforeValidator(_listed)]


class EnvConfig(Section):
    name: Text = key("`mountain_car`, `cart_pole`, `acrobot`, `minatar_<game>` or `gymnasium`")
    id: Text | None = key("A Gymnasium id, or `module:Name-v0` for your own", default=None)
    kwargs: Keywords = key("Passed to `gymnasium.make`, or to a MinAtar game", default={})
    wrappers: NamedList = key("Gymnasium wrappers as `module:Name`, innermost first", default=())
    max_episode_steps: Count | None = key("Where episodes are cut; null is the registered limit")

    @property
    def uses_gymnasium(self) -> bool:
        """Then it is stepped in Python."""
        return bool(self.id or self.wrappers or self.name.startswith("minatar_"))


class EpsilonConfig(Section):
    schedule: Literal["geometric", "exponential", "linear"] = key("How ε goes from start to end")
    start: Share = key("ε before the first step")
    end: Share = key("The floor of ε")
    decay: Share | None = key("The factor applied before each action", default=None)
    steps: Positive | None = key("The time constant, or the length of the ramp", default=None)


class ResetConfig(Section):
    period: Count | None = key("Steps between resets of the network; null is never", default=None)
    shrink: Share | None = key("The share of each weight kept; the rest is redrawn", default=None)


class AgentConfig(Section):
    name: Literal["dqn", "double_dqn"] = key("Which network picks the next action in the target")
    gamma: Share = key("The discount")
    hidden: Widths | None = key("The widths of the ReLU layers", default=None)
    network: Text | None = key("`module:Class` of your own `nn.Module`", default=None)
    kwargs: Keywords = key("Passed to `agent.network`", default={})
    loss: Literal["mse", "huber"] = key("Squared error, or Huber loss with δ = 1")
    n_step: Annotated[Count, Field(le=1000)] = key("Rewards summed in a target", default=1)
    bootstrap_on_truncation: bool = key("False treats a cut episode as ended", default=True)
    epsilon: EpsilonConfig
    reset: ResetConfig = ResetConfig()


class ReplayConfig(Section):
    name: Text = key("`uniform`, `prioritized`, `combined`, or `module:Class` of your own rule")
    capacity: Annotated[Count, Field(le=10**9)] = key("Transitions kept, first in, first out")
    batch_size: Annotated[Count, Field(le=2**20)] = key("Transitions per update")
    batch_growth: Annotated[Positive, Field(ge=1, le=2**20)] = key(
        "The batch grows linearly to this multiple as the buffer fills", default=1.0
    )
    start: Whole | None = key("Updates follow every step past this; null is `batch_size` - 1")
    alpha: Share | None = key("The exponent of priorities", default=None)
    beta: Share | None = key("The exponent of importance weights, annealed to 1", default=None)
    eps: Positive | None = key("Added to each absolute TD error", default=None)
    kwargs: Keywords = key("Passed to your own rule", default={})


class OptimizerConfig(Section):
    name: Literal["adam", "rmsprop", "sgd", "torch"] = key("Each as PyTorch defines it")
    id: Text | None = key("A class in `torch.optim`, or `module:Class`", default=None)
    kwargs: Keywords = key("Passed to `optimizer.id`", default={})
    lr: Positive = key("The learning rate")
    schedule: Literal["constant", "cosine"] = key(
        "`cosine` anneals the learning rate to 0 over the budget", default="constant"
    )
    max_grad_norm: Positive | None = key("Longer gradients are scaled to this", default=None)
    beta1: Decay | None = key("The decay of the mean gradient", default=None)
    beta2: Decay | None = key("The decay of the mean squared gradient", default=None)
    alpha: Decay | None = key("The decay of the mean squared gradient", default=None)
    eps: Positive | None = key("Added to the denominator", default=None)
    momentum: Decay | None = key("The decay of the summed gradient", default=None)


class TargetConfig(Section):
    name: Literal["hard", "burst", "soft"] = key("How the target network follows")
    period: Count | None = key("Units between copies", default=None)
    unit: Literal["step", "update", "episode"] = key("What the rule counts")
    rate: Annotated[Share, Field(gt=0)] | None = key("The share moved per unit", default=None)


class RunConfig(Section):
    """What decides a run's result, beside its seed."""

    tau: Annotated[Positive, Field(le=10**6)] = key("Updates per step, such as 4, 0.25 or 1/3")
    steps: Count | None = key("The budget in environment steps", default=None)
    episodes: Count | None = key("The budget in episodes, in place of `steps`", default=None)
    learner: Literal["auto", "fused", "torch"] = key("Automatically the fused one, if it can be")
    device: Text = key("The torch learner's device", default="cpu")
    env: EnvConfig
    agent: AgentConfig
    replay: ReplayConfig
    optimizer: OptimizerConfig
    target: TargetConfig

    @property
    def exact_tau(self) -> Fraction:
        """τ as it was typed: 0.1 is one tenth."""
        return Fraction(self.tau).limit_denominator(10**9)

    @property
    def most_transitions(self) -> int:
        """The capacity, or less if the run cannot fill it."""
        most_steps = (self.steps or 0) + (self.episodes or 1) * (self.env.max_episode_steps or 1)
        return min(self.replay.capacity, most_steps)

    @property
    def largest_batch(self) -> int:
        return round(self.replay.batch_size * self.replay.batch_growth)


class LogConfig(Section):
    """Optional outputs. None of them changes a run's result."""

    diagnostics_every: Count | None = key("Steps between diagnostics", default=None)
    evaluate_every: Count | None = key("Steps between greedy evaluations", default=None)
    evaluation_episodes: Count | None = key("Start states per evaluation", default=None)
    save_network: bool = key("Keep the final online network", default=False)
