"""Every setting, with its type, range and meaning. The values themselves are in `conf/`.

A default here means "off". Such values are left out of a run's identity, so that a new option
changes no id, and for the same reason they must never change.
"""

from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    model_validator,
)


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str) and value.count("/") == 1:
        with suppress(ValueError, ZeroDivisionError):  # Then it is refused as any other text.
            numerator, denominator = map(float, value.split("/"))
            return numerator / denominator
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
Real = Annotated[float, Field(allow_inf_nan=False), _NUMBER]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _NUMBER]
Share = Annotated[float, Field(ge=0, le=1), _NUMBER]
Decay = Annotated[float, Field(ge=0, lt=1), _NUMBER]
Text = Annotated[str, Field(min_length=1), BeforeValidator(_text)]
Widths = Annotated[tuple[Count, ...], Field(max_length=64), BeforeValidator(_widths)]
Keywords = dict[str, JsonValue]


def _layers(value: Any) -> Any:
    layers = () if value is None else value
    if not (isinstance(layers, list | tuple) and all(_is_pair(layer) for layer in layers)):
        raise ValueError("should be a list of [filters,kernel], such as 'agent.conv=[[16,3]]'")
    return layers


def _range(value: Any) -> Any:
    if not _is_pair(value):
        raise ValueError("should be [lowest,highest], such as [-100,100]")
    return value


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("the lowest should come first")
    return pair


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2


def _own_or(*names: str) -> Any:
    def check(value: str) -> str:
        if value not in names and ":" not in value:
            built_in = f"{', '.join(names)}, or " if names else ""
            raise ValueError(f"should be {built_in}module:name of your own")
        return value

    return AfterValidator(check)


_Size = Annotated[Count, Field(le=4096)]
_Return = Annotated[float, Field(ge=-1e30, le=1e30), _NUMBER]
Convolutions = Annotated[
    tuple[tuple[_Size, _Size], ...], Field(max_length=64), BeforeValidator(_layers)
]
Range = Annotated[tuple[_Return, _Return], BeforeValidator(_range)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _NUMBER]


def reason_for(error: Mapping[str, Any]) -> str:
    """One of pydantic's errors, as it follows `key=value:` in ours."""
    return str(error["msg"]).removeprefix("Value error, ").removeprefix("Input ")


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

    @property
    def title(self) -> str:
        """Its name without the module, and with any arguments: `share_above(level=2)`."""
        arguments = ",".join(f"{name}={value}" for name, value in self.kwargs.items())
        return self.name.partition(":")[2] + (f"({arguments})" if arguments else "")


def _listed(value: Any) -> Any:
    return () if value is None else value if isinstance(value, list | tuple) else [value]


NamedList = Annotated[tuple[Named, ...], BeforeValidator(_listed)]


_GAMES = "asterix", "breakout", "freeway", "seaquest", "space_invaders"
_ENVIRONMENTS = (
    "mountain_car",
    "cart_pole",
    "acrobot",
    "gymnasium",
    *map("minatar_{}".format, _GAMES),
)


class EnvConfig(Section):
    name: Annotated[Text, _own_or(*_ENVIRONMENTS)] = key(
        "`mountain_car`, `cart_pole`, `acrobot`, `minatar_<game>` or `gymnasium`"
    )
    id: Text | None = key("A Gymnasium id, or `module:Name-v0` for your own", default=None)
    kwargs: Keywords = key(
        "A compiled environment's physics, or passed to `gymnasium.make` or a MinAtar game",
        default={},
    )
    wrappers: NamedList = key("Gymnasium wrappers as `module:Name`, innermost first", default=())
    max_episode_steps: Count | None = key("Where episodes are cut; null is the registered limit")
    bounds: Annotated[Range, AfterValidator(_ascending)] | None = key(
        "The worst and the best return, for the normalised score", default=None, exclude=True
    )

    @property
    def is_compiled(self) -> bool:
        return not (self.id or self.name.startswith("minatar_"))

    @property
    def uses_gymnasium(self) -> bool:
        """Whether it is stepped in Python."""
        return bool(self.wrappers) or not self.is_compiled


class EpsilonConfig(Section):
    schedule: Literal["geometric", "exponential", "linear"] | None = key(
        "How ε goes from start to end", default=None
    )
    start: Share | None = key("ε before the first step", default=None)
    end: Share | None = key("The floor of ε", default=None)
    decay: Share | None = key("The factor applied before each action", default=None)
    steps: Positive | None = key("The time constant, or the length of the ramp", default=None)
    share: Annotated[Share, Field(gt=0)] | None = key(
        "That length as a share of the budget, in place of `steps`", default=None
    )


class ResetConfig(Section):
    period: Count | None = key("Units between resets of the network; null is never", default=None)
    unit: Literal["step", "update"] = key("What the period counts", default="step")
    layers: Count | None = key("Reset only the last so many layers; null is all", default=None)
    shrink: Share | None = key("The share of each weight kept; the rest is redrawn", default=None)


class RedoConfig(Section):
    period: Count | None = key("Units between recyclings; null is never", default=None)
    unit: Literal["step", "update"] = key("What the period counts", default="step")
    threshold: Decay | None = key(
        "A unit is dormant at this share of its layer's mean output", default=None
    )


class MunchausenConfig(Section):
    alpha: Share | None = key("The weight of the log-policy in the reward", default=None)
    temperature: Positive | None = key("The temperature of the target's policy", default=None)


class AgentConfig(Section):
    name: Literal["dqn", "double_dqn", "c51", "qr_dqn", "hl_gauss", "munchausen", "rainbow"] = key(
        "The objective; `rainbow`'s is C51's"
    )
    gamma: Share = key("The discount")
    conv: Convolutions = key("`[filters,kernel]` of each convolution, before `hidden`", default=())
    hidden: Widths | None = key("The widths of the hidden layers", default=None)
    activation: Literal["relu", "tanh", "gelu", "silu", "elu", "leaky_relu", "crelu"] = key(
        "What follows each hidden layer", default="relu"
    )
    norm: Literal["layer"] | None = key("`layer` puts layer norm before it", default=None)
    dueling: bool = key("Q is V + A - mean(A)", default=False)
    noisy: bool = key("Linear layers are noisy, and the agent acts with their noise", default=False)
    blocks: Annotated[Whole, Field(le=64)] = key(
        "Residual blocks, at the width of the last hidden layer", default=0
    )
    network: Text | None = key("`module:Class` of your own `nn.Module`", default=None)
    kwargs: Keywords = key("Passed to `agent.network`", default={})
    acting_mode: Literal["training", "evaluation"] | None = key(
        "The mode in which a module acts, if its modes differ in a way of its own", default=None
    )
    init: Literal["xavier", "torch", "orthogonal"] | None = key(
        "The first weights; null is `xavier`, or your own module's", default=None
    )
    loss: Annotated[Text, _own_or("mse", "huber")] | None = key(
        "`mse`, `huber` with δ = 1, or `module:name` of your own", default=None
    )
    loss_kwargs: Keywords = key("Passed to your own loss", default={})
    double: bool = key("The online network picks the next action", default=False)
    atoms: Annotated[Count, Field(ge=2, le=1024)] | None = key(
        "The atoms or quantiles of each action", default=None
    )
    support: Range | None = key(
        "The lowest and highest atoms; null fits a built-in environment", default=None
    )
    munchausen: MunchausenConfig = MunchausenConfig()
    n_step: Annotated[Count, Field(le=1000)] = key("Rewards summed in a target", default=1)
    bootstrap_on_truncation: bool = key("False treats a cut episode as ended", default=True)
    exploration: Annotated[Text, _own_or("epsilon_greedy", "greedy", "softmax")] = key(
        "`epsilon_greedy`, `greedy`, `softmax`, or `module:Class` of your own",
        default="epsilon_greedy",
    )
    exploration_kwargs: Keywords = key("Passed to your own exploration", default={})
    temperature: Positive | None = key("Q values are divided by it in the softmax", default=None)
    epsilon: EpsilonConfig = EpsilonConfig()
    reset: ResetConfig = ResetConfig()
    redo: RedoConfig = RedoConfig()
    intervention: Annotated[Text, _own_or()] | None = key(
        "`module:name` of a function that may change the live network", default=None
    )
    intervention_kwargs: Keywords = key("Passed to your intervention", default={})
    intervention_period: Count | None = key("Units between its calls", default=None)
    intervention_unit: Literal["step", "update"] = key("What that period counts", default="step")

    @property
    def has_plain_network(self) -> bool:
        """Whether its network is built in, and has only layers that are tuned by hand."""
        is_other = self.network or self.noisy or self.blocks
        return not is_other and self.activation in ("relu", "tanh")

    @property
    def has_own_loss(self) -> bool:
        return ":" in (self.loss or "")


class ReplayConfig(Section):
    name: Annotated[Text, _own_or("uniform", "prioritized", "combined")] = key(
        "`uniform`, `prioritized`, `combined`, or `module:Class` of your own rule"
    )
    capacity: Annotated[Count, Field(le=10**9)] = key("Transitions kept, first in, first out")
    batch_size: Annotated[Count, Field(le=2**20)] = key("Transitions per update")
    batch_growth: Annotated[Positive, Field(ge=1, le=2**20)] = key(
        "The batch grows linearly to this multiple as the buffer fills", default=1.0
    )
    start: Whole | None = key("Updates follow every step past this; null is `batch_size` - 1")
    train_every: Count = key("Steps between bursts of updates; τ stays the mean rate", default=1)
    sequence_length: Annotated[Count, Field(le=1000)] | None = key(
        "The steps in each row of your loss's `batch.sequence`", default=None
    )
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
    weight_decay: NotNegative = key("Decoupled from the gradient, as in AdamW", default=0.0)
    amsgrad: bool = key("Divide by the highest mean square so far", default=False)
    beta1: Decay | None = key("The decay of the mean gradient", default=None)
    beta2: Decay | None = key("The decay of the mean squared gradient", default=None)
    alpha: Decay | None = key("The decay of the mean squared gradient", default=None)
    eps: Positive | None = key("Added to the denominator", default=None)
    momentum: Decay | None = key("The decay of the summed gradient", default=None)


class TargetConfig(Section):
    name: Literal["hard", "burst", "soft", "none"] = key("How the target network follows")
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
    def is_in_pytorch(self) -> bool:
        """Whether its update is PyTorch code, which the fused learner must trace."""
        agent = self.agent
        is_plain = agent.has_plain_network and not agent.has_own_loss and agent.name != "hl_gauss"
        return not is_plain or self.optimizer.name == "torch"

    @property
    def uses_torch(self) -> bool:
        return self.learner == "torch" or self.is_in_pytorch or bool(self.agent.intervention)

    @property
    def exact_tau(self) -> Fraction:
        """τ as it was typed: 0.1 is one tenth."""
        return Fraction(self.tau).limit_denominator(10**9)

    @property
    def most_steps(self) -> int:
        """The budget in steps, or the most that a budget of episodes allows."""
        return self.steps or (self.episodes or 1) * (self.env.max_episode_steps or 1)

    @property
    def most_transitions(self) -> int:
        """The capacity, or less if the run cannot fill it."""
        last_episode = (self.env.max_episode_steps or 1) if self.steps else 0
        return min(self.replay.capacity, self.most_steps + last_episode)

    @property
    def largest_batch(self) -> int:
        return round(self.replay.batch_size * self.replay.batch_growth)


class LogConfig(Section):
    """Optional outputs. None of them changes a run's result."""

    diagnostics_every: Count | None = key("Steps between diagnostics", default=None)
    metrics: NamedList = key("Your own diagnostics, as `module:function`", default=())
    evaluate_every: Count | None = key("Steps between evaluations", default=None)
    evaluation_episodes: Count | None = key("Start states per evaluation", default=None)
    evaluation_epsilon: Share = key("ε while evaluating", default=0.0)
    save_network: bool = key("Keep the final online network", default=False)
