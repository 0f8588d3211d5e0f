"""Try what a config names, once, so that a fault is found before any run starts."""

from importlib import import_module
from typing import NamedTuple

from replay_study.config.schema import LogConfig, Named, RunConfig
from replay_study.config.validate import replace
from replay_study.messages.errors import UsageError
from replay_study.planning.hints import hinting
from replay_study.planning.identity import leads_in, open_settings
from replay_study.planning.rehearsal import rehearse
from replay_study.planning.trial import Trial, take_first_step, try_environment
from replay_study.training.buffer import Buffer
from replay_study.training.encoding import Encoding
from replay_study.training.environments import Environment
from replay_study.training.environments.lifetime import open_environment
from replay_study.training.replay import make_replay_rule
from replay_study.training.sketch import Sketch, sketch, sketch_key
from replay_study.usercode.blame import blame
from replay_study.usercode.code import Code
from replay_study.usercode.gathering import Gatherer, Leads
from replay_study.usercode.objects import find_spec, spec_parts, texts_in
from replay_study.usercode.sources import named_modules

_MOST_BUFFER_BYTES = 2**28


class Findings(NamedTuple):
    observation_bytes: int
    actions: int
    episode_cap: int
    network: Sketch
    repeatable: bool
    source: str
    code: Code
    packages: tuple[str, ...]

    def settle(self, config: RunConfig) -> RunConfig:
        return _settled(config, self.episode_cap, self.network)


class _Tried(NamedTuple):
    env: Trial
    episode_cap: int
    network: Sketch
    repeatable: bool
    leads: Leads
    """With what came to light."""


class Preflight:
    def __init__(self, log: LogConfig, is_local: bool) -> None:
        self._log, self._is_local = log, is_local
        self._found: dict[str, Findings] = {}
        self._trials: dict[str, tuple[Trial, list[str]]] = {}
        self._behind_metrics = Leads([], [])
        self.gatherer = Gatherer()

    def check(self, config: RunConfig) -> Findings:
        key = repr((open_settings(config), config.env.max_episode_steps, sketch_key(config)))
        if key not in self._found:
            self._found[key] = self._find(config)
        return self._found[key]

    def metric_sources(self) -> tuple[str, ...]:
        """No log changes a run, so a metric's code tells its outputs apart, and not its id."""
        return tuple(self.gatherer.gather(self._leads_of(m)).digest for m in self._log.metrics)

    def _find(self, config: RunConfig) -> Findings:
        gatherer = self.gatherer
        tried = self._try(config)
        if touched := gatherer.changed():  # An output changes again, and an edited input does not.
            self._trials.clear()
            tried = self._try(config)
            gatherer.mark_outputs(touched & gatherer.changed())
        env, cap, network, repeatable, leads = tried
        with blame(_label(leads)):
            own = whole = gatherer.gather(leads)
            if self._log.metrics:
                whole = gatherer.gather(leads.joined(self._leads_of(*self._log.metrics)))
        sizes = env.observations[0].nbytes, env.actions, cap
        return Findings(*sizes, network, repeatable, own.digest, whole.code, whole.packages)

    def _try(self, config: RunConfig) -> _Tried:
        """What a trial sees becomes part of an id, so no log and no clock has a say in this one."""
        leads = leads_in(open_settings(config), config.env.id)
        self.gatherer.watch(leads.arguments)
        if (key := repr(config.env)) not in self._trials:
            self._trials[key] = self._try_environment(config)
        env, registered = self._trials[key]
        if (cap := config.env.max_episode_steps or env.registered_limit) is None:
            label = _env_label(config)
            raise UsageError(f"{label}: its episodes have no limit; set env.max_episode_steps")
        modules, repeatable = env.modules, env.repeatable
        with blame(_label(leads)), self.gatherer.trying(leads) as seen:
            if config.agent.network:
                from replay_study.planning.network_trial import try_network

                with blame(f"agent.network={config.agent.network}"):
                    module = try_network(config.agent, env)
                modules, repeatable = [*modules, *module.modules], repeatable and module.repeatable
            with open_environment(config, 0) as opened:
                network = sketch(config, opened)
                config = _settled(config, cap, network)
                _build_replay_rule(config, opened)
                take_first_step(opened)
            rehearse(config, LogConfig(), self._is_local)
        leads = leads.joined(Leads([], registered, None, {*modules, *seen.modules}, seen.files))
        self._try_metrics(config, leads)
        return _Tried(env, cap, network, repeatable, leads)

    def _try_environment(self, config: RunConfig) -> tuple[Trial, list[str]]:
        """With the texts in its registration."""
        leads = leads_in(list(vars(config.env).values()), config.env.id)
        with blame(_env_label(config)), hinting(config.env), self.gatherer.trying(leads) as seen:
            self.gatherer.watch(registered := _registered_texts(config.env.id))
            trial = try_environment(config, bool(self._log.evaluate_every))
        return trial._replace(modules=[*trial.modules, *seen.modules]), registered

    def _try_metrics(self, config: RunConfig, leads: Leads) -> None:
        if self._log.metrics:
            metrics = leads_in([self._log.metrics])
            self.gatherer.watch(metrics.arguments)
            with blame(_label(metrics)), self.gatherer.trying(leads.joined(metrics)) as seen:
                rehearse(config, self._log, self._is_local)
            found = Leads([], [], None, seen.modules, seen.files - {*leads.files})
            self._behind_metrics = self._behind_metrics.joined(found)

    def _leads_of(self, *metrics: Named) -> Leads:
        return leads_in([metrics]).joined(self._behind_metrics)


def _settled(config: RunConfig, episode_cap: int, network: Sketch) -> RunConfig:
    if config.env.max_episode_steps is None:
        config = replace(config, "env.max_episode_steps", episode_cap)
    is_settled = config.learner == network.learner
    return config if is_settled else replace(config, "learner", network.learner)


def _build_replay_rule(config: RunConfig, env: Environment) -> None:
    """With its real capacity, unless that is so large that the plan may yet refuse it."""
    if ":" in config.replay.name:
        most = max(_MOST_BUFFER_BYTES // (env.observation.nbytes + 16), 1)
        config = replace(config, "replay.capacity", min(config.replay.capacity, most))
        with blame(f"replay.name={config.replay.name}"):
            make_replay_rule(config, Buffer(config, Encoding(env.observation)), env.random)


def _registered_texts(env_id: str | None) -> list[str]:
    """The entry point and the arguments that a module has registered for this id."""
    for module in named_modules([env_id or ""]):
        import_module(module)
    spec = env_id and find_spec(env_id)
    return list(texts_in(spec_parts(spec))) if spec else []


def _env_label(config: RunConfig) -> str:
    env = config.env
    label = f"env.id={env.id}" if env.id else f"env={env.name}"
    wrappers = ",".join(wrapper.name for wrapper in env.wrappers)
    return f"{label} env.wrappers=[{wrappers}]" if wrappers else label


def _label(leads: Leads) -> str:
    own = (name for name in leads.names if ":" in name or name == leads.env_id)
    return ", ".join(own) or "config"
