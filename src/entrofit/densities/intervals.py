"""How far the truth may lie from a density fitted to a sample.

Rival densities are drawn from the fits' weights and from the normal law of their multipliers.
A band holds the middle rivals' probabilities at each value. Read across, it bounds a
quantile; read upward, it bounds a probability; so the two kinds of interval always agree.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from entrofit.core.arrays import Array
from entrofit.core.density import Density
from entrofit.core.newton import minimize
from entrofit.core.nodes import NodeDual

_RIVALS = 1000
_LARGEST = 1e40
_MOST_COUNT = 1e7  # past it, the band would be narrower than its own cells can show
_MOST_GAIN = 1.0

_STEPS = 3 * np.sinh(np.linspace(-3.6, 3.6, 161))
_CUTS, MIDDLES = _STEPS[1::2], _STEPS[::2]
"""The cells of the band and one point in each, as logits of the fitted cdf."""


def _cell_masses(logits: Array) -> Array:
    below, above = (1 / (1 + np.exp(sign * logits)) for sign in (-1, 1))
    rises, falls = np.diff(below, prepend=0, append=1), np.diff(above, prepend=1, append=0)
    return np.asarray(np.where(MIDDLES <= 0, rises, -falls))


_MASSES: Array = _cell_masses(_CUTS)


class Alternatives(NamedTuple):
    """The fits behind a density, at the `MIDDLES`."""

    weights: Array
    """Shape (fits,)."""
    log_ratios: Array
    """Shape (fits, cells): each fit over the density."""
    features: Array
    """Shape (fits, features, cells): the directions in which a fit may be wrong."""
    precisions: Array | float = 0.0
    """Shape (fits, features): what is known of each direction without the sample."""
    pulled: Array | bool = False
    """Shape (features,): the directions along which the sample may still move a fit."""

    @classmethod
    def of_one(cls, features: Array) -> "Alternatives":
        """A single fit, whose features of shape (features, cells) may be nearly collinear."""
        features = np.nan_to_num(features).clip(-1e100, 1e100)
        centred = features - (features @ _MASSES)[:, None]
        triangle: Any = np.linalg.qr((centred * np.sqrt(_MASSES)).T, mode="r")
        whitened = np.linalg.solve(triangle.T, centred)
        return cls(np.ones(1), np.zeros((1, _MASSES.size)), whitened[None])


@dataclass(frozen=True)
class Band:
    """The lowest and highest credible `logits` of the cdf, where the fit's own are `fitted`."""

    density: Density
    fitted: Array
    logits: Array

    @classmethod
    def around(cls, density: Density, fits: Alternatives, tail: float) -> Self:
        """Leave the share `tail` of the rivals on each side."""
        counts, atom_counts = _observed_counts(density)
        masses = np.vstack([_MASSES, _rivals(fits, counts)])
        if density.atoms:
            masses = _with_atoms(density, masses, atom_counts, counts.sum())
        odds = masses.cumsum(axis=1)[:, :-1] / masses[:, ::-1].cumsum(axis=1)[:, -2::-1]
        ordered, rank = np.sort(odds[1:].T, axis=1), round(tail * (_RIVALS - 1))
        return cls(density, np.log(odds[0]), np.log(ordered[:, [rank, -1 - rank]]).T)

    def sf(self, x: Array) -> Array:
        """The lower and upper ends for `P(X > x)`."""
        own = self.density.sf(x)
        at = np.log(self.density.cdf(x) / own)
        upper, lower = (1 / (1 + np.exp(np.interp(at, self.fitted, edge))) for edge in self.logits)
        lowest, highest = self.density.support()
        certain = (x >= highest) | ((x <= lowest) & (own == 1))
        return np.where(certain, own, [np.minimum(lower, own), np.maximum(upper, own)])

    def quantile(self, q: Array) -> Array:
        """The lower and upper ends for the `q` quantile."""
        density, own, logit = self.density, self.density.ppf(q), np.log(q / (1 - q))
        at = np.array(
            [np.interp(logit, edge, self.fitted, -np.inf, np.inf) for edge in self.logits]
        )
        tails = 1 / (1 + np.exp(np.abs(at)))
        upper, lower = np.where(at < 0, density.ppf(tails), density.isf(tails))
        return np.array([np.minimum(lower, own), np.maximum(upper, own)])


def _with_atoms(density: Density, masses: Array, atom_counts: Array, count: float) -> Array:
    """Give each atom a cell. Its odds against the continuous part are normal in their logarithm."""
    noise = np.vstack([np.zeros(atom_counts.size + 1), _normals(atom_counts.size + 1)[::-1]])
    sizes = np.append(atom_counts, count)
    sizes = sizes * np.exp(noise / np.sqrt(sizes))
    part = density.continuous()
    at = [at for at, _ in density.atoms]
    logits = np.clip(np.log(part.cdf(at) / part.sf(at)), MIDDLES[0], MIDDLES[-1])
    # An atom cuts the cell that it falls in, whose mass is shared out by width.
    cuts = np.sort(np.concatenate([_CUTS, logits, MIDDLES[[0, -1]] * 1.01]))
    cells = _CUTS.searchsorted((cuts[:-1] + cuts[1:]) / 2)
    widths = np.diff(cuts)
    shared = masses[:, cells] * (widths / np.bincount(cells, widths)[cells]) * sizes[:, -1:]
    return np.asarray(np.insert(shared, cuts.searchsorted(logits), sizes[:, :-1], axis=1))


def _observed_counts(density: Density) -> tuple[Array, Array]:
    """The sample's weight in each cell, smoothed between its values; and on each atom."""
    assert density.sample is not None
    on_atom = np.isin(density.sample.values, [at for at, _ in density.atoms])
    values, weights = density.sample.values[~on_atom], density.sample.weights[~on_atom]
    ranks, from_top = weights.cumsum() - weights / 2, weights[::-1].cumsum()[::-1] - weights / 2
    fitted = density.tabulation.logit(density.axis.coordinate(values))
    observed = _CUTS + np.interp(_CUTS, fitted, np.log(ranks / from_top) - fitted)
    return weights.sum() * _cell_masses(observed), density.sample.weights[on_atom]


@cache
def _normals(columns: int) -> Array:
    """Fixed draws in mirrored pairs. NumPy promises never to change `RandomState`'s stream."""
    half = np.random.RandomState(columns).standard_normal((_RIVALS // 2, 1, columns))
    half /= np.sqrt(np.square(half).mean(axis=0))
    return np.concatenate([half, -half], axis=1).reshape(_RIVALS, columns)


def _settled(fits: Alternatives, counts: Array, count: float) -> tuple[Array, Array]:
    """Let the sample move each fit along its `pulled` directions.

    Returns the logarithms of the cells' probabilities, of shape (fits, cells), and changes to
    them of one standard error each, of shape (fits, features, cells).
    """
    logs = np.log(_MASSES) + fits.log_ratios
    features = np.clip(fits.features, -_LARGEST, _LARGEST)
    features = features - features @ _normalized(logs)[0][..., None]
    start = np.zeros(features.shape[:2])
    dual = NodeDual(features, logs, start, (start + fits.precisions + 1e-9) / count)
    pulled = features * np.reshape(fits.pulled, (-1, 1))
    pull = replace(dual, features=pulled, targets=pulled @ counts / counts.sum())
    point = minimize(pull, start, tolerance=0.1 / np.sqrt(count), max_steps=12).point
    logs = logs - (point.multipliers[:, None] @ features)[:, 0] - point.log_norm[:, None]
    means, information = dual.moments(point)
    diagonal = np.einsum("...ii->...i", information)
    diagonal += dual.variances + 1e-11 * (diagonal + means * means)
    root = np.linalg.cholesky(count * information)
    return logs, np.linalg.solve(root, features - means[..., None])


def _rivals(fits: Alternatives, counts: Array) -> Array:
    """Each rival's probability of each cell."""
    # Two observations went into the fit's own place and width, as in Student's t.
    count = min(max(counts.sum() - 2, counts.sum() / 2), _MOST_COUNT)
    logs, directions = _settled(fits, counts, count)
    ends = np.rint(_RIVALS * fits.weights.cumsum()[:-1]).astype(int)
    masses, gains = [], []
    for normals, log_masses, direction in zip(
        np.split(_normals(directions.shape[1]), ends), logs, directions, strict=True
    ):
        changes = normals @ direction
        changed, log_norms = _normalized(log_masses + changes)
        masses.append(changed)
        gains.append(count * (changes * changes @ np.exp(log_masses) / 2 - log_norms))
    # Resample by the true likelihood over its normal approximation. That removes the rivals
    # with much mass beyond the sample, which the approximation does not see.
    shares = np.exp(np.minimum(np.concatenate(gains), _MOST_GAIN)).cumsum()
    chosen = shares.searchsorted((np.arange(_RIVALS) + 0.5) / _RIVALS * shares[-1])
    return np.asarray(np.concatenate(masses)[chosen])


def _normalized(logs: Array) -> tuple[Array, Array]:
    """Each row of `exp(logs)` over its sum, and the logarithm of that sum."""
    peak = logs.max(axis=1, keepdims=True)
    masses = np.exp(np.maximum(logs - peak, -300))
    total = masses.sum(axis=1, keepdims=True)
    return masses / total, (peak + np.log(total))[:, 0]
