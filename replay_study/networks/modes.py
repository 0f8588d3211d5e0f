"""Training and evaluation mode: which one a module acts in, and whether it matters."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from replay_study.config.schema import AgentConfig
from replay_study.messages.errors import UsageError
from replay_study.networks.module import copy_module
from replay_study.networks.state import python_draws
from replay_study.networks.watching import name_of
from replay_study.usercode.generators import seeded_generators

_CALLS = 4


def set_acting_mode(module: nn.Module, agent: AgentConfig) -> nn.Module:
    """Batch norm always acts on its running statistics, since one observation has none."""
    module.train(is_training := agent.acting_mode == "training" or agent.noisy)
    if is_training:
        for part in module.modules():
            if isinstance(part, _NormBase):
                part.eval()
    return module


def noise_sources(module: nn.Module) -> Iterator[Any]:
    """The outermost parts that have a `reset_noise` method, which may pass the call on."""
    if callable(getattr(module, "reset_noise", None)):
        yield module
    else:
        for child in module.children():
            yield from noise_sources(child)


def check_acting_mode(module: nn.Module, agent: AgentConfig, observations: Tensor) -> None:
    """Ask for `agent.acting_mode` where it is ambiguous, and refuse it where it cannot act."""
    own, with_dropout = (_compare_modes(module, agent, observations, it) for it in (False, True))
    if agent.acting_mode is None and own.is_ambiguous:
        raise UsageError(
            f"agent.network={agent.network} differs between training and evaluation mode, so say "
            "which it acts in: agent.acting_mode=training, as a noisy network does, or evaluation"
        )
    if agent.acting_mode and not with_dropout.differs:
        raise UsageError(
            f"agent.acting_mode={agent.acting_mode}: "
            f"agent.network={agent.network} acts alike in both modes"
        )


class _Comparison(NamedTuple):
    differs: bool
    is_ambiguous: bool
    """False if it only alters its observations now and then, which is augmentation."""


class _Call(TorchFunctionMode):
    """One call of a module, with what it did from its first use of a parameter on."""

    def __init__(self, module: nn.Module, observations: Tensor, drops_out: bool) -> None:
        self._parameters, self._drops_out = set(map(id, module.parameters())), drops_out
        self._draws_before = python_draws()
        self._draws_at_first_use: bytes | None = None
        self.operations: list[Any] = []
        with torch.no_grad(), self:
            self.outputs = module(observations.clone())
        self.drew = python_draws() != self._draws_before
        if self._draws_at_first_use not in (None, python_draws()):
            self.operations.append(["draw"])

    def names(self) -> list[str]:
        return [name for name, *_ in self.operations]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(func), kwargs or {}
        if "dropout" in name and not self._drops_out:
            return args[0]
        arguments = tree_leaves((args, kwargs))
        if self._draws_at_first_use is None and self._parameters & set(map(id, arguments)):
            self._draws_at_first_use = python_draws()
        if self._draws_at_first_use is not None:
            self.operations.append([name, *(it for it in arguments if isinstance(it, int | float))])
        return func(*args, **kwargs)


def _compare_modes(
    module: nn.Module, agent: AgentConfig, observations: Tensor, drops_out: bool
) -> _Comparison:
    def call(is_training: bool, seed: int) -> _Call:
        twin = copy_module(module).train(is_training)
        for part in twin.modules():
            if _has_a_known_mode(part) and not (drops_out and _may_drop_out(part)):
                part.training = False
        with seeded_generators(seed, "modes"):
            for source in noise_sources(twin):
                source.reset_noise()
            return _Call(twin, observations, drops_out)

    pairs = [(call(True, seed), call(False, seed)) for seed in range(_CALLS)]
    again = call(False, 0)
    differs_inside = any(first.operations != second.operations for first, second in pairs)
    outputs_differ = [not first.outputs.equal(second.outputs) for first, second in pairs]
    if again.operations != pairs[0][1].operations or not again.outputs.equal(pairs[0][1].outputs):
        # It differs from itself, so only the names of its operations tell anything.
        differs_inside = any(first.names() != second.names() for first, second in pairs)
        outputs_differ = [False]
    draws_differ = any(first.drew != second.drew for first, second in pairs)
    return _Comparison(
        differs=differs_inside or any(outputs_differ) or draws_differ,
        is_ambiguous=differs_inside or all(outputs_differ),
    )


def _has_a_known_mode(part: nn.Module) -> bool:
    return isinstance(part, _NormBase | _DropoutNd) or type(part).__module__.startswith("torch.nn.")


def _may_drop_out(part: nn.Module) -> bool:
    return isinstance(part, _DropoutNd | nn.RReLU | nn.MultiheadAttention | nn.RNNBase)
