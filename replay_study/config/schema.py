"""Every setting, with its type, range and meaning. The values themselves are in `conf/`.

A default here means "off". Such values are left out of a run's identity, so that a new option
changes no id, and for the same reason they must never change.
"""

from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue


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


def _key(description: str, **options: Any) -> Any:
    return Field(description=description, **options)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class EnvConfig(Section):
    name: Text = _key("`mountain_car`, `cart_pole`, `acrobot` or `gymnasium`")
    id: Text | None = _key("A Gymnasium id, or `module:Name-v0` for your own", default=None)
    kwargs: Keywords = _key("Passed to `gymnasium.make`", default={})
    max_episode_steps: Count | None = _key("Where episodes are cut; null is the registered limit")


class EpsilonConfig(Section):
    schedule: Literal["geometric", "exponential", "linear"] = _key("How ε goes from start to end")
    start: Share = _key("ε before the first step")
    end: Share = _key("The floor of ε")
    decay: Share | None = _key("The factor applied before each action", default=None)
    steps: Positive | None = _key("The time constant, or the length of the ramp", default=None)


class ResetConfig(Section):
    period: Count | None = _key("Steps between resets of the network; null is never", default=None)
    shrink: Share | None = _key("The share of each weight kept; the rest is redrawn", default=None)


class AgentConfig(Section):
    name: Literal["dqn", "double_dqn"] = _key("Which network picks the next action in the target")
    gamma: Share = _key("The discount")
    hidden: Widths | None = _key("The widths of the ReLU layers", default=None)
    network: Text | None = _key("`module:Class` of your own `nn.Module`", default=None)
    kwargs: Keywords = _key("Passed to `agent.network`", default={})
    loss: Literal["mse", "huber"] = _key("Squared error, or Huber loss with δ = 1")
    n_step: Annotated[Count, Field(le=1000)] = _key("Rewards summed in a target", default=1)
    bootstrap_on_truncation: bool = _key("False treats a cut episode as ended", default=True)
    epsilon: EpsilonConfig
    reset: ResetConfig = ResetConfig()


class ReplayConfig(Section):
    name: Text = _key("`uniform`, `prioritized`, `combined`, or `module:Class` of your own rule")
    capacity: Annotated[Count, Field(le=10**9)] = _key("Transitions kept, first in, first out")
    batch_size: Annotated[Count, Field(le=2**20)] = _key("Transitions per update")
    batch_growth: Annotated[Positive, Field(ge=1, le=2**20)] = _key(
        "The batch grows linearly to this multiple as the buffer fills", default=1.0
    )
    start: Whole | None = _key("Updates follow every step past this; null is `batch_size` - 1")
    alpha: Share | None = _key("The exponent of priorities", default=None)
    beta: Share | None = _key("The exponent of importance weights, annealed to 1", default=None)
    eps: Positive | None = _key("Added to each absolute TD error", default=None)
    kwargs: Keywords = _key("Passed to your own rule", default={})


class OptimizerConfig(Section):
    name: Literal["adam", "rmsprop", "sgd", "torch"] = _key("Each as PyTorch defines it")
    id: Text | None = _key("A class in `torch.optim`, or `module:Class`", default=None)
    kwargs: Keywords = _key("Passed to `optimizer.id`", default={})
    lr: Positive = _key("The learning rate")
    schedule: Literal["constant", "cosine"] = _key(
        "`cosine` anneals the learning rate to 0 over the budget", default="constant"
    )
    max_grad_norm: Positive | None = _key("Longer gradients are scaled to this", default=None)
    beta1: Decay | None = _key("The decay of the mean gradient", default=None)
    beta2: Decay | None = _key("The decay of the mean squared gradient", default=None)
    alpha: Decay | None = _key("The decay of the mean squared gradient", default=None)
    eps: Positive | None = _key("Added to the denominator", default=None)
    momentum: Decay | None = _key("The decay of the summed gradient", default=None)


class TargetConfig(Section):
    name: Literal["hard", "burst", "soft"] = _key("How the target network follows")
    period: Count | None = _key("Units between copies", default=None)
    unit: Literal["step", "update", "episode"] = _key("What the rule counts")
    rate: Annotated[Share, Field(gt=0)] | None = _key("The share moved per unit", default=None)


class RunConfig(Section):
    """What decides a run's result, beside its seed."""

    tau: Annotated[Positive, Field(le=10**6)] = _key("Updates per step, such as 4, 0.25 or 1/3")
    steps: Count | None = _key("The budget in environment steps", default=None)
    episodes: Count | None = _key("The budget in episodes, in place of `steps`", default=None)
    learner: Literal["auto", "fused", "torch"] = _key("Automatically the fused one, if it can be")
    device: Text = _key("The torch learner's device", default="cpu")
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

    diagnostics_every: Count | None = _key("Steps between diagnostics", default=None)
    evaluate_every: Count | None = _key("Steps between greedy evaluations", default=None)
    evaluation_episodes: Count | None = _key("Start states per evaluation", default=None)
    save_network: bool = _key("Keep the final online network", default=False)


class ExecutorConfig(Section):
    name: Literal["local", "ray", "slurm"] = _key("Where runs are trained")
    address: Text | None = _key("A Ray cluster; null starts a local one", default=None)
    patience: Positive | None = _key("Seconds to wait while a cluster has no CPU", default=None)
    task_minutes: Positive | None = _key("Estimated work packed into a Slurm task", default=None)
    kwargs: Keywords = _key("Passed to submitit's `SlurmExecutor`", default={})


class CommandConfig(Section):
    """What a command does with its runs."""

    seed: Whole | None = _key("The seed of every random stream", default=None)
    seeds: Count | None = _key("Run seeds 0 to N - 1, in place of `seed`", default=None)
    study: Text | None = _key("The study's name; null derives it from the command", default=None)
    store: Text = _key("The folder that holds studies")
    workers: Annotated[Count, Field(le=10**5)] | None = _key("Runs at a time; null is one per core")
    dry_run: bool = _key("Validate and describe the grid, and run nothing")
    executor: ExecutorConfig
    log: LogConfig
