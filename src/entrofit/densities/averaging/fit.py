"""The three stages of the automatic fit, in order."""

from dataclasses import replace

import numpy as np

from entrofit.core.density import Density
from entrofit.densities.averaging.families import average_families
from entrofit.densities.averaging.grid import Grid
from entrofit.densities.averaging.ripples import fit_ripples
from entrofit.densities.averaging.taper import tapered
from entrofit.densities.observations import Observations


def fit_average(observed: Observations) -> Density:
    """The continuous part of the automatic fit."""
    with np.errstate(all="ignore"):
        grid = Grid.around(observed.unrounded())
        average, probabilities = average_families(grid)
        average = replace(average, ripples=fit_ripples(grid, probabilities))
        return Density(grid.axis, tapered(average, grid))
