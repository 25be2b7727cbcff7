"""Choosing exponents: grow the set one at a time, and move it downhill in entropy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dtrtrs

from entrofit.core.arrays import Array
from entrofit.core.errors import ConvergenceError
from entrofit.core.density import Density
from entrofit.densities.matching.fit import Constraints, Fit, Problem, least_squares
from entrofit.densities.matching.formula import verified
from entrofit.densities.matching.inputs import MOST_EXPONENTS
from entrofit.densities.matching.objective import SPACING, Nested

Search = Callable[[Nested, int, Fit | None], list[Fit]]
"""Proposes fits with a given number of exponents, from the best fit with fewer."""

_ENOUGH = 2e-9  # nats: probabilities are then right to about 1e-5
_PATIENCE = 3
_SECANT = 0.004
_MOST_MOVES = 30


@dataclass(frozen=True)
class Found:
    """The best fit, the entropy at each size, and an estimate of what is left to gain."""

    fit: Fit
    path: dict[int, float]
    gap: float

    def density(self, constraints: Constraints | None = None) -> Density:
        """The verified density, moved first to slightly different `constraints` if given."""
        fit = self.fit
        if constraints is not None:
            fit = Problem(constraints, fit.grid).solve([fit.coefficients], 50)
        fit = fit.polished()
        return verified(fit.grid.axis, fit.shape, fit.problem.constraints, self.path, self.gap)


def grow(objective: Nested, search: Search, count: int | None) -> Found:
    """Add exponents up to `count`, or until the entropy stops falling."""
    best: Fit | None = None
    path: dict[int, float] = {}
    idle, gains = 0, [np.inf]
    for size in range(1, (count or MOST_EXPONENTS) + 1):
        proposed = sorted(search(objective, size, best), key=lambda fit: fit.entropy)
        fit = next(filter(None, map(objective.confirm, proposed)), None)
        gain = -np.inf if fit is None else np.inf if best is None else best.entropy - fit.entropy
        idle += 1
        if fit is not None and gain > (-1e-10 if count else _ENOUGH / 10):
            best, idle = _tidied(objective, fit), 0
            gains.append(gain)
        if best is not None:
            path[size] = best.entropy
            if not count and (idle >= _PATIENCE or _is_done(gain, idle)):
                break
    if best is None:
        raise ConvergenceError(
            "No set of exponents gave a density with these moments. Check that the support "
            "holds the whole distribution, and that the distribution has a density."
        )
    return Found(best, path, max(gains[-1], 0))


def _is_done(gain: float, idle: int) -> bool:
    return abs(gain) < _ENOUGH


def _tidied(objective: Nested, fit: Fit) -> Fit:
    return fit


def gradient_search(objective: Nested, size: int, best: Fit | None) -> list[Fit]:
    """Try a new exponent in several places, and descend from the most promising."""
    near = best if size > 2 else None
    starts = [
        objective.fit(objective.exponents(places), near, 1e-11)
        for places in _starts(objective, size, best)
    ]
    fits = sorted(filter(None, starts), key=lambda fit: fit.entropy)
    return [descend(objective, fit) for fit in fits[:2]] + fits


def _starts(objective: Nested, size: int, best: Fit | None) -> Iterator[Array]:
    if best is None or size <= 2:
        ranges = [(0.0, 1.0), (-0.5, 0.5), (-1.5, 0.0), (0.0, 2.5), (1.5, 3.5)]
    else:
        places = objective.places(best.exponents)
        low, high = places[0], places[-1]
        ranges = [(-0.6, 0.6), (0.0, 1.5), (-1.5, 0.0)]
        for ends in ((low, high + 1), (low - 1, high), (low, high)):
            lower, upper = objective.limits(*ends)
            old = np.concatenate([[lower][: int(lower < low - SPACING)], places])
            old = np.concatenate([old, [upper][: int(upper > high + SPACING)]])
            new = np.interp(np.linspace(0, 1, size), np.linspace(0, 1, old.size), old)
            if np.diff(new).min() > SPACING / 2:
                yield new
    for ends in ranges:
        lower, upper = objective.limits(*ends)
        if upper - lower >= SPACING * (size - 1):
            yield np.linspace(upper, lower, size)[::-1]


def descend(objective: Nested, fit: Fit) -> Fit:
    """Levenberg-Marquardt on the exponents, in the Fisher metric."""
    damping, gained = 0.3, 0.0
    slopes = None
    for _ in range(_MOST_MOVES):
        places = objective.places(fit.exponents)
        if slopes is None:
            slopes, pull = _linearized(objective, fit, places)
            if not np.isfinite(slopes).all() or not np.isfinite(pull).all():
                break
        moved = _moved(objective, places, slopes, pull, damping)
        left = pull - slopes @ (moved - places)
        promise = (pull @ pull - left @ left) / 2
        if promise < max(1e-12 + fit.point.rounding, 1e-3 * pull @ pull):
            break
        trial = objective.fit(objective.exponents(moved), fit, 1e-3 * promise)
        gain = -np.inf if trial is None else fit.entropy - trial.entropy
        damping *= 0.3 if gain > promise / 2 else 1.5 if gain > 0 else 4
        if trial is not None and gain > 0:
            fit, slopes, gained = trial, None, gained + gain
    return fit


def _linearized(objective: Nested, fit: Fit, places: Array) -> tuple[Array, Array]:
    """`J` and `r` such that moving the places by `d` lowers the entropy by `(|r|² - |r - Jd|²) / 2`.

    The slope of a feature is taken as a secant, on the nodes and on the curve alike, so the error
    of the difference cancels.
    """
    inward = np.where(places > 0, -_SECANT, _SECANT)
    inward[np.abs(places) < _SECANT] = _SECANT
    dual, size = fit.problem.dual, places.size
    beside = objective.curve.constraints(objective.exponents(places + inward)).basis
    secants = (beside(fit.grid.u[: fit.grid.size]) - dual.features) / inward[:, None]
    misfit, factor = dual.linearize(fit.point, secants)
    pull = dtrtrs(factor, misfit, trans=1)[0][size:]
    return np.triu(factor[size:, size:]) * fit.coefficients, pull


def _moved(objective: Nested, places: Array, slopes: Array, pull: Array, damping: float) -> Array:
    """The damped step, kept in order, apart and within the curve's reach."""
    size, scale = places.size, np.sqrt(pull @ pull) + 1e-300
    system = np.concatenate([slopes / scale, damping * np.eye(size)])
    wanted = np.append(pull / scale, np.zeros(size))
    moved = places + least_squares(np.concatenate([system.T, [wanted]]))
    lower, upper = objective.limits(max(moved[0], places[0] - 2), min(moved[-1], places[-1] + 2))
    if lower <= moved[0] + 1e-9 and moved[-1] <= upper + 1e-9 and (np.diff(moved) >= SPACING).all():
        return np.asarray(moved)
    from scipy.optimize import nnls

    # In terms of the spare room before, between and after the places, all limits are `>= 0`.
    lower, upper = objective.limits(places[0] - 2, places[-1] + 2)
    packed = lower + SPACING * np.arange(size)
    sums, firm = np.tri(size, size + 1), 1e3 * np.abs(system).max()
    room = nnls(
        np.vstack([system @ sums, np.full(size + 1, firm)]),
        np.append(wanted + system @ (places - packed), firm * (upper - packed[-1])),
        maxiter=1000,
    )[0]
    return np.asarray(np.minimum(packed + sums @ room, upper))
