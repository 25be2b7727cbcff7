"""Fitting a transform on a dense ladder of points, with no search.

Such features are nearly collinear, but the dual leaves alone what the values do not resolve. So
the ladder uses all that the transform's precision can tell.
"""

import numpy as np

from entrofit.densities.matching.fit import MOST_ROUNDING, Constraints, Fit, Problem, settle
from entrofit.densities.matching.transform import TransformCurve

_RATIO, _MOST_RUNGS = 1.3, 96
# A feature with a larger relative spread rests on events rarer than one in a million.
_WIDEST = 1e3
# Each solve starts the next. They use every so many rungs, with the values blurred by this share
# of each feature's spread.
_STAGES = [(8, 1e-1), (8, 1e-2), (4, 1e-3), (4, 1e-4), (2, 1e-5), (2, 1e-6), (2, 1e-7), (2, 1e-8)]
_STAGES += [(1, 10.0**-digits) for digits in range(9, 17)]
_ROUNDS, _STEPS = 8, 60


def climb(curve: TransformCurve, enough: float) -> tuple[list[Fit], bool]:
    """Ever closer fits, and whether the last is as close as is needed or as rounding allows."""
    lowest, highest = curve.reach(0.0), curve.reach(np.inf)
    count = int(np.clip(np.log(highest / lowest) / np.log(_RATIO), 9, _MOST_RUNGS))
    points = np.geomspace(lowest, highest, count)
    spreads = np.fmax.accumulate([curve.spread(point) for point in points.tolist()])
    kept = ~(spreads > _WIDEST)
    points, blurs = (
        points[kept],
        np.fmax(spreads[kept] / points[kept], 0.1 / curve.unit * (points[kept] < curve.unit)),
    )
    grid, coefficients, fits = curve.grid(), np.zeros(points.size), list[Fit]()
    for stride, blur in _STAGES:
        exact, start = curve.constraints(points[::stride]), coefficients[::stride].copy()
        blurred = Constraints(exact.basis, exact.noise + np.diag(blur * blurs[::stride]))
        fit, settled = settle(
            Problem(blurred, grid).solve([start], _STEPS), [start], _ROUNDS, _STEPS
        )
        if not settled or fit.point.rounding > MOST_ROUNDING:
            return fits, settled
        fits.append(fit)
        grid, coefficients[::stride] = fit.covering_grid(), fit.coefficients
        if stride == 1 and fits[-2].entropy - fit.entropy < enough:
            break
    return fits, True
