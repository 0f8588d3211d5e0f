"""Rules for the layers and losses of `torch.nn`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from replay_study.graph.elementary import where
from replay_study.graph.node import Node, Shape, straight_through
from replay_study.graph.operations import mean, places, product, total
from replay_study.graph.pointwise import call
from replay_study.graph.shapes import narrow, permute, replaced, reshape, transpose, windows
from replay_study.tracing.indexing import UnsupportedError, padded
from replay_study.tracing.reductions import extreme, softmax, variance

Sizes = Sequence[int]


def _plus_product(start: Node, left: Node, right: Node, beta: float = 1, alpha: float = 1) -> Node:
    return alpha * product(left, right) + (beta * start if beta else 0)


def _each(sizes: Sizes, count: int) -> Shape:
    return tuple(sizes) if len(sizes) == count else tuple(sizes) * count


def _patches(
    image: Node, size: Shape, stride: Sizes, padding: Sizes, dilation: Sizes, fill: float = 0
) -> Node:
    """By all leading axes, then by position, and then by place in the window."""
    margins = (0,) * (image.rank - len(size)) + _each(padding, len(size))
    steps = _each(stride or size, len(size)), _each(dilation, len(size))
    return windows(padded(image, margins, margins, fill), size, *steps)


def _convolution(
    image: Node,
    filters: Node,
    bias: Node | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    is_transposed: bool,
    _margins: Sizes,
    groups: int,
) -> Node:
    """One product for each group, whose rows are the patches."""
    if is_transposed:
        raise UnsupportedError("transposed")
    units, channels, *kernel = filters.shape
    patches = _patches(image, tuple(kernel), stride, padding, dilation)
    rows, grid = image.shape[0], patches.shape[2 : image.rank]
    patches = reshape(patches, replaced(patches.shape, 1, groups, channels))
    patches = permute(patches, [1, 0, *range(3, patches.rank), 2])
    filters = reshape(filters, (groups, -1, channels, *kernel))
    filters = permute(filters, [0, *range(3, filters.rank), 2, 1])
    depth = channels * math.prod(kernel)
    sums = product(reshape(patches, (groups, -1, depth)), reshape(filters, (groups, depth, -1)))
    if bias:
        sums = sums + reshape(bias, (groups, 1, -1))
    sums = reshape(sums, (groups, rows, *grid, -1))
    by_channel = permute(sums, [1, 0, sums.rank - 1, *range(2, sums.rank - 1)])
    return reshape(by_channel, (rows, units, *grid))


def _max_pool(
    image: Node,
    size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    rounds_up: bool = False,
) -> Node:
    if rounds_up:
        raise UnsupportedError("with ceil_mode")
    patches = _patches(image, _each(size, 2), stride, padding, dilation, -math.inf)
    return extreme("max", reshape(patches, (*patches.shape[:-2], -1)), -1)[0]


def _mean_pool(
    image: Node,
    size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    rounds_up: bool = False,
    counts_padding: bool = True,
) -> Node:
    if rounds_up or (any(padding) and not counts_padding):
        raise UnsupportedError("with windows of several sizes")
    return mean(_patches(image, _each(size, 2), stride, padding, (1,)), [-2, -1])


def _adaptive_mean_pool(image: Node, grid: Sizes) -> Node:
    sizes, rests = zip(*map(divmod, image.shape[-2:], grid), strict=True)
    return _mean_pool(image, sizes, rounds_up=any(rests))


def _standardised(x: Node, axes: Sequence[int], eps: float) -> Node:
    """The gradient is taken from `line`, which has the same slope at x and needs fewer passes."""
    gaps = straight_through(x - mean(x, axes))
    inverse = call("rsqrt", mean(gaps * gaps, axes) + eps)
    normal, scaled = gaps * inverse, x * inverse
    line = scaled - mean(scaled, axes) - normal * mean(scaled * normal, axes)
    return straight_through(normal, line)


def _affine(x: Node, scale: Node | None, shift: Node | None, shape: Shape | None = None) -> Node:
    x = x * reshape(scale, shape or scale.shape) if scale else x
    return x + reshape(shift, shape or shift.shape) if shift else x


def _by_channel(x: Node) -> Shape:
    return (-1, *[1] * (x.rank - 2))


def _layer_norm(x: Node, shape: Sizes, scale: Node | None, shift: Node | None, eps: float) -> Node:
    return _affine(_standardised(x, range(-len(shape), 0), eps), scale, shift)


def _group_norm(
    x: Node,
    scale: Node | None,
    shift: Node | None,
    rows: int,
    _channels: int,
    _size: int,
    groups: int,
    eps: float,
) -> Node:
    grouped = reshape(x, (rows, groups, -1, *x.shape[2:]))
    normal = reshape(_standardised(grouped, range(2, grouped.rank), eps), x.shape)
    return _affine(normal, scale, shift, _by_channel(x))


def _batch_norm(
    x: Node,
    scale: Node | None,
    shift: Node | None,
    means: Node,
    variances: Node,
    is_training: bool,
    momentum: float,
    eps: float,
) -> list[Node | None]:
    axes, shape = [0, *range(2, x.rank)], _by_channel(x)
    if not is_training:
        normal = (x - reshape(means, shape)) * call("rsqrt", reshape(variances, shape) + eps)
        return [_affine(normal, scale, shift, shape)]
    count, running = x.size // x.shape[1], []
    if means is not None:
        news = mean(x, axes), variance(x, axes) * (count / (count - 1))
        for old, new in zip((means, variances), news, strict=True):
            running.append(straight_through(old + momentum * (reshape(new, old.shape) - old)))
    return [_affine(_standardised(x, axes, eps), scale, shift, shape), None, None, *running]


def _weight_norm(direction: Node, length: Node, axis: int = 0) -> Node:
    others = (own for own in range(direction.rank) if own != axis)
    return direction * (length * call("rsqrt", total(direction * direction, others)))


def _gated(x: Node, axis: int = -1) -> Node:
    half = x.shape[axis] // 2
    return narrow(x, axis, 0, half) * call("sigmoid", narrow(x, axis, half, half))


def _attention(
    queries: Node,
    keys: Node,
    values: Node,
    dropout: float = 0,
    is_causal: bool = False,
    attn_mask: Node | None = None,
    scale: float | None = None,
) -> Node:
    if dropout or queries.shape[:-2] != keys.shape[:-2]:
        raise UnsupportedError("with dropout, or with shared keys")
    logits = product(queries, transpose(keys)) * (scale or queries.shape[-1] ** -0.5)
    logits = logits + attn_mask if attn_mask else logits
    if is_causal:
        logits = where(places(logits.shape, -1) > places(logits.shape, -2), -math.inf, logits)
    return product(softmax(logits, -1), values)


def _reduced(losses: Node, reduction: int) -> Node:
    return (mean if reduction == 1 else total)(losses, range(losses.rank)) if reduction else losses


def _loss(each: Callable[..., Node]) -> Callable[..., Node]:
    return lambda x, target, reduction=1, *options: _reduced(each(x - target, *options), reduction)


def _binary_loss(
    logits: Node,
    target: Node,
    weight: Node | None = None,
    positive: Node | None = None,
    reduction: int = 1,
) -> Node:
    if_true, if_false = (call("logaddexp", each, 0) for each in (-logits, logits))
    losses = (positive or 1) * target * if_true + (1 - target) * if_false
    return _reduced((weight or 1) * losses, reduction)


RULES: dict[str, Callable[..., Any]] = {
    "mm": product,
    "bmm": product,
    "addmm": _plus_product,
    "baddbmm": _plus_product,
    "mv": lambda matrix, vector: total(matrix * vector, [1]),
    "dot": lambda left, right: total(left * right, [0]),
    "vdot": lambda left, right: total(left * right, [0]),
    "convolution": _convolution,
    "max_pool2d_with_indices": _max_pool,
    "avg_pool2d": _mean_pool,
    "_adaptive_avg_pool2d": _adaptive_mean_pool,
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "native_batch_norm": _batch_norm,
    "_weight_norm_interface": _weight_norm,
    "_prelu_kernel": lambda x, slope: where(x > 0, x, slope * x),
    "glu": _gated,
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "binary_cross_entropy_with_logits": _binary_loss,
    "mse_loss": _loss(lambda error: error * error),
    "huber_loss": _loss(lambda error, delta=1.0: call("huber", error, delta)),
    "smooth_l1_loss": _loss(
        lambda error, beta=1.0: call("huber", error, beta) / beta if beta else abs(error)
    ),
}
