"""The right spelling, for the usual ways in which a Gymnasium environment is asked for wrongly."""

from collections.abc import Iterator
from contextlib import contextmanager

from replay_study.config.keys import spell
from replay_study.config.schema import EnvConfig
from replay_study.messages.errors import ContractError, UsageError

_REGISTERED_BY = {"ALE/": "ale_py", "MiniGrid-": "minigrid", "BabyAI-": "minigrid"}


@contextmanager
def hinting(env: EnvConfig) -> Iterator[None]:
    if "max_episode_steps" in env.kwargs:
        value = spell(env.kwargs["max_episode_steps"])
        raise UsageError(f"env.kwargs.max_episode_steps: write env.max_episode_steps={value}")
    try:
        yield
    except Exception as error:
        if env.id and ":" not in env.id and type(error).__name__ in _UNREGISTERED:
            raise ContractError(_unregistered(env.id, error)) from error
        raise


_UNREGISTERED = ("NameNotFound", "NamespaceNotFound")


def _unregistered(env_id: str, error: Exception) -> str:
    if env_id.startswith("MinAtar/"):
        game = env_id.removeprefix("MinAtar/").partition("-")[0].lower().replace("inv", "_inv")
        return f"write env=minatar_{game}"
    for prefix, module in _REGISTERED_BY.items():
        if env_id.startswith(prefix):
            return f"name the module that registers it: env.id={module}:{env_id}"
    return f"{error} If a module registers it, write env.id=module:{env_id}"
