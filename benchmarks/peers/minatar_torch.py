"""DQN on a MinAtar game, as a plain PyTorch loop with fused Adam, acting and the environment."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from minatar.gym import BaseEnv
from protocol import serve
from torch import nn

CAPACITY, BATCH, STEPS_PER_UPDATE = 100_000, 32, 4


def prepare(game: str, epsilon: float) -> Callable[[], float]:
    torch.set_flush_denormal(True)
    env, random = BaseEnv(game, use_minimal_action_set=True), np.random.default_rng(0)
    actions, seen = int(env.action_space.n), env.reset(seed=0)[0]
    convolution = nn.Conv2d(seen.shape[2], 16, 3), nn.ReLU(), nn.Flatten()
    online = nn.Sequential(*convolution, nn.Linear(1024, 128), nn.ReLU(), nn.Linear(128, actions))
    target = copy.deepcopy(online).requires_grad_(False)
    optimizer = torch.optim.Adam(online.parameters(), 2.5e-4, eps=6.25e-4, fused=True)
    before, after = np.zeros((2, CAPACITY, *seen.shape), bool)
    taken, (rewards, discounts) = np.zeros((CAPACITY, 1), int), np.zeros((2, CAPACITY), np.float32)
    step = 0

    def images(screens: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(screens).permute(0, 3, 1, 2).float()

    def play() -> None:
        nonlocal seen, step
        with torch.no_grad():
            explores = random.random() < epsilon
            action = random.integers(actions) if explores else online(images(seen[None])).argmax()
        slot, step = step % CAPACITY, step + 1
        before[slot], taken[slot] = seen, int(action)
        seen, rewards[slot], is_over, _, _ = env.step(int(action))
        after[slot], discounts[slot] = seen, 0.99 * (not is_over)
        seen = env.reset()[0] if is_over else seen
        if step % 1000 == 0:
            target.load_state_dict(online.state_dict())

    def update() -> None:
        slots = random.integers(min(step, CAPACITY), size=BATCH)
        following = target(images(after[slots])).amax(1)
        targets = torch.from_numpy(rewards[slots]) + torch.from_numpy(discounts[slots]) * following
        values = online(images(before[slots])).gather(1, torch.from_numpy(taken[slots]))[:, 0]
        optimizer.zero_grad()
        nn.functional.mse_loss(values, targets).backward()
        optimizer.step()

    def work() -> float:
        for _ in range(50):
            for _ in range(STEPS_PER_UPDATE):
                play()
            update()
        return 50

    for _ in range(1000):
        play()
    return work


if __name__ == "__main__":
    serve(prepare)
