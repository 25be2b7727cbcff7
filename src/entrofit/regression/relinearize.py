"""The nonlinear balance of the means: linearize, solve the linear problem, step, and repeat."""

from typing import NamedTuple

import numpy as np

from entrofit.core.arrays import Array
from entrofit.core.errors import ConvergenceError, InfeasibleError
from entrofit.regression.tangent import Curved, Means, Tangent

_ROUNDING = 32 * np.finfo(float).eps
# The length of the last step, in standard errors. Finite differences on a badly conditioned model
# leave the step at random, and the looser limit applies once it has stopped shrinking.
_TOLERANCE, _LOOSE_TOLERANCE, _PATIENCE = 1e-7, 1e-2, 4
_MOST_STEPS, _MOST_HALVINGS = 300, 30
_SLOW, _MEMORY = (
    0.1,
    5,
)  # steps that shrink more slowly than this are extrapolated from the last few
_SLACKS = (1e-1, 1e-3, 1e-5, 1e-7)  # of the squared residuals at the start


class Settled(NamedTuple):
    tangent: Tangent
    means: Means
    converged: bool = True


def settle(curved: Curved, point: Array) -> Settled:
    """Return the solution of `curved` that descent reaches from `point`.

    Raises
    ------
    InfeasibleError, ConvergenceError
    """
    if curved.model.linear and not curved.noisy:
        tangent = curved.tangent(point)
        return Settled(tangent, curved.solver(tangent, 0.0, None))
    with np.errstate(all="ignore"):
        try:
            return _verified(_descend(curved, point, 0.0))
        except (InfeasibleError, ConvergenceError):
            return _settle_gradually(curved, point)


def _settle_gradually(curved: Curved, point: Array) -> Settled:
    """A tangent may be infeasible where the problem is not. Soft bounds lead to a better one."""
    squares, last = float(np.mean((curved.target - curved.values(point)) ** 2)), np.nan
    for share in _SLACKS:
        point = _descend(curved, point, share * squares).tangent.point
        try:
            return _verified(_descend(curved, point, 0.0))
        except (InfeasibleError, ConvergenceError) as error:
            scale = getattr(error, "noise_scale", None) or np.nan
            if share == _SLACKS[-1] or abs(scale - last) < 1e-3 * (scale - 1):
                raise error from None
            last = scale
    raise AssertionError


def _verified(settled: Settled) -> Settled:
    if not settled.converged:
        raise ConvergenceError(
            "The nonlinear fit did not settle. Its best point may lie where the model jumps or "
            "ceases to be defined, or the bounds may leave almost no room for the data. Narrow "
            "coef_bounds to where the model is smooth, or widen the noise bounds."
        )
    return settled


class _Merit:
    """The total divergence, to second order about a tangent's solution, but with the true model.

    It needs no law's inverse, is finite outside the noise bounds, and is exact for normal laws.
    """

    def __init__(self, tangent: Tangent, means: Means, slack: float):
        curved, cells = tangent.curved, means.input_noise.variance
        self.tangent, self.goal = tangent, means.point
        size = float((np.abs(curved.target) + np.abs(tangent.design) @ abs(means.coef.mean)).max())
        noise = means.noise.variance + tangent.spread_by(cells) + slack
        noise[noise == 0] = (1e-2 * (np.std(curved.target) or size or 1.0)) ** 2
        self.row_unit = np.sqrt(curved.weights / np.maximum(noise, (_ROUNDING * size) ** 2))
        variance = np.concatenate([means.coef.variance, cells])
        counts = np.r_[np.ones(means.coef.mean.size), np.repeat(curved.weights, curved.noisy)]
        resolved = np.sqrt(variance) > _ROUNDING * np.abs(self.goal)
        self.unit = np.where(resolved, np.sqrt(counts / variance), 0.0)
        self.pull = curved.weights * means.row_tilt
        self.level = min(1.0, float(np.sqrt(np.mean((self.pull / self.row_unit) ** 2))))
        self.rounding = _ROUNDING * size * float(np.linalg.norm(self.row_unit))

    def whitened(self, step: Array) -> Array:
        return np.concatenate([self.unit * step, self.row_unit * self.tangent.change(step)])

    def bend(self, point: Array) -> Array:
        """How far the model at `point` is from the tangent."""
        tangent = self.tangent
        moved = tangent.curved.values(point) - tangent.values
        return np.asarray(moved - tangent.change(point - tangent.point))

    def __call__(self, point: Array) -> float:
        bend, off = self.bend(point), self.whitened(point - self.goal)
        off[self.goal.size :] += self.row_unit * bend
        return float(np.fmin(off @ off / 2 - self.pull @ bend, np.inf))

    def within(self, distance: float, tolerance: float) -> bool:
        """Whether the goal is this near, and balances the data under the true model."""
        if not distance <= tolerance * self.level + self.rounding:
            return False
        misfit = np.linalg.norm(self.row_unit * self.bend(self.goal))
        return bool(misfit <= 1e-3 * tolerance * self.level + self.rounding)


def _descend(curved: Curved, point: Array, slack: float) -> Settled:
    history: list[tuple[Array, Array]] = []
    guess, last, least, waited = None, np.inf, np.inf, 0
    for _ in range(_MOST_STEPS):
        tangent = curved.tangent(point)
        means = curved.solver(tangent, slack, guess)
        merit, guess = _Merit(tangent, means, slack), means.guess
        distance = float(np.linalg.norm(merit.whitened(merit.goal - point)))
        least, waited = min(least, distance), 0 if distance < 0.9 * least else waited + 1
        if merit.within(distance, _LOOSE_TOLERANCE if slack or waited > _PATIENCE else _TOLERANCE):
            return Settled(tangent, means)
        history = [*history[-_MEMORY:], (point, merit.goal)]
        leap = _extrapolated(merit, history, means) if distance > _SLOW * last else None
        moved, last = _search_line(merit, distance, leap), distance
        if moved is None:
            return Settled(tangent, means, merit.within(distance, _LOOSE_TOLERANCE))
        point = moved
    return Settled(tangent, means, converged=False)


def _extrapolated(merit: _Merit, history: list[tuple[Array, Array]], means: Means) -> Array:
    """Anderson's mixture of the last goals: it supplies the curvature that a tangent leaves out."""
    steps = np.array([merit.whitened(goal - point) for point, goal in history])
    goals = np.array([goal for _, goal in history])
    if not np.isfinite(steps).all():
        return merit.goal
    shares = np.linalg.lstsq((steps[-1] - steps[:-1]).T, steps[-1], rcond=1e-8)[0]
    bounds = map(np.concatenate, zip(means.coef.bounds, means.input_noise.bounds, strict=True))
    return np.asarray(np.clip(goals[-1] - shares @ (goals[-1] - goals[:-1]), *bounds))


def _search_line(merit: _Merit, distance: float, leap: Array | None) -> Array | None:
    """The better of `leap` and a step toward the goal that lowers the merit; None if neither does."""
    start, length = merit.tangent.point, 1.0
    here, blur = distance**2 / 2, merit.rounding * (merit.level + distance)
    leapt = np.inf if leap is None else merit(leap)
    for _ in range(_MOST_HALVINGS):
        point = merit.goal if length == 1 else start + length * (merit.goal - start)
        value = merit(point)
        if value <= here * (1 - 0.2 * length) + blur:
            return leap if leapt <= value + blur else point
        length /= 2
    return leap if leapt < here else None
