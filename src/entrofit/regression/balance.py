"""The linear problem: the laws nearest their priors whose means satisfy `X a + ξ = y`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dasum

from entrofit.core.arrays import Array
from entrofit.core.errors import ConvergenceError
from entrofit.core.laws import Block, Tilted
from entrofit.core.newton import Step, minimize
from entrofit.regression.feasibility import Polytope
from entrofit.regression.systems import Change, System, factorize

_ROUNDING = 32 * np.finfo(float).eps
# Of the misfit, beside the fitted noise. The means then take one more step, which squares it.
_TOLERANCE = 1e-7
# A bounded quantity diverges by this many nats from its prior only within rounding of a bound.
_MOST_DIVERGENCE = 40.0
_USUAL_STEPS, _MOST_STEPS = 60, 500
_STALE = 1e-3  # variances that moved by less than this keep their factorization


@dataclass(frozen=True, eq=False)
class Problem:
    """`design @ coef + noise = target`, where row `i` counts `weights[i] > 0` times.

    The variance that `coef` reports may be a covariance matrix.
    """

    design: Array
    target: Array
    weights: Array
    coef: Block
    noise: Block

    def polytope(self) -> Polytope:
        coef, noise = (self.coef.lower, self.coef.upper), (self.noise.lower, self.noise.upper)
        return Polytope(self.design, self.target, coef, noise)

    def check_feasible(self) -> None:
        """Raise `InfeasibleError` if no means within the bounds balance the data."""
        self.polytope().check()


class Balance(NamedTuple):
    """The solution of a `Problem`. The papers' multipliers are `-noise_tilt`."""

    coef: Array
    noise: Array
    coef_tilt: Array
    noise_tilt: Array


class _Point(NamedTuple):
    position: Array
    coef: Tilted
    noise: Tilted
    misfit: Array
    size: float
    """Of the terms that cancel in `misfit`."""
    value: float
    rounding: float


class _Dual:
    """The dual of a `Problem`. Its position is the noises' tilts, then the coefficients'."""

    def __init__(self, problem: Problem):
        self.problem = problem
        self.rows, columns = problem.design.shape
        self.count = float(np.add.reduce(problem.weights)) + columns
        self.reach = np.sqrt(np.einsum("ij,ij->j", problem.design, problem.design) / self.rows)
        self.target_size = largest(problem.target)
        self.origin = np.zeros(self.rows + columns)
        self.at_origin = self._evaluate(self.origin)
        self.unit = np.sqrt(self.at_origin.noise.variance)
        # A row with no noise left, by its bounds or its tilt, takes a proximal step.
        self.least_variance = 1e-20 * self.at_origin.noise.variance
        if np.count_nonzero(self.unit) < self.rows:
            exact = self.unit == 0
            self.unit[exact] = 1e-6 * self._signal()
            self.least_variance[exact] = self.unit[exact] ** 2
        self.system: System
        self.factored: tuple[Array, Array] | None = None
        self.change: Change

    def _signal(self) -> float:
        variance = self.at_origin.coef.variance
        spread = np.sqrt(self.reach**2 @ (variance if variance.ndim == 1 else variance.diagonal()))
        return float(min(self.at_origin.size or np.inf, spread or 1.0))

    def evaluate(self, position: Array) -> _Point:
        return self.at_origin if position is self.origin else self._evaluate(position)

    def _evaluate(self, position: Array) -> _Point:
        problem, noise_tilt = self.problem, position[: self.rows]
        coef, noise = problem.coef.at(position[self.rows :]), problem.noise.at(noise_tilt)
        misfit = problem.target - problem.design @ coef.mean - noise.mean
        weighted = problem.weights * noise_tilt
        divergence = float(np.add.reduce(coef.divergence) + problem.weights.dot(noise.divergence))
        size = self.target_size + float(self.reach.dot(np.abs(coef.mean)))
        # As a Lagrangian, the dual's value is blind to the drift of the coefficients' tilts.
        value = -divergence - float(weighted.dot(misfit))
        cancelled = divergence + self.count + size * dasum(weighted)
        return _Point(position, coef, noise, misfit, size, value, _ROUNDING * cancelled)

    def step(self, point: _Point) -> Step:
        noise_tilt, coef_tilt = point.position[: self.rows], point.position[self.rows :]
        self._factorize(point.coef.variance, np.maximum(point.noise.variance, self.least_variance))
        self.change = change = self.system.solve(point.misfit, noise_tilt, coef_tilt)
        # A tilt's own rounding moves its mean, most of all between wide, lopsided bounds.
        grain = self.reach.dot(np.abs(point.coef.variance * coef_tilt))
        size = point.size + float(grain.sum() if grain.ndim else grain)
        level = min(1.0, dasum(point.noise.mean / self.unit) / self.rows)
        allowed = (_TOLERANCE * level) * self.unit + (_ROUNDING * size + 1e-300)
        error = largest(point.misfit / allowed)
        if error <= 1:
            error = max(largest(change.noise / allowed), error)
        decrement = (self.problem.weights * change.noise_tilt).dot(point.misfit)
        return Step(np.concatenate((change.noise_tilt, change.coef_tilt)), decrement, error)

    def _factorize(self, coef_variance: Array, noise_variance: Array) -> None:
        old, problem = self.factored, self.problem
        if old is None or _moved(old[1], noise_variance) or _moved(old[0], coef_variance):
            self.factored = coef_variance, noise_variance
            self.system = factorize(problem.design, problem.weights, coef_variance, noise_variance)

    def near(self, guess: Balance) -> Array:
        """A start from the tilts of a similar problem, which a full step makes consistent."""
        position = np.concatenate([guess.noise_tilt, guess.coef_tilt])
        position += self.step(self._evaluate(position)).direction
        point = self._evaluate(position)
        if not -np.inf < point.value <= self.at_origin.value:
            return self.origin
        self.origin, self.at_origin = position, point
        return position


def largest(values: Array) -> float:
    """The largest magnitude, or NaN. On short arrays `argmax` is much quicker than `max`."""
    sizes = np.abs(values)
    return float(sizes[sizes.argmax()])


def _moved(old: Array, new: Array) -> bool:
    return largest(((new + 1e-300) / (old + 1e-300)).ravel() - 1) > _STALE


def solve(problem: Problem, guess: Balance | None = None) -> Balance:
    """Solve `problem`, from the tilts of `guess` where they help.

    Raises
    ------
    InfeasibleError, ConvergenceError
    """
    with np.errstate(all="ignore"):
        dual = _Dual(problem)
        start = dual.origin if guess is None else dual.near(guess)
    noise_bounds = problem.noise.lower, problem.noise.upper
    bounded = np.count_nonzero(np.isfinite(noise_bounds[0]) | np.isfinite(noise_bounds[1]))
    floor = -_MOST_DIVERGENCE * dual.count if bounded else -np.inf
    solution = minimize(dual, start, tolerance=1.0, floor=floor, max_steps=_USUAL_STEPS)
    if not solution.converged:
        if bounded:
            problem.check_feasible()
        solution = minimize(dual, solution.position, tolerance=1.0, max_steps=_MOST_STEPS)
    if not solution.converged:
        raise ConvergenceError(
            f"The fit stopped with a misfit {solution.error:.3g} times its tolerance. The bounds "
            "may leave almost no room for the data: widen the noise bounds."
        )
    point, change = solution.point, dual.change
    return Balance(
        _clipped(point.coef.mean + change.coef, problem.coef.lower, problem.coef.upper),
        _clipped(point.noise.mean + change.noise, *noise_bounds),
        solution.position[dual.rows :],
        solution.position[: dual.rows],
    )


def _clipped(mean: Array, lower: Any, upper: Any) -> Any:
    return np.minimum(np.maximum(mean, lower), upper)
