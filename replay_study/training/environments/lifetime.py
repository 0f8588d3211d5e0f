"""A run's environment, and the understudy that plays its part in evaluation."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from replay_study.config.schema import RunConfig
from replay_study.training.environments import Environment, make_environment
from replay_study.training.randomness import Random
from replay_study.usercode.generators import seed_generators, seeded_generators


@contextmanager
def open_environment(config: RunConfig, seed: int) -> Iterator[Environment]:
    """While it is open, the process's shared generators are this run's."""
    if config.uses_torch:
        import torch  # noqa: F401  # Its generator must be there, to be seeded.
    with seeded_generators(seed, "layout"), closing(_make(config, seed)) as env:
        seed_generators(seed, "training")  # Making it may have imported torch, or set a seed.
        yield env


class Understudy:
    """A second environment, made from the same draws as the run's own."""

    def __init__(self, config: RunConfig, seed: int) -> None:
        self._seed = seed
        with seeded_generators(seed, "layout"):
            self.env = _make(config, seed)
        self._as_made = self.env.snapshot()

    @contextmanager
    def playing(self, original: Environment) -> Iterator[None]:
        """It is as `original` is now, with streams that start at the same place each time."""
        with seeded_generators(self._seed, "evaluation"):
            self.env.restore(original.snapshot())
            self.env.freeze_statistics()
            self.env.random.counter = Random(self._seed, "evaluation").counter
            yield

    def close(self) -> None:
        self.env.restore(self._as_made)  # So that it frees what is its own.
        self.env.close()


def _make(config: RunConfig, seed: int) -> Environment:
    return make_environment(config, Random(seed, "episodes"))
