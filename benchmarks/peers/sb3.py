"""Stable-Baselines3's DQN, with no logging and with torch's fused Adam."""

from collections.abc import Callable

import gymnasium
from protocol import serve
from stable_baselines3 import DQN
from stable_baselines3.common.logger import Logger


def prepare(
    env: str,
    cap: int,
    widths: list[int],
    tau: float,
    batch: int,
    capacity: int,
    period: int,
    rate: float,
) -> Callable[[], float]:
    model = DQN(
        "MlpPolicy",
        gymnasium.make(env, max_episode_steps=cap, disable_env_checker=True),
        learning_rate=1e-3,
        buffer_size=capacity,
        learning_starts=1024,
        batch_size=batch,
        tau=rate or 1.0,
        train_freq=max(round(1 / tau), 1),
        gradient_steps=max(round(tau), 1),
        target_update_interval=period or 1,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
        policy_kwargs={"net_arch": widths[1:-1], "optimizer_kwargs": {"fused": True}},
        device="cpu",
        seed=0,
    )
    model.set_logger(Logger(None, []))
    model.learn(1024, log_interval=None)
    steps = max(round(64 / tau), 1)

    def work() -> float:
        model.learn(steps, log_interval=None, reset_num_timesteps=False)
        return steps * tau

    return work


if __name__ == "__main__":
    serve(prepare)
