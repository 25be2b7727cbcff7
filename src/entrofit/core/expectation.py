"""The mean of a user's function, which may have kinks, jumps, narrow bands, or no mean at all."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from entrofit.core.arrays import Array

# Shells of the logit of the cdf. They are taken from the middle outward, and no further than
# they matter, since a function may overflow far out.
_SHELLS = (0, 5, 10, 15, 22, 33, 50, 75, 110, 170, 260, 400, 550, 690)
_SURE_SHELLS = 4
_CELLS = 160
_TOLERANCE = 1e-11
_MOST_HALVINGS, _MOST_CELLS = 40, 20_000
# Lobatto's rule: its ends see a jump that lies close to one.
_NODES = (1 + np.array([-1, -np.sqrt(3 / 7), 0, np.sqrt(3 / 7), 1])) / 2
_WEIGHTS = np.array([9, 49, 64, 49, 9]) / 180

Integrand = Callable[[Array], Array]


def expectation(
    func: Callable[[float], float], quantile: Callable[[Array], Array], low: float, high: float
) -> float:
    """Integrate `func` over the logits from `low` to `high`; infinite if that diverges.

    `quantile` maps a logit of the cdf to its value, or to NaN where floats cannot hold that.
    """

    def integrand(logits: Array) -> Array:
        x = quantile(logits.ravel())
        values = np.array([_value(func, at) if at == at else 0.0 for at in x])
        return np.asarray(values.reshape(logits.shape) / (2 + 2 * np.cosh(logits)))

    start, total = float(np.clip(0, low, high)), 0.0
    for side in (1, -1):
        edges = np.unique(np.clip(start + side * np.array(_SHELLS), max(low, -700), min(high, 700)))
        for shell, ends in enumerate(pairwise(edges[::side])):
            part = _adaptive(integrand, min(ends), max(ends), abs(total))
            total += part
            if not np.isfinite(total) or (shell >= _SURE_SHELLS and abs(part) < 1e-10 * abs(total)):
                break
        else:
            if abs(high if side > 0 else low) > 700 and _never_falls(integrand, side):
                return float(np.copysign(np.inf, total))
    return total


def _value(func: Callable[[float], float], at: float) -> float:
    try:
        return float(func(at))
    except OverflowError:
        return np.inf


def _adaptive(integrand: Integrand, low: float, high: float, scale: float) -> float:
    """Halve the cells whose halves disagree with them."""
    width = (high - low) / _CELLS
    starts, total = low + width * np.arange(_CELLS), 0.0
    wholes = integrand(starts[:, None] + width * _NODES) @ _WEIGHTS * width
    scale += np.abs(wholes).sum()
    for _ in range(_MOST_HALVINGS):
        width /= 2
        starts = starts[:, None] + [0, width]
        halves = integrand(starts[..., None] + width * _NODES) @ _WEIGHTS * width
        scale = max(scale, np.abs(halves).sum())
        rough = np.abs(halves.sum(axis=1) - wholes) > _TOLERANCE * scale
        total += halves[~rough].sum()
        starts, wholes = starts[rough].ravel(), halves[rough].ravel()
        if not 0 < starts.size < _MOST_CELLS:
            break
    return float(total + wholes.sum())


def _never_falls(integrand: Integrand, side: int) -> bool:
    """Whether the integrand is still level, or rising, at the last places that floats reach."""
    sizes = np.abs(integrand(side * np.geomspace(5, 690, 30)))
    sizes = sizes[sizes > 0]
    return bool(sizes.size > 3 and sizes[-2] > 0.999 * sizes[-3])
