"""Compiled code holds Python's values as they were traced, so no other part may change them."""

from replay_study.messages.errors import ContractError
from replay_study.networks.state import python_state
from replay_study.training.train import Training
from replay_study.usercode.sources import import_object


class FrozenStateError(ContractError):
    def __init__(self, label: str) -> None:
        self.reason = f"{label} reads a global or a class that another part changes as it runs"
        super().__init__(f"{self.reason}, which needs learner=torch")


class FrozenState:
    """What a run's compiled parts can reach, as it is once the run has been built."""

    def __init__(self, training: Training) -> None:
        config, optimizer = training.config, getattr(training.agent.learner, "optimizer", None)
        named = {"agent.network": config.agent.network, "agent.loss": config.agent.loss}
        if not getattr(optimizer, "obstacle", None):  # Or its step runs in Python.
            named["optimizer.id"] = config.optimizer.id
        self._parts = {
            f"{key}={name}": (part := import_object(name), python_state(part))
            for key, name in named.items()
            if config.learner == "fused" and name and ":" in name
        }

    def check(self) -> None:
        for label, (part, state) in self._parts.items():
            if python_state(part) != state:
                raise FrozenStateError(label)
