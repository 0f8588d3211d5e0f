"""A loss and an optimizer that read a global, and parts that change it."""

import gymnasium
import torch

KNOB = {"scale": 1.0, "unread": 1.0}


def scaled(batch):
    target = batch.reward + batch.discount * batch.next_target_q.amax(1)
    return KNOB["scale"] * (batch.q.gather(1, batch.action[:, None])[:, 0] - target) ** 2


class Scaled(torch.optim.Optimizer):
    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})

    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.data.sub_(KNOB["scale"] * group["lr"] * parameter.grad)


def silence(live, key="scale", after=0):
    if live.step > after:
        KNOB[key] = 0.0


class Fading(gymnasium.Wrapper):
    def step(self, action):
        KNOB["scale"] *= 0.999
        return super().step(action)
