"""The power model: linear in the inputs, and polynomial in each coefficient."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import comb

from entrofit.core.arrays import Array, whole_number
from entrofit.core.errors import InfeasibleError
from entrofit.core.laws import Law, Normal
from entrofit.regression.automatic import Regression
from entrofit.regression.balance import Balance, Problem, solve
from entrofit.regression.base import RandomizedModel
from entrofit.regression.curvature import Covariance
from entrofit.regression.curve_fits import Chosen
from entrofit.regression.fit import Fit
from entrofit.regression.marginals import Marginals
from entrofit.regression.mixtures import check_mixtures
from entrofit.regression.power_laws import PowerBlock, PowerMarginals, Powers
from entrofit.regression.priors import Knowledge

# Past this degree, floats cannot tell a coefficient's powers apart.
_MOST_DEGREE, _MOST_COLUMNS = 20, 2_000
_MISJUDGED = 1.5  # residuals this many times larger than expected call for a wider noise law


class PowerRegressor(RandomizedModel):
    """The model `y = X1 a + X2 a**2 + ... + noise`, with a density for each coefficient.

    The mean output uses `E[a**h]`, which is not `coef_**h`. To fit fixed parameters that enter as
    powers, use `NonlinearRegressor`.

    Parameters
    ----------
    degree : int
        The number of blocks `X1, X2, ...` that stand side by side in `X`, at most 20.
    coef_bounds : float or (lower, upper)
        Finite, unless `coef_prior` is a SciPy distribution. One entry for each column of a block.
    noise_bounds : "auto", float or (lower, upper)
    coef_prior, noise_prior : "auto", "uniform", Discrete or SciPy distribution

    Attributes
    ----------
    coef_ : ndarray of shape (coefficients,)
    coef_moments_ : ndarray of shape (degree, coefficients)
        `E[a**h]`. The prediction is `X @ coef_moments_.ravel()`.

    The others are those of `EntropyRegressor`.

    Examples
    --------
    One coefficient, observed once through `a` and once through `a**2`:

    >>> import entrofit as ef
    >>> model = ef.PowerRegressor(2, (0, 2), noise_bounds=0.001).fit([[1, 0], [0, 1]], [1.0, 1.04])
    >>> density = model.coef_densities_[0]
    >>> round(density.mean(), 2), round(density.std(), 2)
    (1.0, 0.2)
    """

    _title = "Power randomized model"

    def __init__(
        self,
        degree: int,
        coef_bounds: Any,
        noise_bounds: Any = "auto",
        *,
        coef_prior: Any = "auto",
        noise_prior: Any = "auto",
    ):
        self.degree = degree
        self.coef_bounds = coef_bounds
        self.noise_bounds = noise_bounds
        self.coef_prior = coef_prior
        self.noise_prior = noise_prior

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit `X` of shape (rows, degree * coefficients) to `y`."""
        X, y = self._training_data(X, y)
        block = self._block(X.shape[1])
        noise = Knowledge.parse(self.noise_bounds, self.noise_prior, y.size, "noise")
        design, offset = _expanded(X, block.powers)
        mean, covariance, _ = block.at(np.zeros(X.shape[1]))
        # For the noise law and the intervals, each power is a coefficient of a linear model.
        linear = Normal(mean, covariance.diagonal().copy())
        regression = Regression(
            design, y - offset, np.ones(y.size), Chosen.of(linear, mean.size), noise
        )
        law, tail, balance = _solve(regression, block)
        powers, size = block.powers, block.powers.lower.size
        coef = np.clip(
            powers.origin + powers.scale * balance.coef[:size], powers.lower, powers.upper
        )
        self.coef_fit_ = PowerMarginals(powers, balance.coef_tilt.reshape(-1, size), coef)
        moments = Marginals(linear, np.zeros(mean.size), balance.coef)
        noises = Marginals(law, balance.noise_tilt, balance.noise)
        self.fit_ = Fit(moments, noises, y, regression.weights, design, tail=tail).compacted()
        return self

    def _block(self, columns: int) -> PowerBlock:
        degree = whole_number(self.degree, "degree", 1, _MOST_DEGREE)
        if columns % degree or columns > _MOST_COLUMNS:
            raise ValueError(
                f"X must hold {degree} blocks of equal width side by side, one for each power, "
                f"and at most {_MOST_COLUMNS:,} columns in all, but it has {columns:,}."
            )
        coef = Knowledge.parse(self.coef_bounds, self.coef_prior, columns // degree, "coef")
        if coef.any_open:
            raise ValueError(
                "A power model needs finite coef_bounds, or a SciPy distribution as coef_prior: "
                "the powers of an unbounded coefficient have no density of highest entropy."
            )
        powers = Powers.of(coef, coef.anchor)
        if np.log10(np.abs([powers.lower, powers.upper]).max() + 1) * degree > 140:
            raise ValueError(f"coef_bounds to the power {degree} is too large. Change the units.")
        return PowerBlock(powers, degree)

    @property
    def _coef(self) -> PowerMarginals:
        self._fitted  # noqa: B018
        return self.coef_fit_

    @property
    def coef_moments_(self) -> Array:
        """`E[a**h]` for `h` from 1 to `degree`, of shape (degree, coefficients)."""
        return self._mean(np.eye(self._fitted.coef.mean.size)).reshape(-1, self.coef_.size)

    @property
    def coef_names_(self) -> list[str]:
        """The names of the first block's columns, if the training data had names."""
        size = self.coef_.size
        return list(getattr(self, "feature_names_in_", [f"x{i}" for i in range(size)])[:size])

    @property
    def entropy_(self) -> float:
        """Minus the relative entropy of all the fitted laws from their priors."""
        return -float(self._coef.divergence.sum() + self.fit_.noise.divergence.sum())

    def _gradient(self, inputs: Array) -> Array:
        return _expanded(inputs, self._coef.powers)[0]

    def _mean(self, inputs: Array) -> Array:
        design, offset = _expanded(inputs, self._coef.powers)
        return np.asarray(design @ self.fit_.coef.mean + offset)

    def _coef_variance(self, covariance: Covariance) -> Array:
        return np.asarray(super()._coef_variance(covariance) * self._coef.powers.scale**2)

    def _members(
        self, inputs: Array, size: int, generator: np.random.Generator, noise: bool
    ) -> Array:
        draws, degree = self._coef.draw(size, generator), len(self._coef.tilt)
        outputs: Array = np.hstack([draws**h for h in range(1, degree + 1)]) @ inputs.T
        return outputs + self._noises(outputs.shape, generator) if noise else outputs


def _expanded(X: Array, powers: Powers) -> tuple[Array, Array]:
    """The design for the powers of `u = (a - origin) / scale`, and the outputs at `u = 0`."""
    blocks = X.reshape(len(X), -1, powers.origin.size)
    high, low = (
        np.arange(1, blocks.shape[1] + 1)[:, None, None],
        np.arange(blocks.shape[1] + 1)[:, None],
    )
    binomial = comb(high, low) * powers.origin ** np.maximum(high - low, 0) * powers.scale**low
    terms = (blocks.transpose(2, 0, 1) @ binomial.transpose(2, 0, 1)).transpose(1, 2, 0)
    return terms[:, 1:].reshape(X.shape), terms[:, 0].sum(axis=1)


@dataclass(frozen=True, eq=False)
class _PowerProblem(Problem):
    coef: PowerBlock

    def check_feasible(self) -> None:
        """Means of powers lie in the convex hull of a curve, which is far smaller than a box."""
        nodes, degree = self.coef.last_nodes, self.coef.degree
        values = nodes ** np.arange(1, degree + 1)[:, None, None]
        blocks = self.design.reshape(self.target.size, degree, -1)
        outputs = np.einsum("rhj,hnj->rnj", blocks, values).reshape(self.target.size, -1)
        laws = np.arange(nodes.size) % nodes.shape[1]
        check_mixtures(outputs, outputs, laws, self.target, self.noise)


def _solve(regression: Regression, block: PowerBlock) -> tuple[Law, float, Balance]:
    """Return the noise law, its Student's degrees of freedom, and the balance under it."""
    noise, data = regression.noise, (regression.design, regression.target, regression.weights)
    if not noise.any_open:
        return noise.law(), np.inf, solve(_PowerProblem(*data, block, noise.law()))
    pilot = regression.fit()
    rough = replace(noise, prior="auto").law(
        pilot.rows.spread or pilot.noise.prior_variance.max() ** 0.5
    )
    residual = solve(_PowerProblem(*data, block, rough)).noise
    # The pilot's powers are free of each other, so it may fit better than any density can.
    if np.linalg.norm(residual) < _MISJUDGED * np.linalg.norm(pilot.residual):
        try:
            return pilot.noise.law, pilot.tail, solve(_PowerProblem(*data, block, pilot.noise.law))
        except InfeasibleError:
            pass
    width = max(float(np.linalg.norm(residual)) / pilot.rows.freedom**0.5, pilot.rows.spread)
    if noise.needs_bounds:
        noise = noise.closed(2 * max(width, np.abs(residual).max()))
    return noise.law(width), np.inf, solve(_PowerProblem(*data, block, noise.law(width)))
