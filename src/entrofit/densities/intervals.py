"""How far the truth may lie from a density fitted to a sample.

Rival densities are drawn from the fits' weights and from the normal law of their multipliers.
A band holds the middle rivals' probabilities at each value. Read across, it bounds a
quantile; read upward, it bounds a probability; so the two kinds of interval always agree.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from entrofit.core.arrays import Array
from entrofit.core.density import Density

_RIVALS = 1000
_ATOM_SEED = 9
_IMPROPER = 0.01
_STEPS = 3 * np.sinh(np.linspace(-3.6, 3.6, 241))
_CUTS, _MIDDLES = _STEPS[1::2], _STEPS[::2]
"""The cells of the band and one point in each, as logits of the fitted cdf."""

_MASSES = np.diff(1 / (1 + np.exp(-_CUTS)), prepend=0)[: _CUTS.size // 2 + 1]
_MASSES = np.concatenate([_MASSES, _MASSES[-2::-1]])


class Stage(NamedTuple):
    """Alternative fits of one factor of a density, on some points."""

    weights: Array
    """Shape (fits,)."""
    log_factors: Array
    """Shape (fits, points): each fit over their weighted average."""
    features: Array
    """Shape (fits, features, points)."""
    precisions: Array | float = 0.0
    """Shape (fits, features): what was known of the multipliers before the sample."""


Stages: TypeAlias = Callable[[Array], Sequence[Stage]]
"""The factors of a density, at the given `t`."""


@dataclass(frozen=True)
class Band:
    """The lowest and highest credible logit of the cdf at each cut, of shape (2, cuts)."""

    density: Density
    logits: Array

    @classmethod
    def around(cls, density: Density, stages: Stages, size: float, tail: float) -> Self:
        """Leave the share `tail` of the rivals on each side. `size` counts the sample."""
        atoms = np.array([dict(density.atoms).get(end, 0.0) for end in density.support()])
        count = size * (1 - atoms.sum())
        t = density.tabulation.logit.solve(_MIDDLES)
        log_ratio = np.sum([_draw(stage, count, seed) for seed, stage in enumerate(stages(t))], 0)
        masses = _MASSES * _relative(log_ratio)
        masses /= masses.sum(axis=1, keepdims=True)
        # The atoms' odds against the continuous part are normal in their logarithm.
        spread = np.sqrt(1 / np.maximum(size * atoms, 1) + 1 / count)
        odds = size * atoms / count * np.exp(spread * _normals(2, _ATOM_SEED))
        below = odds[:, :1] + masses.cumsum(axis=1)[:, :-1]
        above = odds[:, 1:] + masses[:, ::-1].cumsum(axis=1)[:, -2::-1]
        # A draw that piles its mass at a far end has left the family of proper densities.
        proper = masses[:, :4].sum(axis=1) + masses[:, -4:].sum(axis=1) < _IMPROPER
        ordered = np.sort((below / above)[proper].T, axis=1)
        rank = round(tail * (ordered.shape[1] - 1))
        return cls(density, np.log(ordered[:, [rank, -1 - rank]]).T)

    def sf(self, x: Array) -> Array:
        """The lower and upper ends for `P(X > x)`."""
        density, own = self.density, self.density.sf(x)
        at = density.tabulation.logit(density.axis.coordinate(x))
        upper, lower = (1 / (1 + np.exp(np.interp(at, _CUTS, edge))) for edge in self.logits)
        ends = np.array([np.minimum(lower, own), np.maximum(upper, own)])
        lowest, highest = density.support()
        return np.where((x >= highest) | ((x <= lowest) & (own == 1)), own, ends)

    def quantile(self, q: Array) -> Array:
        """The lower and upper ends for the `q` quantile."""
        density, own = self.density, self.density.ppf(q)
        upper, lower = (
            np.interp(np.log(q / (1 - q)), edge, _CUTS, -np.inf, np.inf) for edge in self.logits
        )
        at = np.append(lower, upper)
        x = density.axis.value(density.tabulation.logit.solve(at))
        x[at == -np.inf], x[at == np.inf] = density.support()
        lower, upper = x.reshape(2, -1)
        return np.array([np.minimum(lower, own), np.maximum(upper, own)])


@cache
def _normals(columns: int, seed: int) -> Array:
    """Fixed draws in mirrored pairs. NumPy promises never to change `RandomState`'s stream."""
    half = np.random.RandomState(seed).standard_normal((_RIVALS // 2, 1, columns))
    return np.concatenate([half, -half], axis=1).reshape(_RIVALS, columns)


def _relative(logs: Array) -> Array:
    return np.asarray(np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -300)))


def _draw(stage: Stage, count: float, seed: int) -> Array:
    """The logarithm of each rival's factor at each point."""
    masses = _MASSES * _relative(stage.log_factors)
    masses /= masses.sum(axis=1, keepdims=True)
    features = np.clip(stage.features, -1e100, 1e100)
    centred = features - features @ masses[..., None]
    information = count * (centred * masses[:, None]) @ centred.mT
    diagonal = np.einsum("...ii->...i", information)
    diagonal += stage.precisions + 1e-10 * diagonal + 1e-6
    directions = np.linalg.solve(np.linalg.cholesky(information), centred)
    normals = _normals(features.shape[1], seed)
    # Strides of an irrational length hand out the fits evenly, and differently in each stage.
    turns = np.arange(_RIVALS) // 2 * np.sqrt(2 + seed) % 1
    chosen = np.searchsorted(stage.weights.cumsum()[:-1], turns)
    logs = stage.log_factors[chosen]
    for fit, direction in enumerate(directions):
        logs[chosen == fit] += normals[chosen == fit] @ direction
    return np.asarray(logs)
