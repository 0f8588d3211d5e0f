"""A saved agent playing one greedy episode, as pictures."""

from contextlib import closing
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image

from replay_study.config.schema import RunConfig
from replay_study.config.validate import replace
from replay_study.messages.errors import UsageError
from replay_study.store.study import Study
from replay_study.training.blueprint import Blueprint
from replay_study.training.environments import Environment, make_environment
from replay_study.training.environments.gymnasium import Adapter, Env
from replay_study.training.environments.minatar import Game
from replay_study.training.environments.monitor import make_monitor
from replay_study.training.environments.wrapped import Wrapped
from replay_study.training.randomness import Random

MOST_FRAMES = 500
_SIDE = 400


class Episode(NamedTuple):
    frames: list[Image.Image]
    total_reward: float
    milliseconds: int
    """Of a frame."""


def play(study: Study, run_id: str) -> Episode:
    """A long episode is shown at several times its speed."""
    settings, network = study.config(run_id), study.network(run_id)
    random = Random(settings.pop("seed"), "animation")
    config = RunConfig.model_validate(settings)
    if config.env.id:
        config = replace(config, "env.kwargs", {**config.env.kwargs, "render_mode": "rgb_array"})
    cap = config.env.max_episode_steps or 0
    try:
        env = make_environment(config, random)
        with closing(env), torch.no_grad():
            camera = _camera(env)
            shape = Blueprint(config, env, Random(0, "weights")).shape
            monitor = make_monitor(config, env)
            monitor.reset()
            frames, stride = [_picture(camera)], 1
            for step in range(1, cap + 1):
                values = network(torch.tensor(env.observation).float().reshape(1, *shape))
                reward = env.step(int(values.argmax()))
                if step % stride == 0:
                    frames.append(_picture(camera))
                if len(frames) > MOST_FRAMES:
                    frames, stride = frames[::2], 2 * stride
                is_last = env.terminated or env.truncated or step == cap
                if monitor.count(reward, is_last, step == cap):
                    break
    except Exception as error:
        raise UsageError(f"--animation: {config.env.id or config.env.name}: {error}") from error
    rate = camera.metadata.get("render_fps") or 10
    return Episode(frames, monitor.score, max(round(1000 / rate), 20))


class _Twin(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gymnasium's own environment, which draws the physics and the state of a compiled one."""

    def __init__(self, compiled: Environment) -> None:
        if compiled.gymnasium_id is None:
            raise ValueError("it has no pictures")
        super().__init__(gymnasium.make(compiled.gymnasium_id, render_mode="rgb_array").unwrapped)
        self._compiled = compiled

    def render(self) -> Any:
        for name in (*self._compiled.physics, "state"):
            setattr(self.env, name, getattr(self._compiled, name))
        return self.env.render()


def _camera(env: Environment) -> Env:
    if isinstance(env, Wrapped):
        return _Twin(env.inner)
    return env.env if isinstance(env, Adapter) else _Twin(env)


def _picture(camera: Env) -> Image.Image:
    inner = camera.unwrapped
    pixels = (
        _painted(inner.game.state()) if isinstance(inner, Game) else np.asarray(camera.render())
    )
    if pixels.ndim != 3:
        raise ValueError("it draws nothing with render_mode=rgb_array")
    image = Image.fromarray((pixels * 255 if pixels.dtype.kind == "f" else pixels).astype(np.uint8))
    scale = _SIDE / max(image.size)
    sampling = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BOX
    return image.resize((round(image.width * scale), round(image.height * scale)), sampling)


def _painted(channels: NDArray[np.bool_]) -> Any:
    """Each cell has the colour of the last channel that is set in it."""
    last = (channels * np.arange(1, channels.shape[-1] + 1)).max(axis=-1)
    return np.asarray(colormaps["tab10"](last - 1))[..., :3] * (last > 0)[..., None]
