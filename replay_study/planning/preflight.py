"""Build what a config names, once, so that a bad name or argument is found before any run."""

import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from replay_study.config.schema import RunConfig
from replay_study.config.validate import replace
from replay_study.messages.errors import ContractError, UsageError
from replay_study.planning.rehearsal import Sketch, sketch, sketch_key
from replay_study.training.buffer import Buffer
from replay_study.training.encoding import Encoding
from replay_study.training.environments import make_environment
from replay_study.training.randomness import Random
from replay_study.training.replay import make_replay_rule
from replay_study.usercode.sources import source_digest


class Findings(NamedTuple):
    observation_size: int
    observation_bytes: int
    actions: int
    episode_cap: int
    network: Sketch
    modules: tuple[str, ...]
    """Where the classes that the config names are defined."""
    source: str
    registration: bytes | None


class Preflight:
    def __init__(self, is_local: bool) -> None:
        self._is_local = is_local
        self._found: dict[str, Findings] = {}

    def check(self, config: RunConfig) -> Findings:
        agent, replay = config.agent, config.replay
        named = [vars(config.env), agent.network, agent.kwargs, replay.name, replay.kwargs]
        key = repr([*named, sketch_key(config)])
        if key not in self._found:
            self._found[key] = self._build(config)
        return self._found[key]

    def _build(self, config: RunConfig) -> Findings:
        label = f"env.id={config.env.id}" if config.env.id else f"env={config.env.name}"
        with _blame(label):
            env = make_environment(config, Random(0, "preflight"))
        with closing(env):
            cap = config.env.max_episode_steps or env.registered_limit
            if cap is None:
                raise UsageError(f"{label}: its episodes have no limit; set env.max_episode_steps")
            network = sketch(config, env)
        small = replace(config, "replay.capacity", 1)
        with _blame(f"replay={config.replay.name}"):
            make_replay_rule(small, Buffer(small, Encoding(env.observation)), env.random)
        names = [config.env.name, config.env.id, config.replay.name]
        names += [config.agent.network, config.optimizer.id]
        names += [wrapper.name for wrapper in config.env.wrappers]
        modules = {name.partition(":")[0] for name in names if name and ":" in name}
        modules = {*modules, *env.modules()}
        if "__main__" in modules:
            raise UsageError(f"{label}: workers cannot import a script's classes; use a module")
        source, registration = source_digest(*modules), None
        if config.env.id and ":" not in config.env.id:
            registration, source = _registration(config.env.id, source)
        return Findings(
            env.observation.size,
            env.observation.nbytes,
            env.actions,
            cap,
            network,
            tuple(sorted(modules)),
            source,
            registration,
        )


def _registration(env_id: str, source: str) -> tuple[bytes | None, str]:
    """The caller may have registered it, so its arguments count as source, and workers need it."""
    import cloudpickle
    import gymnasium

    spec = gymnasium.registry.get(env_id)
    if spec is None:  # An id without its version, which Gymnasium resolves alike everywhere.
        return None, source
    arguments = f"{zlib.crc32(repr(spec.kwargs).encode()):08x}" if spec.kwargs else ""
    return cloudpickle.dumps(spec), source + arguments


@contextmanager
def _blame(label: str) -> Iterator[None]:
    try:
        yield
    except ContractError as error:
        raise UsageError(f"{label}: {error}") from None
    except UsageError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:400]
        raise UsageError(f"{label}: {type(error).__name__}: {cause}") from error
