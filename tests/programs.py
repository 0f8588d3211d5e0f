"""A use in PyTorch of everything that can be compiled. `x` and `y` are rows x columns."""

import random

import torch
from torch.nn import functional as f

_METHODS = (
    "neg abs floor round ceil trunc frac sign sgn isnan isinf logical_not exp exp2 expm1 sin cos "
    "atan sinh cosh erf erfc relu tanh sigmoid"
)
_ACTIVATIONS = (
    "leaky_relu silu gelu elu celu softplus mish hardtanh hardsigmoid hardswish selu relu6"
)
UNARY = {
    **{name: getattr(torch, name) for name in _METHODS.split()},
    **{name: getattr(f, name) for name in _ACTIVATIONS.split()},
    "tan": lambda x: (x / 30).tan(),
    "atanh": lambda x: (x / 31).atanh(),
    "softshrink": f.softshrink,
    "nan_to_num": lambda x: (x + 1 / x.detach().round()).nan_to_num(posinf=5, neginf=-5),
    "special_ndtr": torch.special.ndtr,
    "log_sigmoid_forward": f.logsigmoid,
    "threshold": lambda x: f.threshold(x, 1, 5),
    "clamp": lambda x: x.clamp(-1, 2),
    "clamp_min": lambda x: x.clamp_min(0),
    "clamp_max": lambda x: x.clamp_max(1),
    "whole powers": lambda x: x**2 + x**3 / 9 + (x / 9) ** 7 + 1.1**x,
    "tanh's gelu": lambda x: f.gelu(x, approximate="tanh"),
    "dtypes": lambda x: x.long() + x.bool() + ((x > 0) + (x > 1)) + ~(x > 0) * 2,
}
POSITIVE = {
    **{
        n: getattr(torch, n)
        for n in ("sqrt", "rsqrt", "reciprocal", "log", "log2", "log10", "log1p")
    },
    "pow": lambda x: x**0.3 + x**-0.5,
}
_PAIRS = (
    "add sub mul maximum minimum lt le gt ge eq ne logical_and logical_or logical_xor logaddexp"
)
BINARY = {
    **{name: getattr(torch, name) for name in _PAIRS.split()},
    "div": lambda x, y: x / (1 + y.abs()),
    "where": lambda x, y: torch.where((x > 0) & (y < 1) | (x == y), x, y),
    "masked_fill": lambda x, y: x.masked_fill(y > 0, -3),
    "floor_divide": lambda x, y: x.detach() // 2 + y,
    "remainder": lambda x, y: x % 2 + y,
    "fmod": lambda x, y: x.fmod(2) + y,
    "lerp": lambda x, y: x.lerp(y, 0.8) + x.lerp(y, y.sigmoid()),
    "addcmul": lambda x, y: x.addcmul(x, y, value=0.5),
    "addcdiv": lambda x, y: x.addcdiv(y, x.exp() + 1, value=2),
    "xlogy": lambda x, y: torch.xlogy(x, y.abs() + 0.1),
    "huber": lambda x, y: f.huber_loss(x, y.expand_as(x), reduction="none", delta=2),
    "with alpha": lambda x, y: x.add(y, alpha=2).sub(y, alpha=0.5) + (1 - x),
    "between tensors": lambda x, y: x.clamp(y - 0.25, y + 1.125),
}


def _rows(x):
    return torch.arange(len(x))


def _index(y, count=3):
    """Of columns, for each row."""
    return (y[:, :count].detach().abs() * 2).long() % y.shape[1]


def _image(x):
    return torch.stack([x, x.flip(1), -x, x * x / 9])[None].expand(2, -1, -1, -1)


def _filters(y, *shape):
    count = torch.Size(shape).numel()
    return y.flatten().repeat(count // y.numel() + 1)[:count].view(shape)


def _in_place(x, y):
    out = torch.zeros(x.shape)
    out[:, 1::2] = y[:, ::2]
    out[0] += x[1]
    alias = out.T
    alias[2].mul_(3)
    out[x > 1] = 7
    return out.relu_()


def _assigned(x, y):
    out = x.clone()
    out[_rows(x), _index(y)[:, 0]] = y[:, 1]
    return out


def _unseen_by_autograd(x, y):
    out = x + y
    with torch.no_grad():
        out.clamp_(-1, 1)
        scale = y * 2
    return out * scale + (x.round() - x).detach() + x + y.data


OTHERS = {
    "sums": lambda x, y: x.sum(0) + x.mean(1, True) + y.sum() + y.mean((0, 1)),
    "extremes": lambda x, y: x.amax(1, True) + y.amin(0) + x.max() + torch.max(x, y).min(),
    "first extremes": lambda x, y: x.round().add(0 * x).max(1).values * y.min(1).values,
    "places": lambda x, y: x.argmax(1) + y.argmin(1) + x.max(1).indices + y.argmax(),
    "any and all": lambda x, y: (x > 3).any(1) * 2.0 + (y > -3).all(1) + (x > 0).sum(1),
    "spreads": lambda x, y: x.var(1) + y.std(1, correction=0) + sum(torch.var_mean(x, 1)),
    "norms": lambda x, y: x.norm(dim=1) + y.norm(1) + x.norm(torch.inf, 1) + (0 * y).norm(),
    "normalize": lambda x, y: f.normalize(x) + f.cosine_similarity(x, y)[:, None],
    "softmaxes": lambda x, y: x.softmax(1) + y.log_softmax(0) + x.logsumexp(1, True),
    "huge logits": lambda x, y: (x + 1e4).softmax(1) + (y - 1e4).log_softmax(1),
    "masked logits": lambda x, y: x.masked_fill(y > y.mean(1, True), -torch.inf).softmax(1),
    "running sums": lambda x, y: x.cumsum(1) + y.logcumsumexp(0),
    "running products": lambda x, y: x.tanh().cumprod(1) + y.tanh().prod(0),
    "running extremes": lambda x, y: x.cummax(1).values + y.cummin(0).values,
    "sort": lambda x, y: x.sort(stable=True, dim=1).values + y.sort(0, True).values.detach(),
    "top and median": lambda x, y: x.detach().topk(2).values + y.detach().median(1, True).values,
    "views": lambda x, y: x.T.reshape(x.shape) + y.view(2, -1).T.flatten().view_as(y),
    "slices": lambda x, y: x[1:, ::2] * y[:-1, 1::2] + x[0, 1] + y.diagonal().sum(),
    "windows": lambda x, y: x.unfold(1, 3, 1).sum(2) + y.diff(n=2),
    "chunks": lambda x, y: torch.cat([*reversed(x.chunk(2, 1)), y.split(3, 1)[0]], 1),
    "stack": lambda x, y: torch.stack([*x.unbind(0), y[0]], 1),
    "repeat": lambda x, y: x.repeat(2, 1) + y.repeat_interleave(2, 0),
    "flip and roll": lambda x, y: x.flip(0, 1) + y.roll(3, 1) + x.tril(1) + y.triu(),
    "pad": lambda x, y: f.pad(x, (1, 2, 0, 1)) + f.pad(y, (4, -1, 1, 0), value=2.0),
    "gather": lambda x, y: x.gather(1, _index(y)) + x.gather(1, _index(y, 1)),
    "few choices": lambda x, y: x[:, :3].gather(1, _index(y) % 3),
    "rows and columns": lambda x, y: x.view(len(x), -1, 2)[_rows(x), _index(y)[:, 0] // 2],
    "any indices": lambda x, y: x[_index(y) % len(x), -_index(x)] + x[:, [0, 2, 0]],
    "index apart": lambda x, y: _image(x)[:, _index(y)[:, 0] % 4, :, 1][..., 0],
    "index_select": lambda x, y: x.index_select(1, _index(y)[:, 0]),
    "embedding": lambda x, y: f.embedding(_index(y), x.T),
    "one_hot": lambda x, y: f.one_hot(_index(y)[:, 0], x.shape[1]) * x,
    "scatter": lambda x, y: x.scatter(1, _index(y, 1), y[:, :1]) + x.scatter(1, _index(y), 2.0),
    "the last stays": lambda x, y: x.scatter(1, _index(y, 4) % 2, y[:, :4]),
    "scatter_add": lambda x, y: torch.zeros_like(x).scatter_add_(1, _index(y), x[:, :3]),
    "index_add": lambda x, y: x.flatten().index_add(0, _index(y).flatten(), y[:, :3].flatten()),
    "assigned": _assigned,
    "in place": _in_place,
    "unseen by autograd": _unseen_by_autograd,
    "linear": lambda x, y: f.linear(x, y, y[:, 0]) + (x @ y[0]) + x[0] @ y[1],
    "outer products": lambda x, y: x.T @ y,
    "einsum": lambda x, y: torch.einsum("abij,kj->abik", _image(x), y),
    "bmm": lambda x, y: x.view(len(x), 2, -1) @ y.view(len(y), -1, 2),
    "conv": lambda x, y: f.conv2d(_image(x), _filters(y, 5, 4, 2, 3), _filters(x, 5)),
    "conv's options": lambda x, y: f.conv2d(_image(x), _filters(y, 6, 2, 2, 2), None, 2, 1, 2, 2),
    "conv1d": lambda x, y: f.conv1d(x[None], _filters(y, 17, len(x), 3), padding="same"),
    "pools": lambda x, y: f.max_pool2d(_image(x), 3, 2, 1) + f.avg_pool2d(_image(y), 3, 2, 1),
    "adaptive pool": lambda x, y: f.adaptive_avg_pool2d(_image(x), (1, 2)),
    "layer norm": lambda x, y: f.layer_norm(x, x.shape[1:], y[0], y[1]),
    "rms norm": lambda x, y: f.rms_norm(x, x.shape[1:], y[0]),
    "group norm": lambda x, y: f.group_norm(_image(x), 2, y[0, :4], y[1, :4]),
    "batch norm": lambda x, y: f.batch_norm(x.T, None, None, y[:, 0], y[:, 1], training=True),
    "instance norm": lambda x, y: f.instance_norm(_image(x)),
    "gates": lambda x, y: f.glu(x) + f.prelu(y[:, ::2], x[0, :1]),
    "attention": lambda x, y: f.scaled_dot_product_attention(
        _image(x / 3), _image(y / 3), _image(x), is_causal=True
    ),
    "losses": lambda x, y: f.mse_loss(x, y) + f.smooth_l1_loss(x, y, beta=0.5) + f.l1_loss(x, y),
    "cross-entropy": lambda x, y: (
        f.cross_entropy(x, y.softmax(1), reduction="none")
        + f.cross_entropy(x, _index(y)[:, 0], reduction="none")
    ),
    "class weights": lambda x, y: (
        f.cross_entropy(x, _index(y)[:, 0], y[0].detach().exp())
        + f.cross_entropy(x, _index(y)[:, 1], reduction="sum", ignore_index=0)
    ),
    "binary": lambda x, y: f.binary_cross_entropy_with_logits(x, y.sigmoid(), reduction="none"),
    "buckets": lambda x, y: (
        torch.bucketize(x, torch.arange(-2.0, 3))
        + torch.searchsorted(y.detach().sort().values, x, right=True)
    ),
    "distances": lambda x, y: torch.cdist(x[:5], y[:4] + 0.3) + torch.cdist(x[:5], y[:4], 1),
    "divergence": lambda x, y: f.kl_div(x.log_softmax(1), y.softmax(1), reduction="none"),
}


def drawn_program(seed):
    """From rows x columns to the same, through some of everything."""
    pick = random.Random(seed)
    rows, columns = pick.choice([2, 5, 16, 37, 70]), pick.choice([4, 12, 20, 52, 132])
    steps = [
        (pick.choice(list(table.values())), table is UNARY, pick.random(), pick.random())
        for table in pick.choices([UNARY, BINARY, OTHERS], [1, 1, 2], k=5)
    ]

    def program(x, y, weights):
        made = [x, y, (x @ weights.T).relu() @ weights / columns]
        for function, is_unary, first, second in steps:
            sources = [made[-1 - int(at * 3)] for at in (first, second)[: 2 - is_unary]]
            flat = function(*sources).float().clamp(-9, 9).flatten()
            made.append(flat.repeat(-(-x.numel() // len(flat)))[: x.numel()].view_as(x) / 3 + x)
        return [made[-1], (1000 * made[-2]).log_softmax(1).detach(), made[-3].amax(1)]

    return program, [(rows, columns), (rows, columns), (pick.choice([3, 33, 140]), columns)]


class Programmed(torch.nn.Module):
    """A drawn program works out a part of its Q values, from three of its parameters."""

    def __init__(self, shape, actions, seed):
        super().__init__()
        self.program, shapes = drawn_program(seed)
        self.inputs = torch.nn.ParameterList(torch.randn(each) for each in shapes)
        self.head = torch.nn.Linear(shape[0], actions)
        self.mix = torch.nn.Linear(shapes[0][1], actions)

    def forward(self, observations):
        return self.head(observations) + self.mix(self.program(*self.inputs)[0]).mean(0)
