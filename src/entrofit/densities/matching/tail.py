"""A prior with the power-law tail that a moment curve reveals by ending in a pole.

Any positive exponent ends a power law, so a plain fit of such a density is soon far too light.
"""

import numpy as np

from entrofit.core.arrays import Array
from entrofit.densities.matching.curve import MomentCurve
from entrofit.densities.matching.features import Prior

# Limits on the prior's powers, in the curve's units. Beyond them its shape hardly changes.
_GENTLEST, _STEEPEST = 0.02, 100.0


def power_tail_prior(curve: MomentCurve) -> Prior | None:
    """The generalized beta of the second kind whose curve is closest, or None without a pole.

    That family holds the Burr, Dagum, Lomax, log-logistic and F distributions.
    """
    (below, logs_below), (above, logs_above) = curve.explored(-1), curve.explored(1)
    if not _ends_in_pole(above, logs_above):
        return None
    from scipy.optimize import least_squares
    from scipy.special import gammaln

    orders, logs = np.append(below, above), np.append(logs_below, logs_above)

    def prior(guess: Array) -> Prior:
        before, after, bend = curve.unit * np.exp(guess[:3])
        scale = np.exp(curve.middle + curve.width * guess[3])
        return Prior(*map(float, (scale, before - below[-1], above[-1] + after, bend)))

    def misfit(guess: Array) -> Array:
        trial, at = prior(guess), np.append(0.0, orders)
        gammas = gammaln((trial.rise + at) / trial.bend) + gammaln((trial.fall - at) / trial.bend)
        return np.asarray(gammas[1:] - gammas[0] + orders * np.log(trial.scale) - logs)

    lowest, highest = np.log([1e-4, 1e-4, _GENTLEST]), np.log([_STEEPEST] * 3)
    limits = np.append(lowest, -50), np.append(highest, 50)
    found = least_squares(misfit, [-2, -3, 0, 0], bounds=limits, xtol=1e-14, ftol=1e-12, gtol=1e-14)
    return prior(found.x)


def _ends_in_pole(orders: Array, logs: Array) -> bool:
    """Toward a pole, the curvature of `ln m` grows without limit. Elsewhere it levels off."""
    if orders.size < 8:
        return False
    slopes = np.diff(logs) / np.diff(orders)
    curvatures = 2 * np.diff(slopes) / (orders[2:] - orders[:-2])
    return bool(curvatures[-1] > 4 * curvatures[-4] > 0 and curvatures[-1] * orders[-1] ** 2 > 30)
