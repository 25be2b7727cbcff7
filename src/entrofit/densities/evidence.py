"""What a density keeps of its sample: enough for intervals, summaries and pictures."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from entrofit.core.arrays import Array
from entrofit.core.density import Density
from entrofit.core.summary import Cell, Table
from entrofit.densities.averaging.shape import CONSTANT, log_mixture
from entrofit.densities.intervals import Band, Stage
from entrofit.densities.observations import Observations

_MOST_KEPT = 400


@dataclass(frozen=True)
class Evidence(ABC):
    size: float
    values: Array
    weights: Array

    @classmethod
    def of(cls, observed: Observations) -> Self:
        """Keep a small sample whole. Pool a large one, most in the middle, its extremes not at all."""
        values, weights = observed.values, observed.weights
        if values.size > _MOST_KEPT:
            ranks = values.size / (1 + np.geomspace(2 * values.size, 0.5 / values.size, _MOST_KEPT))
            starts = np.unique(ranks.astype(np.intp))
            pooled = np.add.reduceat(weights, starts)
            values, weights = np.add.reduceat(values * weights, starts) / pooled, pooled
        for at, mass in observed.atoms:
            place = np.searchsorted(values, at)
            values = np.insert(values, place, at)
            weights = np.insert(weights, place, mass * observed.size)
        return cls(observed.size, values, weights)

    @abstractmethod
    def _stages(self, density: Density, t: Array) -> Sequence[Stage]: ...

    def _band(self, density: Density, tail: float) -> Band:
        return Band.around(density, partial(self._stages, density), self.size, tail)

    def quantile_interval(self, density: Density, q: Array, tail: float) -> Array:
        return self._band(density, tail).quantile(q)

    def sf_interval(self, density: Density, x: Array, tail: float) -> Array:
        return self._band(density, tail).sf(x)

    def facts(self, density: Density) -> Sequence[tuple[str, Cell]]:
        return [("Observations", int(self.size) if self.size % 1 == 0 else self.size)]

    def tables(self, density: Density) -> Sequence[Table]:
        return []


@dataclass(frozen=True)
class SingleFitSample(Evidence):
    """The sample behind one fit to given or searched exponents."""

    def _stages(self, density: Density, t: Array) -> Sequence[Stage]:
        shape: Any = density.shape
        return [Stage(np.ones(1), np.zeros((1, t.size)), shape.features(density.axis, t)[None])]


@dataclass(frozen=True)
class AveragedSample(Evidence):
    """The sample behind an automatic fit."""

    def _stages(self, density: Density, t: Array) -> Sequence[Stage]:
        average: Any = density.shape
        terms = average.terms(density.axis, t)
        features = terms[average.fitted] * (average.fitted != CONSTANT)[..., None]
        stages = [_stage(average.weights, average.coefficients @ terms, features, 0.0)]
        if (ripples := average.ripples) is not None:
            cosines = ripples.cosines(t)
            logs = ripples.coefficients @ cosines
            stages.append(_stage(ripples.weights, logs, cosines[None], ripples.precisions))
        return stages

    def facts(self, density: Density) -> Sequence[tuple[str, Cell]]:
        average: Any = density.shape
        method = f"average of {average.weights.size} maximum-entropy fits"
        if average.ripples is not None:
            method += ", with smooth corrections"
        return [*super().facts(density), ("Method", method)]

    def tables(self, density: Density) -> Sequence[Table]:
        average: Any = density.shape
        weights: Any = Counter()
        for name, weight in zip(average.names, average.weights.tolist(), strict=True):
            weights[name] += weight
        rows = [(name, round(weight, 3)) for name, weight in weights.most_common()]
        return [Table("Families in the average", ["family", "weight"], rows)]


def _stage(weights: Array, logs: Array, features: Array, precisions: Array | float) -> Stage:
    return Stage(weights, logs - log_mixture(weights, logs), features, precisions)
