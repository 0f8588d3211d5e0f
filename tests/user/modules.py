"""Modules drawn at random from the ways in which researchers write them."""

import random

import torch
from torch import nn
from torch.nn import functional

WIDTH = 12

ACTIVATIONS = [
    nn.ReLU,
    nn.Tanh,
    lambda: nn.ReLU(inplace=True),
    lambda: functional.relu,
    lambda: torch.tanh,
    lambda: lambda x: x.relu() * 0.5,
    nn.Identity,
]
CONVOLUTIONS = [{}, {"padding": "same"}, {"stride": 2, "padding": 1}, {"dilation": 2, "padding": 2}]
FLATTENINGS = [
    nn.Flatten(),
    lambda x: x.reshape(x.size(0), -1),
    lambda x: x.contiguous().view(-1, x[0].numel()),
    lambda x: torch.flatten(x.permute(0, 2, 3, 1), 1),
]
DUELS = [
    lambda v, a: v + a - a.mean(1, keepdim=True),
    lambda v, a: v.expand_as(a) + (a - a.mean(dim=-1).unsqueeze(-1)),
    lambda v, a: a - a.sum(1, keepdim=True) / a.shape[1] + v,
    lambda v, a: v + a,
]


class Drawn(nn.Module):
    """A plain network, and some quirks."""

    def __init__(self, observation_shape, actions, seed=0, quirks=()):
        super().__init__()
        pick, self.quirks = random.Random(seed), quirks
        self.layers, self.steps = nn.ModuleList(), []
        self.add(pick.choice([lambda x: x / 4.0, lambda x: x.float()]))
        if pick.random() < 0.4:
            self.add(lambda x: x.permute(0, 3, 1, 2))
            for channels in (observation_shape[2], 4)[: pick.randint(1, 2)]:
                shape = pick.choice(CONVOLUTIONS)
                self.add(nn.Conv2d(channels, 4, 3, bias=pick.random() < 0.7, **shape))
                self.add(pick.choice(ACTIVATIONS)())
        self.add(pick.choice(FLATTENINGS))
        for _ in range(pick.randint(1, 2)):
            inputs = self.body(torch.zeros(2, *observation_shape)).shape[1]
            self.add(nn.Linear(inputs, WIDTH, bias=pick.random() < 0.7))
            if pick.random() < 0.3:
                self.add(nn.LayerNorm(WIDTH, elementwise_affine=pick.random() < 0.7))
            self.add(pick.choice(ACTIVATIONS)())

        self.duel, self.head = pick.choice(DUELS), pick.choice(["one", "split", "two", "streams"])
        self.last = self.stream(actions + (self.head == "split"))
        if self.head in ("two", "streams"):
            self.value = self.stream(1)
        self.calls = 0
        for quirk in quirks:
            AT_BUILDING.get(quirk, lambda _: None)(self)

    def add(self, step):
        self.steps.append(len(self.layers) if isinstance(step, nn.Module) else step)
        if isinstance(step, nn.Module):
            self.layers.append(step)

    def stream(self, outputs):
        hidden = [nn.Linear(WIDTH, WIDTH), nn.ReLU()] if self.head == "streams" else []
        return nn.Sequential(*hidden, nn.Linear(WIDTH, outputs))

    def body(self, x):
        for step in self.steps:
            x = (self.layers[step] if isinstance(step, int) else step)(x)
        return x

    def forward(self, observations):
        x = self.body(observations)
        for quirk in self.quirks:
            x = IN_FORWARD.get(quirk, lambda _, x: x)(self, x)
        out = self.last(x)
        if self.head == "split":
            out = self.duel(out[:, :1], out[:, 1:])
        elif self.head != "one":
            out = self.duel(self.value(x), out)
        for quirk in self.quirks:
            out = AT_THE_END.get(quirk, lambda q: q)(out)
        return out


def _share(module):
    module.add(nn.Linear(WIDTH, WIDTH))
    module.steps.append(module.steps[-1])


def _tie(module):
    module.add(first := nn.Linear(WIDTH, WIDTH))
    module.add(second := nn.Linear(WIDTH, WIDTH))
    second.weight = first.weight


def _warm_up(module, x):
    module.calls += 1
    return x if module.calls < 1000 else 2 * x


def _keep_a_mean(module, x):
    module.mean = 0.9 * getattr(module, "mean", 0) + 0.1 * x.detach().mean()
    return x - module.mean


def _scale_by_the_first_call(module, x):
    is_first, module.calls = module.calls == 0, 1
    return 2 * x if is_first else x


def _without_gradient(module, x):
    with torch.no_grad():
        return x * 1.0


def _hook_a_tensor(module, x):
    if x.requires_grad:
        x.register_hook(lambda slope: slope / 2)
    return x


class _HalfGradient(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, slope: slope / 2)


AT_BUILDING = {
    "dropout": lambda m: m.add(nn.Dropout(0.01)),
    "batch norm": lambda m: m.add(nn.BatchNorm1d(WIDTH)),
    "GELU": lambda m: m.add(nn.GELU()),
    "leaky ReLU": lambda m: m.add(nn.LeakyReLU(1e-4)),
    "forward hook": lambda m: m.last.register_forward_hook(lambda *_: None),
    "gradient hook": lambda m: m.last[-1].weight.register_hook(lambda slope: slope.clip(-50, 50)),
    "frozen": lambda m: m.last[-1].bias.requires_grad_(False),
    "layer used twice": _share,
    "tied weights": _tie,
    "unused layer": lambda m: m.layers.append(nn.Linear(2, 2)),
    "spectral norm": lambda m: nn.utils.parametrizations.spectral_norm(m.last[-1]),
}
IN_FORWARD = {
    "detach": lambda m, x: x.detach(),
    "data": lambda m, x: x.data,
    "no gradient": _without_gradient,
    "own backward": lambda m, x: _HalfGradient.apply(x),
    "tensor hook": _hook_a_tensor,
    "rare branch": lambda m, x: x if x.abs().max() < 1e6 else x / 2,
    "rare clip": lambda m, x: x.clamp(-1e6, 1e6),
    "by mode": lambda m, x: x if m.training else 0.5 * x,
    "by batch size": lambda m, x: x if len(x) < 20 else 0.5 * x,
    "counter": _warm_up,
    "rare draw": lambda m, x: x if random.random() < 0.999 else 0 * x,
    "noise": lambda m, x: x + 1e-6 * torch.randn_like(x),
    "kept tensor": _keep_a_mean,
    "first call": _scale_by_the_first_call,
    "fixed noise": lambda m, x: x + 0 * torch.manual_seed(0).initial_seed() + torch.rand(WIDTH),
    "numpy": lambda m, x: x + torch.tensor(x.detach().numpy()),
    "float64": lambda m, x: x.double().float(),
    "mask": lambda m, x: x + x[x > 0].sum(),
    "clipped weights": lambda m, x: x + 0 * m.last[-1].weight.data.clamp_(-9, 9).sum(),
    "residual": lambda m, x: x + x.relu(),
}
AT_THE_END = {
    "batch-wide mean": lambda q: q - q.mean(),
    "dueling by max": lambda q: q - q.max(1, keepdim=True).values,
    "squashed": torch.tanh,
    "shifted": lambda q: q + 1,
}
QUIRKS = [*AT_BUILDING, *IN_FORWARD, *AT_THE_END]
REASONS = {
    "gradient hook": "has a hook on a gradient",
    "own backward": "has a backward pass of its own, _HalfGradient",
    "tensor hook": r"calls register_hook \(.*modules.py, line \d+\)",
    "rare branch": "turns a tensor into a Python value",
    "counter": "changes Python state",
    "rare draw": "draws random numbers outside torch",
    "kept tensor": "keeps a tensor from one call to the next",
    "first call": "computes something else from one call to the next",
    "fixed noise": "sets the state of torch's generator",
    "numpy": "takes a tensor's values out of torch",
    "float64": "computes in torch.float64",
    "mask": "uses index with a mask",
    "clipped weights": "changes its parameter last.0.weight",
}
NOISY = ["dropout", "noise"]
EXACT = [quirk for quirk in QUIRKS if quirk not in [*REASONS, *NOISY]]
