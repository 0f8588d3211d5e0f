"""Set the physics of a compiled environment, by the names of Gymnasium's attributes."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from replay_study.config.schema import reason_for
from replay_study.messages.errors import ContractError
from replay_study.messages.wording import glimpse, listing

if TYPE_CHECKING:
    from replay_study.training.environments import Environment

_validator = cache(TypeAdapter)


def set_attribute(env: "Environment", name: str, value: Any, prefix: str) -> None:
    """Set one entry of `env.physics`. `prefix` is what the user wrote before its name."""
    if name not in env.physics:
        known = listing(list(env.physics)) or "none, since its `physics` names no field"
        raise ContractError(f"{prefix}.{name} would have no effect; it takes {known}")
    try:
        setattr(env, name, _validator(env.physics[name]).validate_python(value))
    except ValidationError as failure:
        reason = reason_for(failure.errors()[0])
        raise ContractError(f"{prefix}.{name}={glimpse(value)}: {reason}") from None


def apply_kwargs(env: "Environment", kwargs: Mapping[str, Any]) -> None:
    """Set `env.kwargs` as if Gymnasium's constructor had been written with these values."""

    def set_all() -> None:
        for name, value in kwargs.items():
            set_attribute(env, name, value, "env.kwargs")

    set_all()
    env.derive_physics()
    set_all()  # A value that is given wins over one that is derived.
    env.refuse_idle_physics()
