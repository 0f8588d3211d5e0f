"""What to write instead, for the usual ways in which an environment is named or made wrongly."""

from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

from replay_study.config.keys import spell
from replay_study.config.schema import EnvConfig
from replay_study.messages.errors import ContractError, UsageError
from replay_study.usercode.sources import refuse_path

_REGISTERED_BY = {"ALE/": "ale_py", "MiniGrid-": "minigrid", "BabyAI-": "minigrid"}
_UNREGISTERED = ("NameNotFound", "NamespaceNotFound")
_OLD_GYM = {
    "(expected 5, got 4)": "step should return (observation, reward, terminated, truncated, info)",
    "reset() got an unexpected keyword": "reset should take (self, *, seed=None, options=None)",
}


@contextmanager
def hinting(env: EnvConfig) -> Iterator[None]:
    if "max_episode_steps" in env.kwargs:
        value = spell(env.kwargs["max_episode_steps"])
        raise UsageError(f"env.kwargs.max_episode_steps: write env.max_episode_steps={value}")
    refuse_path(env.id or "")
    try:
        yield
    except Exception as error:
        if env.id and type(error).__name__ in _UNREGISTERED:
            raise ContractError(_unregistered(env.id, error)) from error
        for symptom, advice in _OLD_GYM.items():
            if symptom in str(error) and _is_raised_in_gymnasium(error):
                raise ContractError(f"it has the interface of the old Gym; {advice}") from error
        raise


def _unregistered(env_id: str, error: Exception) -> str:
    module, _, name = env_id.rpartition(":")
    if module:
        return f"{error} {module} should call gymnasium.register with that id"
    if name.startswith("MinAtar/"):
        game = name.removeprefix("MinAtar/").partition("-")[0].lower().replace("inv", "_inv")
        return f"write env=minatar_{game}"
    for prefix, module in _REGISTERED_BY.items():
        if name.startswith(prefix):
            return f"name the module that registers it: env.id={module}:{name}"
    return f"{error} If a module registers it, write env.id=module:{name}"


def _is_raised_in_gymnasium(error: Exception) -> bool:
    *_, (frame, _) = walk_tb(error.__traceback__)
    return str(frame.f_globals.get("__name__")).startswith("gymnasium.")
