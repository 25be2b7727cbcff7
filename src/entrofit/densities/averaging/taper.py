"""The last stage: end the far tails, unless the sample demands a power law.

One power-law member of little weight would otherwise make the whole average's mean infinite.
"""

from dataclasses import replace

import numpy as np

from entrofit.core.arrays import Array
from entrofit.densities.averaging.grid import Grid
from entrofit.densities.averaging.shape import JACOBIAN, LINEAR, LOG, Average

_START = 15.0  # times the distance from the median to the extreme value
_SURE = 0.98  # the weight of power-law members that rules out every lighter tail
_HEAVY = 2.0  # a tail index below this leaves no variance


def tapered(average: Average, grid: Grid) -> Average:
    """Add a ramp to every member, on each side where the support leaves room."""
    axis = grid.axis
    starts = _START * np.maximum(np.abs(axis.offset(grid.extremes)), 1) * [-1, 1]
    ramps = [
        _ramp(average, grid, start)
        for start in starts.tolist()
        if axis.lower < axis.centre + axis.spread * start < axis.upper
    ]
    if not ramps:
        return average
    terms = average.terms.with_ramps(*zip(*ramps, strict=True))
    coefficients = np.hstack(
        [average.coefficients, np.full((average.weights.size, len(ramps)), -1)]
    )
    return replace(average, terms=terms, coefficients=coefficients)


def _ramp(average: Average, grid: Grid, start: float) -> tuple[int, float, float]:
    """An exponential end, or else just enough steepening to reach the demanded tail index."""
    axis, per_log, side = grid.axis, grid.axis.rate or 1.0, 1 if start > 0 else -1
    lightest = _lightest_index(grid, side)
    if lightest < _HEAVY:
        indices = _tail_indices(average, grid, side)[: len(average.fitted)]
        if np.average(np.isfinite(indices), weights=average.weights[: indices.size]) > _SURE:
            at = float(axis.coordinate(np.array(axis.centre + axis.spread * start)))
            return LOG, at, side * per_log * max(lightest - indices.min(), 0)
    return LINEAR, start, 2 / start


def _lightest_index(grid: Grid, side: int) -> float:
    """An upper confidence bound on the tail index, from two high quantiles of the sample."""
    beyond = 2 * np.sqrt(grid.count)
    shares = np.array([1, 0.25]) * beyond / grid.count
    if shares[0] > 0.25:
        return np.inf
    outer = np.interp(shares, grid.shares[::-side].cumsum(), grid.t[::-side])
    near, far = side * grid.axis.offset(outer)
    if not 0 < near < far:
        return np.inf
    return float(np.log(4) / np.log(far / near) * (1 + 3 * 1.25 / np.sqrt(beyond)))


def _tail_indices(average: Average, grid: Grid, side: int) -> Array:
    """How fast each member's `ln sf` falls with `ln x`, far beyond the floats."""
    rows = average.terms(grid.axis, side * np.array([1e5, 2e5]) / (grid.axis.rate or 1.0))
    near, far = (average.coefficients @ rows + rows[JACOBIAN]).T
    return np.where(far > 2.5 * near, (near - far) / 1e5, np.inf)
