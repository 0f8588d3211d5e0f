"""The fused layer norm."""

from typing import Any

from replay_study.jit import Bytes, Constant, Floats, Ints, aligned_floats, compiled, inline
from replay_study.jit.activations import activate, through
from replay_study.jit.lanes import LANES, broadcast, fma, load, sqrt, store, totals
from replay_study.networks import description
from replay_study.training.fused.layer import CHUNK, Layer, Places, Stacked


class Norm(Stacked):
    """Each `span` of a row is normalised alone. Its parameters are the scales, then the shifts."""

    span: Constant
    count: Constant
    """The span, less its padding."""
    eps: float
    real: Floats
    """1 where the span is not padding."""
    statistics: Floats
    """For each span, a chunk's means and then its inverse deviations."""
    sums: Floats
    """Two sets of a vector for each row, whose lanes are added up 16 rows at a time."""

    def __init__(self, layer: description.Norm, below: Layer) -> None:
        count = len(layer.sources)
        span = below.width * count // layer.size
        self._cells = below.cells.ravel()[list(layer.sources)].reshape(layer.shape)
        real = aligned_floats(span)
        real[self._cells] = 1
        super().__init__(
            layer,
            below,
            size=2 * span,
            span=span,
            count=count,
            eps=layer.eps,
            real=real,
            statistics=aligned_floats(2 * CHUNK * below.width // span),
            sums=aligned_floats(2 * CHUNK * LANES),
        )

    @compiled
    def forward(self, parameters: Floats, observations: Bytes, slots: Ints, rows: int) -> None:
        self.below.forward(parameters, observations, slots, rows)
        sums, real, share = self.sums, self.real, 1 / self.count
        scales, shifts = parameters[self.offset :], parameters[self.offset + self.span :]
        for start in range(0, self.width, self.span):
            inputs, out = self.below.out[start:], self.out[start:]
            means, inverses = _statistics(self, start)
            for row in range(rows):
                running = load(inputs, row * self.stride)
                for unit in range(LANES, self.span, LANES):
                    running = running + load(inputs, row * self.stride + unit)
                store(sums, row * LANES, running)
            for row in range(0, rows, LANES):
                store(means, row, share * totals(sums[row * LANES :]))

            for row in range(rows):
                running = broadcast(0.0)
                for unit in range(0, self.span, LANES):
                    gap = load(inputs, row * self.stride + unit) - means[row]
                    gap = gap if self.count == self.span else gap * load(real, unit)
                    running = fma(gap, gap, running)
                store(sums, row * LANES, running)
            for row in range(0, rows, LANES):
                store(inverses, row, 1.0 / sqrt(fma(share, totals(sums[row * LANES :]), self.eps)))

            for unit in range(0, self.span, LANES):
                scale, shift = load(scales, unit), load(shifts, unit)
                for row in range(rows):
                    at = row * self.stride + unit
                    normal = (load(inputs, at) - means[row]) * inverses[row]
                    store(out, at, activate(self.activation, fma(normal, scale, shift)))

    @compiled
    def backward(self, parameters: Floats, gradient: Floats, rows: int) -> None:
        plain, weighted = self.sums, self.sums[CHUNK * LANES :]
        scales, own, share = parameters[self.offset :], gradient[self.offset :], 1 / self.count
        for start in range(0, self.width, self.span):
            inputs, slopes = self.below.out[start:], self.out[start:]
            means, inverses = _statistics(self, start)
            # An input's slope loses the mean slope, and its share of the slope along the row.
            for row in range(rows):
                running, along = broadcast(0.0), broadcast(0.0)
                for unit in range(0, self.span, LANES):
                    at = row * self.stride + unit
                    slope = load(slopes, at) * load(scales, unit)
                    running = running + slope
                    along = fma(slope, load(inputs, at) - means[row], along)
                store(plain, row * LANES, running)
                store(weighted, row * LANES, along)
            for row in range(0, rows, LANES):
                along = totals(weighted[row * LANES :]) * load(inverses, row)
                store(weighted, row, -share * along)
                store(plain, row, -share * totals(plain[row * LANES :]))

            for unit in range(0, self.span, LANES):
                scale, real = load(scales, unit), load(self.real, unit)
                of_scale, of_shift = load(own, unit), load(own, self.span + unit)
                for row in range(rows):
                    at = row * self.stride + unit
                    value, slope = load(inputs, at), load(slopes, at)
                    normal = (value - means[row]) * inverses[row]
                    of_scale, of_shift = fma(slope, normal, of_scale), of_shift + slope
                    slope = (
                        fma(normal, weighted[row], fma(slope, scale, plain[row])) * inverses[row]
                    )
                    slope = slope if self.count == self.span else slope * real
                    if not self.is_first:
                        store(inputs, at, through(self.input_activation, value, slope))
                store(own, unit, of_scale)
                store(own, self.span + unit, of_shift)
        self.below.backward(parameters, gradient, rows)

    def places(self) -> Places:
        scales, shifts = self.offset + self._cells, self.offset + self.span + self._cells
        return {self.layer.scale: scales, self.layer.shift: shifts}


@inline
def _statistics(norm: Norm, start: int) -> tuple[Any, Any]:
    means = norm.statistics[2 * CHUNK * (start // norm.span) :]
    return means, means[CHUNK:]
