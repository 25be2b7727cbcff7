"""Choosing exponents: grow the set one at a time, until the entropy stops falling."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from entrofit.core.arrays import Array
from entrofit.core.density import Density
from entrofit.core.errors import ConvergenceError
from entrofit.densities.matching.curve import Curve
from entrofit.densities.matching.descent import descend
from entrofit.densities.matching.fit import Fit, Problem
from entrofit.densities.matching.formula import verified
from entrofit.densities.matching.inputs import MOST_EXPONENTS
from entrofit.densities.matching.objective import Nested, spacing

Search = Callable[[Nested, int, Fit | None], list[Fit]]
"""Proposes fits with a given number of exponents, from the best fit with fewer."""

ENOUGH = 1e-9
"""An entropy gap, in nats, at which probabilities are right to about 1e-5."""

_PATIENCE = 4
_LADDERS = 12
_COARSE, _FINE = 1e-2, 1e-3


@dataclass(frozen=True)
class Found:
    """The fits that each improved on the one before, and the entropy at each size tried."""

    objective: Nested
    fits: list[Fit]
    path: dict[int, float]
    dense: bool = False

    @cached_property
    def unexplained(self) -> float:
        return self.objective.unexplained(self.fits[-1])

    @property
    def is_exact(self) -> bool:
        """Whether the curve seems to be that of the formula itself, with a few exponents."""
        return self.fits[-1].exponents.size <= 4 and self.unexplained < 10 * ENOUGH

    @property
    def gap(self) -> float:
        """How far the entropy may lie above the true one. Both estimates err on the high side."""
        if not self.fits:
            return np.inf
        gained = (
            abs(self.fits[-3].entropy - self.fits[-1].entropy) if len(self.fits) > 2 else np.inf
        )
        return gained if self.dense else min(self.unexplained, gained)

    def density(self, exact: Curve | None = None) -> Density:
        """The best density that passes verification, on the `exact` curve if one is given."""
        fit = self.fits[-1]
        path = {size: max(entropy, fit.entropy) for size, entropy in self.path.items()}
        if exact is not None:
            fit = Problem(exact.constraints(fit.exponents), fit.grid).solve([fit.coefficients], 50)
        shape, constraints = fit.polished().shape, fit.problem.constraints
        try:
            return verified(fit.grid.axis, shape, constraints, path, self.gap)
        except ConvergenceError:
            if len(self.fits) == 1:
                raise
        return replace(self, fits=self.fits[:-1]).density(exact)


def grow(objective: Nested, search: Search, count: int | None) -> Found:
    """Add exponents up to `count`, or until little is left to gain."""
    found = Found(objective, [], {})
    # With a count to reach, a further exponent need only do no harm.
    worthwhile = -ENOUGH / 10 if count else ENOUGH / 2
    for size in range(1, (count or MOST_EXPONENTS) + 1):
        best = found.fits[-1] if found.fits else None
        proposed = _ranked(search(objective, size, best))
        fit = next(filter(None, map(objective.confirm, proposed)), None)
        if fit and (not best or fit.entropy < best.entropy - worthwhile):
            found, best = replace(found, fits=[*found.fits, fit]), fit
        if best is None:
            continue
        # A size with no maximum counts as the size before it.
        found.path[size] = best.entropy
        idle = size - best.exponents.size
        if not count and (idle >= _PATIENCE or found.unexplained < ENOUGH * (10 if idle else 1)):
            break
    if not found.fits:
        raise ConvergenceError(
            "No set of exponents gave a density with these moments. Check that the support "
            "holds the whole distribution and that it has a density, or allow more moments."
        )
    return replace(found, fits=[*found.fits[:-1], _rounded(objective, found.fits[-1])])


def _rounded(objective: Nested, fit: Fit) -> Fit:
    """The same fit with round exponents, if it is as good: a gamma density has 0 and 1."""
    unit = objective.exponents(np.array(1e-3))
    exponents = np.array(
        [float(f"{value:.3g}") * (abs(value) > unit) + 0 for value in fit.exponents]
    )
    exponents += 0.0  # no negative zero
    if objective.allows(exponents) and (trial := objective.fit(exponents, fit)):
        if trial.entropy < fit.entropy + 1e-11:
            return objective.confirm(trial) or fit
    return fit


def _ranked(fits: Iterable[Fit | None]) -> list[Fit]:
    return sorted(filter(None, fits), key=lambda fit: fit.entropy + 1e-12 * fit.exponents.any())


def gradient_search(objective: Nested, size: int, best: Fit | None) -> list[Fit]:
    """Try a new exponent in several places, and descend from the most promising.

    With an unbounded support, many sets have no maximum. Evenly spaced ones are then tried too:
    if one of them fails, the same with one more rung succeeds.
    """
    near = best if size > 2 else None

    def fitted(starts: Iterable[Array]) -> list[Fit]:
        return _ranked(objective.fit(start, near, 1e-11) for start in starts)

    fits = fitted(map(objective.exponents, _insertions(objective, size, best)))
    moved = [descend(objective, fit, _FINE) for fit in fits[: 1 if near else 2]]
    stuck = not moved or (best is not None and moved[0].entropy > best.entropy - ENOUGH)
    if size > 1 and (stuck or objective.has_open_top):
        ladders = fitted(_ladders(objective, size))
        moved += [descend(objective, fit, _FINE) for fit in ladders[:2] + fits[1:2]]
        fits += ladders
    return moved + fits


def _insertions(objective: Nested, size: int, best: Fit | None) -> Iterator[Array]:
    """Places in the pattern of the best fit's, with room made above, below or within."""
    if best is None or size <= 2:
        if size == 1:
            yield np.zeros(1)
        for ends in [(0.0, 1.0), (-1.5, 0.0), (0.0, 2.5), (1.5, 3.5)]:
            lower, upper = objective.limits(*ends)
            if upper and upper - lower >= spacing(size) * (size - 1) or size > 1 and lower < upper:
                yield np.linspace(upper, lower, size)[::-1]
        return
    places = objective.places(best.exponents)
    low, high, least = places[0], places[-1], spacing(size)
    for ends in ((low, high + 1), (low - 1, high), (low, high)):
        lower, upper = objective.limits(*ends)
        old = np.concatenate(
            [[lower] * int(lower < low - least), places, [upper] * int(upper > high + least)]
        )
        new = np.interp(np.linspace(0, 1, size), np.linspace(0, 1, old.size), old)
        yield objective.spread(new)


def _ladders(objective: Nested, size: int) -> Iterator[Array]:
    """Evenly spaced exponents, of several lengths and with several numbers of rungs below 0."""
    rng = np.random.default_rng(size)
    for trial in range(_LADDERS):
        below = [0, -1, 0, int(rng.integers(1, size))][trial % 4]
        rungs = np.arange(size) - below
        reach = np.arcsinh(spacing(size) * size) + 2.5 * (trial + rng.random()) / _LADDERS
        lower, upper = objective.exponents(objective.limits(-reach, reach))
        step = min(upper / max(rungs[-1], 1e-9), -lower / below if below > 0 else np.inf)
        if step > 0:
            yield step * rungs
