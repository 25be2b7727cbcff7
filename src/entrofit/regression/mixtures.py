"""The verdict on bounds when a model's mean output is a mixture of its outputs at many nodes."""

from typing import Any

import numpy as np

from entrofit.core.arrays import Array
from entrofit.core.errors import InfeasibleError
from entrofit.regression.feasibility import Polytope

_ROWS_NAMED = 12


def check_mixtures(
    least: Array, most: Array, laws: Array, target: Array, noise: Any, scalable: bool = True
) -> None:
    """Raise `InfeasibleError` if no probabilities on the nodes balance the data.

    A node adds between `least` and `most`, of shape (rows, nodes), to the outputs. The nodes with
    the same number in `laws` share a total probability of 1.
    """
    rows, size = target.size, float(np.abs(target).max()) or 1.0
    totals = size * (laws == np.unique(laws)[:, None])
    copies = 1 if least is most else 2
    none = np.zeros(len(totals))
    design = np.vstack([least, most][:copies] + [totals])
    bounds = [
        np.r_[np.tile(end + np.zeros(rows), copies), none] for end in (noise.lower, noise.upper)
    ]
    leeway = np.zeros((2, len(design)))
    if copies == 2:
        leeway[1, :rows], leeway[0, rows : 2 * rows] = np.inf, -np.inf
    targets = np.r_[np.tile(target, copies), none + size]
    try:
        Polytope(design, targets, (0.0, 1.0), (bounds[0], bounds[1]), tuple(leeway)).check()
    except InfeasibleError as error:
        at_fault = sorted({row % rows for row in error.rows if row < copies * rows})
        scale = error.noise_scale if scalable else None
        factor = f" by a factor of more than {scale:.4g}" if scale and scale < np.inf else ""
        named = ", ".join(map(str, at_fault[:_ROWS_NAMED])) + ", ..." * (
            len(at_fault) > _ROWS_NAMED
        )
        raise InfeasibleError(
            "No densities within coef_bounds fit the data within the noise bounds. Rows in "
            f"conflict, counted from 0: {named}. Widen the noise bounds{factor}, widen the "
            "coefficients' bounds, or check those rows.",
            at_fault,
            scale,
        ) from None
