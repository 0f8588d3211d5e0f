"""How actions are chosen: greedily, ε-greedily, from a softmax, or by a user's own rule."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Bytes, Floats, Struct, compiled
from replay_study.messages.errors import ContractError
from replay_study.training.choices import refuse_unknown_fields
from replay_study.training.encoding import Encoding, encode
from replay_study.training.environments import Environment
from replay_study.training.learner import Query
from replay_study.training.objectives.base import Objective, best_action
from replay_study.training.randomness import Random
from replay_study.usercode.sources import import_object

GEOMETRIC, EXPONENTIAL, LINEAR = range(3)
_SCHEDULES = {"geometric": GEOMETRIC, "exponential": EXPONENTIAL, "linear": LINEAR}


class Greedy(Struct):
    """The best action for what the environment shows now. Once diverged, the first action."""

    objective: Objective
    encoding: Encoding
    shown: Bytes
    query: Query
    diverged: bool

    def __init__(self, objective: Objective, env: Environment) -> None:
        encoding = objective.buffer.encoding
        super().__init__(
            objective=objective,
            encoding=encoding,
            shown=env.raw_observation,
            query=Query(np.zeros(encoding.size, np.uint8), 1, objective.learner),
        )

    @compiled
    def action(self) -> int:
        """It leaves the Q values in `query`."""
        encode(self.encoding, self.query.observations, self.shown)
        self.diverged = self.diverged or not self.objective.evaluate(self.query, False)
        actions = self.objective.learner.actions
        return 0 if self.diverged else best_action(self.query.values, actions)


class Exploration(Struct):
    """Subclass it, and write `choose`, in plain Python or `@compiled`.

    Keyword arguments from `agent.exploration_kwargs` set the fields that you annotate.
    """

    actions: int
    q: Floats
    """The Q value of each action, in the present state."""
    best: int
    """The greedy action."""
    random: Random
    episodes: int
    """How many have ended."""
    greedy: Greedy

    def __init__(self, greedy: Greedy, random: Random, **fields: Any) -> None:
        refuse_unknown_fields(self, fields)
        values = greedy.query.values
        super().__init__(greedy=greedy, random=random, q=values, actions=len(values), **fields)

    @compiled
    @abstractmethod
    def choose(self, step: int) -> int:
        """The action to take. Steps count from 1."""

    @compiled
    def action(self, step: int) -> int:
        self.best = self.greedy.action()
        if self.greedy.diverged:
            return self.best
        action = self.choose(step)
        if not 0 <= action < self.actions:
            raise ContractError("the exploration rule chose an action that does not exist")
        return action


class EpsilonGreedy(Exploration):
    """It asks the network only on the steps that are greedy."""

    schedule: int
    start: float
    end: float
    pace: float
    """The geometric schedule's decay, or the length of the others."""
    counts_episodes: bool
    epsilon: float

    def __init__(self, greedy: Greedy, random: Random, config: RunConfig) -> None:
        epsilon, budget = config.agent.epsilon, config.steps or config.episodes or 0
        super().__init__(
            greedy,
            random,
            schedule=_SCHEDULES[str(epsilon.schedule)],
            start=epsilon.start,
            end=epsilon.end,
            pace=epsilon.share * budget if epsilon.share else epsilon.steps or epsilon.decay,
            counts_episodes=bool(epsilon.share and config.episodes),
            epsilon=epsilon.start,
        )

    @compiled
    def action(self, step: int) -> int:
        return self.choose(step)

    @compiled
    def choose(self, step: int) -> int:
        span, time = self.start - self.end, self.episodes if self.counts_episodes else step
        if self.schedule == GEOMETRIC:
            self.epsilon = max(self.epsilon * self.pace, self.end)
        elif self.schedule == EXPONENTIAL:
            self.epsilon = self.end + span * math.exp(-min(time / self.pace, 100.0))
        else:
            self.epsilon = self.end + span * max(1 - time / self.pace, 0.0)
        if self.random.uniform() < self.epsilon:
            return self.random.below(self.actions)
        return self.greedy.action()


class NoExploration(Exploration):
    """For a network that explores by its own noise."""

    @compiled
    def choose(self, step: int) -> int:
        return self.best


class Softmax(Exploration):
    temperature: float

    @compiled
    def choose(self, step: int) -> int:
        q, top, mass = self.q, float(self.q[self.best]), 0.0
        for action in range(self.actions):
            mass += math.exp((q[action] - top) / self.temperature)
            q[action] = mass
        draw = self.random.uniform() * mass
        for action in range(self.actions):
            if draw < q[action]:
                return action
        return self.best


def make_exploration(config: RunConfig, greedy: Greedy, random: Random) -> Exploration:
    agent = config.agent
    if agent.exploration == "epsilon_greedy":
        return EpsilonGreedy(greedy, random, config)
    if agent.exploration == "greedy":
        return NoExploration(greedy, random)
    if agent.exploration == "softmax":
        return Softmax(greedy, random, temperature=agent.temperature)
    rule = import_object(agent.exploration)
    if not (isinstance(rule, type) and issubclass(rule, Exploration)):
        raise ContractError("it is not a subclass of replay_study.training.exploration.Exploration")
    own: Exploration = rule(greedy, random, **agent.exploration_kwargs)
    own.refuse_unset_fields()
    return own
