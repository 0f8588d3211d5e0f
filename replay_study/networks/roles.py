"""A run's three modules, and the `batch` through which a loss sees them and the transitions."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from replay_study.config.schema import AgentConfig, RunConfig
from replay_study.ideas import losses
from replay_study.messages.errors import ContractError
from replay_study.networks.modes import noise_sources, set_acting_mode
from replay_study.networks.module import copy_module, expected_values
from replay_study.networks.own import own_function
from replay_study.usercode.blame import where_defined

Read = Callable[[str], Tensor]
"""Gives a field of the transitions, such as `reward` or `sequence.reward`."""
Loss = partial[Any]

TRANSITION = "observation", "action", "reward", "discount", "next_observation"


class Networks:
    """The online module is in training mode while a loss runs, and else in its acting mode."""

    def __init__(self, online: nn.Module, config: RunConfig, actions: int) -> None:
        self.agent, self.actions = config.agent, actions
        self.sequence_length = config.replay.sequence_length or 0
        self.online = set_acting_mode(online, self.agent)
        self.target, self.first = copy_module(online), copy_module(online)
        for parameter in (*self.target.parameters(), *self.first.parameters()):
            parameter.requires_grad_(False)

    def reset_noise(self) -> None:
        with torch.no_grad():
            for source in (*noise_sources(self.online), *noise_sources(self.target)):
                source.reset_noise()

    def outputs(self, module: nn.Module, observations: Tensor) -> Tensor:
        """Rows x actions, or rows x actions x atoms."""
        outputs, rows, atoms = module(observations), len(observations), self.agent.atoms
        flat, by_atom = (rows, self.actions * (atoms or 1)), (rows, self.actions, atoms)
        shape = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        if shape not in (flat, by_atom):
            each = f" of {atoms} atoms" if atoms else ""
            raise ContractError(
                f"the network returns {shape} "
                f"for {rows} observations and {self.actions} actions{each}"
            )
        shaped: Tensor = outputs.reshape(by_atom) if atoms else outputs
        return shaped

    def values(self, observations: Tensor) -> Tensor:
        """The Q values that the agent acts on."""
        with torch.no_grad():
            return expected_values(self.outputs(self.online, observations), self.agent)

    def apply_loss(self, loss: Loss, read: Read) -> tuple[Tensor, Tensor, "LossBatch"]:
        """Each row's loss and error, and the batch that the loss was given."""
        batch = LossBatch(self, read)
        self.online.train()
        result = loss(batch)
        set_acting_mode(self.online, self.agent)
        rows = len(read("action"))
        losses, errors = (
            result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        )
        for each in (losses,) if errors is None else (losses, errors):
            if not (isinstance(each, Tensor) and each.shape == (rows,)):
                found = f"shape {tuple(each.shape)}" if isinstance(each, Tensor) else repr(each)
                raise _fault(
                    loss, f"returns {found}, and should return a loss for each of {rows} rows"
                )
        if self.sequence_length and "sequence" not in vars(batch):
            raise _fault(loss, "never reads batch.sequence, so replay.sequence_length cannot act")
        if not losses.requires_grad:
            raise _fault(loss, "returns a loss that does not depend on batch.q or batch.network")
        return losses, losses.detach().abs().sqrt() if errors is None else errors.detach(), batch


class _Fields:
    def __init__(self, read: Read, names: tuple[str, ...], prefix: str = "") -> None:
        self._read, self._names, self._prefix = read, names, prefix

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_") or name not in self._names:
            raise AttributeError(f"batch.{self._prefix}{name} does not exist")
        return vars(self).setdefault(name, self._read(self._prefix + name))  # type: ignore[no-any-return]


class LossBatch(_Fields):
    """Each tensor is a copy, made when it is first read."""

    def __init__(self, networks: Networks, read: Read) -> None:
        super().__init__(read, (*TRANSITION, "progress"))
        self.network, self.target_network = networks.online, networks.target
        self.first_network, self._networks = networks.first, networks

    @cached_property
    def sequence(self) -> _Fields:
        if not self._networks.sequence_length:
            raise ContractError("the loss reads batch.sequence, which needs replay.sequence_length")
        return _Fields(self._read, (*TRANSITION, "is_real"), "sequence.")

    @cached_property
    def q(self) -> Tensor:
        return self._networks.outputs(self.network, self._read("observation"))

    @cached_property
    def next_q(self) -> Tensor:
        modes = [(part, part.training) for part in self.network.modules()]
        outputs = self._fixed(
            set_acting_mode(self.network, self._networks.agent), "next_observation"
        )
        for part, mode in modes:
            part.training = mode
        return outputs

    @cached_property
    def target_q(self) -> Tensor:
        return self._fixed(self.target_network, "observation")

    @cached_property
    def next_target_q(self) -> Tensor:
        return self._fixed(self.target_network, "next_observation")

    def taken_values(self) -> Tensor | None:
        """The Q values of the actions taken, if the loss has had them computed."""
        if "q" not in vars(self):
            return None
        outputs = losses.taken(self.q.detach(), self._read("action"))
        return expected_values(outputs, self._networks.agent)

    def _fixed(self, module: nn.Module, field: str) -> Tensor:
        with torch.no_grad():
            return self._networks.outputs(module, self._read(field))


def loss_of(agent: AgentConfig) -> Loss:
    if not agent.has_own_loss:
        return _built_in_loss(agent)
    loss = own_function(str(agent.loss), agent.loss_kwargs)
    if isinstance(loss.func, nn.Module) and any(it.requires_grad for it in loss.func.parameters()):
        raise ContractError(
            "the loss has parameters, which no optimizer would move; put them in the network"
        )
    return loss


def _built_in_loss(agent: AgentConfig) -> Loss:
    is_double, is_huber = agent.double or agent.name == "double_dqn", agent.loss == "huber"
    if agent.name == "munchausen":
        return partial(losses.munchausen, is_huber=is_huber, **vars(agent.munchausen))
    if agent.support:
        low, high = agent.support
        loss = losses.hl_gauss if agent.name == "hl_gauss" else losses.c51
        return partial(loss, low=low, high=high, is_double=is_double)
    if agent.name == "qr_dqn":
        return partial(losses.qr_dqn, is_double=is_double)
    return partial(losses.dqn, is_double=is_double, is_huber=is_huber)


def _fault(loss: Loss, what: str) -> ContractError:
    return ContractError(f"{where_defined(loss.func)}: the loss {what}")
