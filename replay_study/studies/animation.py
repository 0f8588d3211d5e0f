"""A saved agent playing one greedy episode, as pictures."""

from contextlib import closing
from typing import Any, NamedTuple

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
from replay_study.training.environments import make_environment
from replay_study.training.environments.minatar import Game
from replay_study.training.randomness import Random

MOST_FRAMES = 500
_SIDE = 400
_DRAWN_BY = {"mountain_car": "MountainCar-v0", "cart_pole": "CartPole-v1", "acrobot": "Acrobot-v1"}
"""The compiled environments have Gymnasium's dynamics, and no pictures of their own."""


class Episode(NamedTuple):
    frames: list[Image.Image]
    total_reward: float
    milliseconds: int
    """Of a frame."""


def play(study: Study, run_id: str) -> Episode:
    """A long episode is shown at several times its speed."""
    settings, network = study.config(run_id), study.network(run_id)
    random = Random(settings.pop("seed"), "animation")
    config = _with_pictures(RunConfig.model_validate(settings))
    try:
        env: Any = make_environment(config, random)
        with closing(env), torch.no_grad():
            shape = Blueprint(config, env, Random(0, "weights")).shape
            env.reset()
            frames, total, stride = [_picture(env)], 0.0, 1
            for step in range(1, (config.env.max_episode_steps or 0) + 1):
                values = network(torch.tensor(env.observation).float().reshape(1, *shape))
                total += env.step(int(values.argmax()))
                if step % stride == 0:
                    frames.append(_picture(env))
                if len(frames) > MOST_FRAMES:
                    frames, stride = frames[::2], 2 * stride
                if env.terminated or env.truncated:
                    break
            rate = env.env.metadata.get("render_fps") or 10
    except Exception as error:
        raise UsageError(f"--animation: {config.env.id or config.env.name}: {error}") from error
    return Episode(frames, total, max(round(1000 / rate), 20))


def _with_pictures(config: RunConfig) -> RunConfig:
    if twin := _DRAWN_BY.get(config.env.name):
        config = replace(replace(config, "env.name", "gymnasium"), "env.id", twin)
    if config.env.name.startswith("minatar_"):
        return config
    if not config.env.id:
        raise UsageError(f"--animation: env={config.env.name} has no pictures")
    return replace(config, "env.kwargs", {**config.env.kwargs, "render_mode": "rgb_array"})


def _picture(env: Any) -> Image.Image:
    inner = env.env.unwrapped
    pixels = (
        _painted(inner.game.state()) if isinstance(inner, Game) else np.asarray(env.env.render())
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
