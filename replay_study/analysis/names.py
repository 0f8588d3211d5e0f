"""What keys and their values are called in sentences, legends and tables."""

from typing import Any

from replay_study.config.keys import spell

ARM, RATE = "arm", "optimizer.lr"

_SYMBOLS = {"tau": "τ", "agent.gamma": "γ", "agent.n_step": "n-step"}
_NOUNS = {
    ARM: "arm",
    "environment": "environment",
    "agent": "agent",
    "agent.hidden": "hidden layers",
    "agent.reset.period": "reset period",
    "agent.bootstrap_on_truncation": "bootstrap on truncation",
    "optimizer": "optimizer",
    "optimizer.lr": "learning rate",
    "optimizer.schedule": "schedule",
    "optimizer.weight_decay": "weight decay",
    "replay": "replay rule",
    "replay.batch_size": "batch size",
    "replay.batch_growth": "batch growth",
    "replay.capacity": "capacity",
    "target": "target rule",
    "target.period": "target period",
    "target.unit": "target unit",
}


class Arm(str):
    """An arm's name. It sorts in the order in which the arms were declared."""

    rank: int

    def __new__(cls, name: str, rank: int = 0) -> "Arm":
        arm = super().__new__(cls, name)
        arm.rank = rank
        return arm

    def __lt__(self, other: Any) -> bool:
        return bool(self.rank < other.rank)


def key_name(key: str) -> str:
    return _SYMBOLS.get(key) or _NOUNS.get(key, key)


def the_key(key: str) -> str:
    """For use inside a sentence."""
    return f"the {_NOUNS[key]}" if key in _NOUNS else key_name(key)


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def setting_name(key: str, value: Any) -> str:
    return str(value) if key == ARM else f"{key_name(key)} = {spell(value)}"
