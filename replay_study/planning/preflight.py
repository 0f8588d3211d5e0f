"""Find out what a config needs and names, and try it, so that a fault comes before any run."""

from typing import NamedTuple

from replay_study.config.schema import LogConfig, RunConfig
from replay_study.config.validate import replace
from replay_study.messages.errors import FrozenValueError, UsageError
from replay_study.planning.cost import Sizes, estimate
from replay_study.planning.hints import hinting
from replay_study.planning.identity import config_id, leads_in, open_settings
from replay_study.planning.machine import memory_limit
from replay_study.planning.trial import Trial
from replay_study.training.environments.lifetime import open_environment
from replay_study.training.records import Cell
from replay_study.training.series import DIAGNOSTICS
from replay_study.training.sketch import own_parts, sketch, sketch_key
from replay_study.usercode.blame import blame
from replay_study.usercode.gathering import Gathered, Gatherer, Leads
from replay_study.usercode.inputs import Inputs
from replay_study.usercode.objects import find_spec, spec_parts, texts_in
from replay_study.usercode.patches import refuse_patches


class Findings(NamedTuple):
    sizes: Sizes
    own: Gathered
    whole: Gathered
    """With the log's metrics."""
    repeatable: bool
    read: Inputs
    """By the trial."""

    def cell(self, config: RunConfig) -> Cell:
        config, own, whole = _settled(config, self.sizes), self.own, self.whole
        identity = config_id(config, own.source), config, own.source
        return Cell(*identity, whole.code, whole.packages, self.repeatable, own.inputs)


class Preflight:
    def __init__(self, log: LogConfig, is_local: bool) -> None:
        self._log, self._is_local, self.gatherer = log, is_local, Gatherer()
        self._found: dict[str, Findings] = {}
        self._tried: dict[str, tuple[Leads, bool, Inputs]] = {}
        taken = {"run_id", "step", *DIAGNOSTICS}
        for metric in log.metrics:
            if metric.title in taken:
                raise UsageError(
                    f"log.metrics={metric.name}: another column is named {metric.title}"
                )
            taken.add(metric.title)

    def check(self, config: RunConfig) -> Findings:
        key = repr((open_settings(config), config.env.max_episode_steps, sketch_key(config)))
        if self._own_parts(config):
            warm_up = ":" in config.replay.name and config.replay.start
            key += repr((config.replay.batch_size, warm_up, config.agent.n_step))
        if key not in self._found:
            with blame(self._label(config)), hinting(config.env):
                self._found[key] = self._find(config, key)
        return self._found[key]

    def metric_sources(self) -> tuple[str, ...]:
        """No log changes a run, so a metric's code tells its outputs apart, and not its id."""
        return tuple(self.gatherer.gather(leads_in([(m,)])).source for m in self._log.metrics)

    def _find(self, config: RunConfig, key: str) -> Findings:
        sizes, leads = self._measure(config)
        try:
            return self._findings(config, key, sizes, leads)
        except FrozenValueError as fault:
            if config.learner == "fused":
                raise
            on_torch = sizes.network._replace(learner="torch", reason=fault.reason)
            return self._findings(config, key, sizes._replace(network=on_torch), leads)

    def _findings(self, config: RunConfig, key: str, sizes: Sizes, leads: Leads) -> Findings:
        config, repeatable, read = _settled(config, sizes), True, Inputs()
        env, has_own_agent = config.env, bool(self._own_parts(config))
        is_named = env.id or env.wrappers or ":" in env.name or has_own_agent
        if is_named and estimate(config, self._log, sizes).memory <= memory_limit():
            key = key if has_own_agent else repr(open_settings(config))
            if key not in self._tried:
                self._tried[key] = self._try(config, leads)
            leads, repeatable, read = self._tried[key]
        return Findings(sizes, self.gatherer.gather(leads), self._whole(leads), repeatable, read)

    def _measure(self, config: RunConfig) -> tuple[Sizes, Leads]:
        leads = leads_in(open_settings(config), config.env.id)
        code = self.gatherer.gather(leads).code
        with code.running() as running, open_environment(config, 0) as env:
            if (cap := config.env.max_episode_steps or env.registered_limit) is None:
                raise UsageError(
                    f"{_env_label(config)}: its episodes have no limit; set env.max_episode_steps"
                )
            sizes = Sizes(env.observation.nbytes, env.actions, cap, sketch(config, env))
            spec = config.env.id and find_spec(config.env.id)  # A module may have registered it.
            registered = list(texts_in(spec_parts(spec))) if spec else []
            seen = Leads([], registered, None, {*env.modules(), *running.modules()})
        return sizes, leads.joined(seen)

    def _try(self, config: RunConfig, leads: Leads) -> tuple[Leads, bool, Inputs]:
        if not self._is_local:  # A cluster may have what this machine lacks.
            config = replace(config, "device", "cpu")
        trial = Trial(config, self.gatherer.gather(leads).code)
        leads = leads.joined(Leads([], [], None, trial.first.modules))
        code = self._whole(leads).code
        refuse_patches(code)
        return leads, *trial.repeat(code, self._log)

    def _whole(self, leads: Leads) -> Gathered:
        metrics = leads_in([self._log.metrics])
        named = {metric.name.partition(":")[0] for metric in self._log.metrics}
        return self.gatherer.gather(leads.joined(metrics._replace(modules=named)))

    def _own_parts(self, config: RunConfig) -> list[str]:
        """Beside the environment."""
        rule = [f"replay.name={config.replay.name}"] if ":" in config.replay.name else []
        return [*own_parts(config), *rule, *(f"log.metrics={m.name}" for m in self._log.metrics)]

    def _label(self, config: RunConfig) -> str:
        env, parts = config.env, self._own_parts(config)
        is_env_suspect = env.id or env.wrappers or ":" in env.name or not parts
        return ", ".join([_env_label(config), *parts] if is_env_suspect else parts)


def _settled(config: RunConfig, sizes: Sizes) -> RunConfig:
    if config.env.max_episode_steps is None:
        config = replace(config, "env.max_episode_steps", sizes.episode_cap)
    is_settled = config.learner == sizes.network.learner
    return config if is_settled else replace(config, "learner", sizes.network.learner)


def _env_label(config: RunConfig) -> str:
    env = config.env
    label = f"env.id={env.id}" if env.id else f"env={env.name}"
    wrappers = ",".join(wrapper.name for wrapper in env.wrappers)
    return f"{label} env.wrappers=[{wrappers}]" if wrappers else label
