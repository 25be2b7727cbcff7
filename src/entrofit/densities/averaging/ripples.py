"""The second stage: what the families miss, such as several modes.

The average of the families becomes the prior, and cosine moments are matched to within noise.
Each level of noise is one fit, weighed by its evidence against having no ripples at all.
"""

from dataclasses import replace

import numpy as np

from entrofit.core.arrays import Array
from entrofit.densities.averaging.contest import Contest, weights_from
from entrofit.densities.averaging.grid import Grid
from entrofit.densities.averaging.shape import Ripples

_MARGIN = 1.0
_COSINES = 5.0
_POWER = 2
# Each fit's size, and the share of the cosines that it leaves nearly free.
_SIZES = np.array([0.15, 0.4, 1.2, 0.1, 0.3, 0.9])[:, None]
_BANDS = np.array([0.3, 0.3, 0.3, 0.7, 0.7, 0.7])[:, None]
_PRICE = 2.0
_LEAST_WEIGHT = 0.05


def fit_ripples(grid: Grid, prior: Array) -> Ripples | None:
    """Correct the node probabilities `prior`; None if the sample gives no reason to."""
    count = min(grid.count, 1e7)
    orders = np.arange(int(_COSINES * count**0.2) + 1)
    low, high = grid.warp(grid.data[[0, -1]])
    precisions = (1 + np.square(orders / (_BANDS * orders[-1]))) ** _POWER / np.square(_SIZES)
    blank = Ripples(
        grid.warp, (low + high) / 2, _MARGIN * (high - low) / 2, 0 * precisions, precisions, _SIZES
    )
    cosines = blank.cosines(grid.t)
    means = cosines @ grid.shares
    contest = Contest(
        cosines - means[:, None], np.log(prior), np.zeros(orders.size), precisions / count, count
    )

    solution = contest.solve(blank.coefficients)
    _, covariance = contest.moments(solution.point)
    spread = np.sqrt(count / precisions)
    occam = (
        np.linalg.slogdet(np.eye(orders.size) + spread[:, :, None] * covariance * spread[:, None])[
            1
        ]
        / 2
    )
    evidence = np.where(solution.status == 0, -count * solution.point.value - occam, -np.inf)
    weights = weights_from(np.append(evidence - _PRICE, 0), _LEAST_WEIGHT)
    kept = weights > 0
    if not kept[:-1].any():
        return None
    coefficients = -solution.position
    coefficients[:, 0] = solution.position @ means - solution.point.log_norm
    coefficients = np.vstack([coefficients, np.zeros(orders.size)])
    precisions = np.vstack([precisions, np.full(orders.size, 1e12)])
    return replace(
        blank, coefficients=coefficients[kept], precisions=precisions[kept], weights=weights[kept]
    )
