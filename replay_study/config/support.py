"""The range of C51's atoms. One that cannot hold the returns would give a wrong agent quietly."""

from replay_study.config.keys import spell
from replay_study.config.schema import RunConfig
from replay_study.messages.errors import UsageError

ON_A_SUPPORT = "c51", "hl_gauss", "rainbow"
_REWARDS = {"cart_pole": (0, 1), "mountain_car": (-1, 0), "acrobot": (-1, 0)}
_MINATAR_REWARDS = 0, 1
"""A step may pay more in some games, but no stretch of play keeps that up."""


def settle_support(config: RunConfig) -> tuple[float, float]:
    env, gamma, given = config.env, config.agent.gamma, config.agent.support
    rewards = _MINATAR_REWARDS if env.name.startswith("minatar_") else _REWARDS.get(env.name)
    if given and given[0] >= given[1]:
        raise UsageError(f"agent.support={spell(given)}: the lowest should come first")
    if rewards is None or env.wrappers or gamma == 1:
        if given is None:
            raise UsageError(
                f"agent={config.agent.name}: needs the range of this task's discounted returns, "
                "such as 'agent.support=[-100,100]'"
            )
        return given
    low, high = (round(reward / (1 - gamma), 6) for reward in rewards)
    if given and env.name in _REWARDS and (given[0] > low or given[1] < high):
        raise UsageError(
            f"agent.support={spell(given)}: cannot hold the discounted returns of env={env.name}, "
            f"which reach from {spell(low)} to {spell(high)}"
        )
    return given or (low, high)
