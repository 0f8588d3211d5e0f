"""The update alone, for many seeds at once under `torch.compile`, with its own backward pass."""

from collections.abc import Callable
from itertools import pairwise

import torch
from protocol import seeds_to_stack, serve
from torch import Tensor


def forward(parameters: list[Tensor], inputs: Tensor) -> list[Tensor]:
    outputs = [inputs]
    for i in range(0, len(parameters), 2):
        linear = torch.bmm(outputs[-1], parameters[i]) + parameters[i + 1]
        outputs.append(linear.relu() if i + 2 < len(parameters) else linear)
    return outputs


def update(networks: list[list[Tensor]], batch: list[Tensor], step: Tensor) -> None:
    (online, target, means, squares), (before, after, chosen, rewards) = networks, batch
    targets = rewards + 0.99 * forward(target, after)[-1].amax(2, keepdim=True)
    *inputs, values = forward(online, before)
    slope, gradients = chosen * (values - targets) * (2 / before.shape[1]), []
    for layer in reversed(range(len(inputs))):
        gradients[:0] = torch.bmm(inputs[layer].mT, slope), slope.sum(1, keepdim=True)
        if layer:
            slope = torch.bmm(slope, online[2 * layer].mT) * (inputs[layer] > 0)
    step += 1
    rate = 1e-3 * (1 - 0.999**step).sqrt() / (1 - 0.9**step)
    for parameter, gradient, mean, square in zip(online, gradients, means, squares, strict=True):
        mean.lerp_(gradient, 0.1)
        square.lerp_(gradient * gradient, 0.001)
        parameter -= rate * mean / (square.sqrt() + 1e-8)


def prepare(widths: list[int], batch: int) -> Callable[[], float]:
    torch.set_flush_denormal(True)
    torch.compiler.reset()
    seeds = seeds_to_stack(widths, batch)
    shapes = [(seeds, rows, above) for below, above in pairwise(widths) for rows in (below, 1)]
    networks = [[torch.rand(shape) * scale for shape in shapes] for scale in (0.01, 0.01, 0, 0)]
    chosen = torch.eye(widths[-1])[torch.randint(widths[-1], (seeds, batch))]
    before, after = (torch.randn(seeds, batch, widths[0]) for _ in range(2))
    transitions, step = [before, after, chosen, torch.randn(seeds, batch, 1)], torch.zeros(())
    fused = torch.compile(update, fullgraph=True, dynamic=False)

    def work() -> float:
        for _ in range(10):
            fused(networks, transitions, step)
        return 10 * seeds

    return work


if __name__ == "__main__":
    serve(prepare)
