"""Fits to moments and to Laplace transforms, beside the paper's recipe, SciPy and mpmath."""

import math

import mpmath
import numpy as np
from harness import compare
from scipy import optimize, special, stats

import entrofit as ef

SINE_ENTROPY = 1 - math.log(math.pi)
_STEPS = np.linspace(-3.2, 3.2, 801)
_X = special.expit(np.pi * np.sinh(_STEPS))
_WEIGHTS = np.cosh(_STEPS) * _X * (1 - _X) * np.sin(np.pi * _X)
_WEIGHTS /= _WEIGHTS.sum()
_NODES, _NODE_WEIGHTS = special.roots_sh_legendre(200)


def sine_moment(order):
    """The moment curve of the paper's example, (π/2) sin(πx) on (0, 1)."""
    return float(_WEIGHTS @ _X**order) if order > -1 else math.inf


def entropy_by_bfgs(exponents):
    """The dual on Gauss nodes, minimized as most published code does it."""
    features = _NODES ** np.c_[exponents] - np.c_[[sine_moment(order) for order in exponents]]

    def dual(multipliers):
        heights = np.log(_NODE_WEIGHTS) - multipliers @ features
        return special.logsumexp(heights), -features @ special.softmax(heights)

    return optimize.minimize(dual, np.zeros(len(exponents)), jac=True, method="BFGS").fun


def five_exponents():
    def ours():
        return ef.from_moments(sine_moment, support=(0, 1), n_moments=5).entropy()

    def recipe():
        draws = np.random.default_rng(0).uniform(0, 20, (200, 5))
        return min(map(entropy_by_bfgs, draws))

    quality = f"residual entropy {ours() - SINE_ENTROPY:.1e} against {recipe() - SINE_ENTROPY:.1e}"
    yield compare("Five fractional exponents", ours, "200 random sets, by BFGS", recipe, quality)


def whole_moments():
    for count in (4, 40):
        table = {order: sine_moment(order) for order in range(1, count + 1)}

        def ours(table=table):
            return ef.from_moments(table, support=(0, 1)).entropy()

        def bfgs(table=table):
            return entropy_by_bfgs(list(table))

        quality = (
            f"residual entropy {ours() - SINE_ENTROPY:.1e} against {bfgs() - SINE_ENTROPY:.1e}"
        )
        yield compare(f"Table of {count} moments", ours, "BFGS, unverified", bfgs, quality)


def compound_loss(rate, shape, points):
    """A Poisson number of gamma claims, whose cdf is also a series."""
    x = np.linspace(0.01, 3, points) * rate * shape
    counts = np.arange(1, 10 * rate + 40)
    truth = math.exp(-rate) + special.gammainc(shape * counts, x[:, None]) @ stats.poisson.pmf(
        counts, rate
    )

    def ours():
        return ef.from_laplace(lambda s: math.exp(rate * ((1 + s) ** -shape - 1))).cdf(x)

    def of_cdf(s):
        return mpmath.exp(rate * ((1 + s) ** -shape - 1)) / s

    def de_hoog():
        return np.array([float(mpmath.invertlaplace(of_cdf, at, method="dehoog")) for at in x])

    errors = [np.abs(call() - truth).max() for call in (ours, de_hoog)]
    quality = f"worst error {errors[0]:.0e} from real s, against {errors[1]:.0e} from complex s"
    path = f"Laplace inversion, {points}-point cdf, {rate} gamma({shape}) claims"
    return compare(path, ours, "mpmath.invertlaplace (de Hoog)", de_hoog, quality)


def laplace_inversion():
    yield compound_loss(20, 2, 200)
    yield compound_loss(5, 20, 200)  # a density with many bumps is the slowest kind


BENCHMARKS = [five_exponents, whole_moments, laplace_inversion]
