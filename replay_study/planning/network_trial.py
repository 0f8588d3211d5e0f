"""Call a user's network on real observations, to see that it repeats."""

from typing import NamedTuple

from replay_study.config.schema import AgentConfig
from replay_study.networks.contract import check_network
from replay_study.planning.trial import Trial


class NetworkTrial(NamedTuple):
    modules: list[str]
    repeatable: bool


def try_network(config: AgentConfig, env: Trial) -> NetworkTrial:
    network, values = check_network(config, env.observations, env.actions)
    _, again = check_network(config, env.observations, env.actions)
    kinds = {kind for module in network.modules() for kind in type(module).__mro__}
    return NetworkTrial([kind.__module__ for kind in kinds], values.equal(again))
