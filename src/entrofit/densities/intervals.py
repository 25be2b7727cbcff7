"""How far the truth may lie from a density fitted to a sample.

Rival densities are drawn from the fits' weights and from the normal law of their multipliers.
A band holds the middle rivals' probabilities at each value. Read across, it bounds a
quantile; read upward, it bounds a probability; so the two kinds of interval always agree.
"""

from dataclasses import dataclass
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
    """The lowest and highest credible logit of the cdf at each cut, of shape (2, cuts)."""

    density: Density
    logits: Array

    @classmethod
    def around(cls, density: Density, fits: Alternatives, tail: float) -> Self:
        """Leave the share `tail` of the rivals on each side."""
        counts, atom_counts = _observed_counts(density)
        masses = _rivals(fits, counts)
        # The atoms' odds against the continuous part are normal in their logarithm.
        spread = np.sqrt(1 / np.maximum(atom_counts, 1) + 1 / counts.sum())
        odds = atom_counts / counts.sum() * np.exp(spread * _normals(2))
        below = odds[:, :1] + masses.cumsum(axis=1)[:, :-1]
        above = odds[:, 1:] + masses[:, ::-1].cumsum(axis=1)[:, -2::-1]
        ordered = np.sort((below / above).T, axis=1)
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
        density, own, logit = self.density, self.density.ppf(q), np.log(q / (1 - q))
        at = np.concatenate(
            [np.interp(logit, edge, _CUTS, -np.inf, np.inf) for edge in self.logits]
        )
        x = density.axis.value(density.tabulation.logit.solve(at))
        x[at == -np.inf], x[at == np.inf] = density.support()
        upper, lower = x.reshape(2, -1)
        return np.array([np.minimum(lower, own), np.maximum(upper, own)])


def _observed_counts(density: Density) -> tuple[Array, Array]:
    """The sample's weight in each cell, smoothed between its values; and on the two ends."""
    assert density.sample is not None
    values, weights = density.sample.values, density.sample.weights
    on_ends = values == np.array(density.support())[:, None]
    inside = ~on_ends.any(axis=0)
    ranks = weights[inside].cumsum() - weights[inside] / 2
    from_top = weights[inside][::-1].cumsum()[::-1] - weights[inside] / 2
    fitted = density.tabulation.logit(density.axis.coordinate(values[inside]))
    observed = _CUTS + np.interp(_CUTS, fitted, np.log(ranks / from_top) - fitted)
    return weights[inside].sum() * _cell_masses(observed), on_ends @ weights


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
    targets = features @ counts / counts.sum() * fits.pulled
    start = np.zeros(targets.shape)
    dual = NodeDual(features, logs, targets, (start + fits.precisions + 1e-9) / count)
    point = minimize(dual, start, tolerance=0.1 / np.sqrt(count), max_steps=12).point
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
