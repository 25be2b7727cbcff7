"""The formula of an automatic fit: a mixture of small fits, times a mixture of ripples."""

from dataclasses import dataclass

import numpy as np

from entrofit.core.arrays import Array
from entrofit.core.axis import Axis
from entrofit.densities.averaging.grid import Warp

LOG, LINEAR = 0, 1
"""The two views of a value: the axis's `t`, and its plain offset."""

CONSTANT, LINE, SQUARE, JACOBIAN, FIRST_CURVE = 0, 1, 3, 5, 6
"""Rows of `Terms`. Lines and squares have one row for each view."""


def views(axis: Axis, t: Array) -> Array:
    """Both views, capped so that a zero coefficient never meets an infinite term."""
    return np.array([t, np.minimum(np.maximum(axis.offset(t), -1e100), 1e100)])


@dataclass(frozen=True)
class Terms:
    """The functions that all the small fits draw on.

    After the fixed rows come the curves: `exp(d)` for the first `exponentials` of them, then
    ramps, which are 0 far below `d = 0` and `d` far above. `d = slope * (view - centre)`.
    """

    exponentials: int
    view: Array
    centre: Array
    slope: Array

    def __call__(self, axis: Axis, t: Array) -> Array:
        rows = np.empty((FIRST_CURVE + self.view.size, t.size))
        rows[CONSTANT], rows[JACOBIAN] = 1, axis.log_slope(t)
        rows[LINE:SQUARE] = both = views(axis, t)
        rows[SQUARE:JACOBIAN] = both * both
        d = (both[self.view] - self.centre[:, None]) * self.slope[:, None]
        first_ramp, ramps = FIRST_CURVE + self.exponentials, d[self.exponentials :]
        rows[FIRST_CURVE:first_ramp] = floored_exp(np.minimum(d[: self.exponentials], 200))
        rows[first_ramp:] = (np.sqrt(ramps * ramps + 0.25) + ramps) / 2
        return rows


@dataclass(frozen=True)
class Ripples:
    """Smooth corrections: cosines of the warped `t`, which level off beyond the data."""

    warp: Warp
    middle: float
    half_range: float
    coefficients: Array
    """Shape (fits, cosines), the constant first. Each row is the logarithm of one factor."""
    precisions: Array
    """Shape (fits, cosines): how firmly each coefficient was held to 0."""
    weights: Array

    def cosines(self, t: Array) -> Array:
        place = (self.warp(t) - self.middle) / self.half_range
        angle = np.pi / 2 * (1 + place / np.sqrt(np.sqrt(1 + np.square(place * place))))
        return np.asarray(np.cos(np.arange(self.coefficients.shape[1])[:, None] * angle))


@dataclass(frozen=True)
class Average:
    terms: Terms
    coefficients: Array
    """Shape (fits, terms). Each row gives one fit's `ln f(x)`."""
    fitted: Array
    """Shape (fits, 3): the terms whose coefficients were fitted, padded with `CONSTANT`."""
    weights: Array
    names: tuple[str, ...]
    ripples: Ripples | None

    def log_pdf(self, axis: Axis, t: Array) -> Array:
        total = log_mixture(self.weights, self.coefficients @ self.terms(axis, t))
        if self.ripples is not None:
            factors = self.ripples.coefficients @ self.ripples.cosines(t)
            total += log_mixture(self.ripples.weights, factors)
        return total


def log_mixture(weights: Array, logs: Array) -> Array:
    """`ln(weights @ exp(logs))`."""
    top = logs.max(axis=0)
    return np.asarray(top + np.log(weights @ floored_exp(logs - top)))


def floored_exp(logs: Array) -> Array:
    """`exp`, kept clear of underflow, where it runs many times slower."""
    return np.asarray(np.exp(np.maximum(logs, -200)))
