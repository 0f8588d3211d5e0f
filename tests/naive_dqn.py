"""DQN at its plainest: lists, autograd and Gymnasium, with nothing cached or compiled.

It shares only the random streams with the engine, and is the oracle for the loop.
"""

import copy
import math
from fractions import Fraction
from itertools import count, pairwise

import numpy as np
import torch
from torch import nn
from toys import SameStarts

from replay_study.training.randomness import Random


class NaiveDqn:
    def __init__(self, config, seed):
        self.config = config
        name = {"cart_pole": "CartPole-v1", "mountain_car": "MountainCar-v0"}[config.env.name]
        self.env = SameStarts(name, seed)
        self.random = {use: Random(seed, use) for use in ("weights", "exploration", "replay")}
        self.online = self.new_network()
        self.target, self.optimizer = copy.deepcopy(self.online), self.new_optimizer()
        self.history, self.priorities, self.highest = [], [], 1.0
        self.returns, self.updates, self.samples, self.replayed = [], 0, 0, []
        self.recycled = 0

    def new_network(self):
        widths = [
            *self.env.observation_space.shape,
            *self.config.agent.hidden,
            self.env.action_space.n,
        ]
        layers = []
        for inputs, outputs in pairwise(widths):
            layer, bound = nn.Linear(inputs, outputs), math.sqrt(6 / (inputs + outputs))
            draws = [
                (2 * self.random["weights"].uniform() - 1) * bound for _ in range(inputs * outputs)
            ]
            layer.weight.data = torch.tensor(draws, dtype=torch.float32).reshape(outputs, inputs)
            layer.bias.data.zero_()
            layers += [layer, nn.ReLU()]
        return nn.Sequential(*layers[:-1])

    def new_optimizer(self):
        settings, parameters = self.config.optimizer, self.online.parameters()
        if settings.name == "sgd":
            return torch.optim.SGD(parameters, momentum=settings.momentum)
        kind = torch.optim.Adam if settings.name == "adam" else torch.optim.RMSprop
        return kind(parameters, eps=settings.eps, **({"amsgrad": True} if settings.amsgrad else {}))

    def run(self):
        config, rule, length = self.config, self.config.target, 0
        for step in count(1):
            if length == 0:
                observation, total = self.env.reset()[0], 0.0
            used = min(
                len(self.returns) / config.episodes
                if config.episodes
                else (step - 1) / config.steps,
                1,
            )
            action = self.act(observation, step)
            following, reward, terminated, _, _ = self.env.step(action)
            length, total = length + 1, total + reward
            is_last = terminated or length == config.env.max_episode_steps
            is_terminal = terminated or (is_last and not config.agent.bootstrap_on_truncation)
            self.history.append((observation, action, reward, following, is_terminal, is_last))
            self.priorities.append(self.highest)
            observation = following

            is_learning = step > config.replay.start
            owed = math.floor(Fraction(str(config.tau)) * (step - config.replay.start))
            while self.updates < owed and step % config.replay.train_every == 0:
                self.update(used)
                self.follow(
                    step if rule.name == "burst" else self.updates,
                    rule.name == "burst" or rule.unit == "update",
                )
                self.reset_if_due(self.updates, used < 1 and config.agent.reset.unit == "update")
                self.recycle_if_due(self.updates, used < 1 and config.agent.redo.unit == "update")
            self.follow(step, is_learning and rule.name != "burst" and rule.unit == "step")
            if is_last:
                self.returns.append(total)
                self.follow(len(self.returns), is_learning and rule.unit == "episode")
                length = 0
            is_spent = (
                len(self.returns) >= config.episodes if config.episodes else step >= config.steps
            )
            if is_last and is_spent:
                return self
            self.reset_if_due(step, not is_spent and config.agent.reset.unit == "step")
            self.recycle_if_due(step, not is_spent and config.agent.redo.unit == "step")
        return self

    def reset_if_due(self, units, applies):
        reset = self.config.agent.reset
        if applies and reset.period and units % reset.period == 0:
            first = 1 - 2 * reset.layers if reset.layers else 0
            blend(self.online[first:], self.new_network()[first:], 1 - reset.shrink)
            self.target, self.optimizer = copy.deepcopy(self.online), self.new_optimizer()

    def recycle_if_due(self, units, applies):
        period = self.config.agent.redo.period
        if applies and period and units % period == 0 and self.updates:
            self.recycle()

    @torch.no_grad()
    def recycle(self):
        kept = self.kept()
        size = min(128, len(kept))
        probe = torch.tensor(
            np.array([self.history[kept[i * len(kept) // size]][0] for i in range(size)])
        )
        activities = {
            i: self.online[: i + 2](probe).mean(0) for i in range(0, len(self.online) - 1, 2)
        }
        threshold = self.config.agent.redo.threshold
        dormant = {i: each <= threshold * each.mean() for i, each in activities.items()}
        if not any(units.any() for units in dormant.values()):
            return
        fresh = self.new_network()
        for i, units in dormant.items():
            self.overwrite(self.online[i].weight, units, fresh[i].weight[units])
            self.overwrite(self.online[i].bias, units, fresh[i].bias[units])
            self.recycled += int(units.sum())
        for i, units in dormant.items():
            self.overwrite(self.online[i + 2].weight, (slice(None), units), 0)

    def overwrite(self, parameter, index, values):
        parameter[index] = values
        for name, moments in self.optimizer.state[parameter].items():
            if name != "step":
                moments[index] = 0

    def act(self, observation, step):
        agent, random = self.config.agent, self.random["exploration"]
        values = self.online(torch.tensor(observation)).detach()
        if agent.exploration == "softmax":
            chances = (values.double() / agent.temperature).softmax(0)
            return int((chances.cumsum(0) <= random.uniform()).sum())
        schedule, time, length = agent.epsilon, step, agent.epsilon.steps
        if schedule.share:
            time = len(self.returns) if self.config.episodes else step
            length = schedule.share * (self.config.episodes or self.config.steps)
        if schedule.schedule == "geometric":
            epsilon = max(schedule.start * schedule.decay**step, schedule.end)
        elif schedule.schedule == "linear":
            epsilon = np.interp(time, [0, length], [schedule.start, schedule.end])
        else:
            epsilon = schedule.end + (schedule.start - schedule.end) / math.exp(time / length)
        if random.uniform() < epsilon:
            return random.below(self.env.action_space.n)
        return int(values.argmax())

    def kept(self):
        """Positions in the history, in the order of the buffer's slots."""
        steps, capacity = len(self.history), self.config.replay.capacity
        return sorted(range(max(steps - capacity, 0), steps), key=lambda i: i % capacity)

    def sample(self, used):
        """Positions in the history, and their weights."""
        replay, random, steps = self.config.replay, self.random["replay"], len(self.history)
        kept = self.kept()
        size = (
            replay.batch_size
            + int(replay.batch_size * (replay.batch_growth - 1) * len(kept)) // replay.capacity
        )
        if replay.name == "uniform":
            return [kept[random.below(len(kept))] for _ in range(size)], np.ones(size)
        if replay.name == "combined":
            return [kept[random.below(len(kept))] for _ in range(size - 1)] + [steps - 1], np.ones(
                size
            )
        chances = np.array([self.priorities[i] for i in kept]) / sum(
            self.priorities[i] for i in kept
        )
        picks = np.searchsorted(chances.cumsum(), [random.uniform() for _ in range(size)])
        weights = (len(kept) * chances[picks]) ** -(replay.beta + (1 - replay.beta) * used)
        return [kept[pick] for pick in picks], weights / weights.max()

    @torch.no_grad()
    def td_target(self, position):
        agent, total, discount = self.config.agent, 0.0, 1.0
        for transition in self.history[position : position + agent.n_step]:
            _, _, reward, following, is_terminal, is_last = transition
            total, discount = total + discount * reward, discount * agent.gamma * (not is_terminal)
            if is_last:
                break
        chooser = self.online if agent.name == "double_dqn" else self.target
        following = torch.tensor(following)
        return total + discount * float(self.target(following)[chooser(following).argmax()])

    def update(self, used):
        config = self.config
        positions, weights = self.sample(used)
        observations = torch.tensor(np.array([self.history[i][0] for i in positions]))
        values = self.online(observations)[
            range(len(positions)), [self.history[i][1] for i in positions]
        ]
        errors = values - torch.tensor([self.td_target(i) for i in positions])
        huber = torch.where(errors.abs() < 1, errors**2 / 2, errors.abs() - 0.5)
        losses = errors**2 if config.agent.loss == "mse" else huber
        self.optimizer.zero_grad()
        (torch.tensor(weights) * losses).mean().backward()
        norm = nn.utils.clip_grad_norm_(
            self.online.parameters(), config.optimizer.max_grad_norm or math.inf
        )
        annealing = (
            math.cos(math.pi * used / 2) ** 2 if config.optimizer.schedule == "cosine" else 1
        )
        self.optimizer.param_groups[0]["lr"] = config.optimizer.lr * annealing
        for parameter in self.online.parameters():
            parameter.data *= 1 - config.optimizer.lr * annealing * config.optimizer.weight_decay
        self.optimizer.step()
        self.updates, self.samples = self.updates + 1, self.samples + len(positions)
        for i, error, loss, value in zip(
            positions, errors.tolist(), losses.tolist(), values.tolist(), strict=True
        ):
            self.replayed.append(
                (len(self.history), loss, value, len(self.history) - 1 - i, float(norm))
            )
            if config.replay.name == "prioritized":
                self.priorities[i] = (abs(error) + config.replay.eps) ** config.replay.alpha
                self.highest = max(self.highest, self.priorities[i])

    def follow(self, units, applies):
        if applies and units % (self.config.target.period or 1) == 0:
            blend(self.target, self.online, self.config.target.rate or 1.0)


def blend(network, other, share):
    for own, theirs in zip(network.parameters(), other.parameters(), strict=True):
        own.data = (1 - share) * own.data + share * theirs.data
