"""Slow, obvious solutions of the nonlinear balances, by SciPy's general optimizers."""

import numpy as np
from scipy import optimize, special


def growth(x, height, rate):
    return height * (1 - np.exp(-rate * x))


def uniform_mean(tilt):
    """Of the density proportional to `exp(tilt u)` on (0, 1), with its divergence."""
    u, weights = grid(0, 1)
    mass = special.softmax(np.outer(tilt, u) + np.log(weights), axis=1)
    return mass @ u, (mass * np.log(mass / weights)).sum(axis=1)


def fermi_dirac_mean(tilt):
    p = special.expit(tilt)
    return p, np.log(2) - special.entr(p) - special.entr(1 - p)


def boltzmann_mean(tilt):
    p = special.expit(tilt)
    return p, -special.entr(p)


def best_means(misfit, lower, upper, law=uniform_mean):
    """The means of least total divergence at which `misfit` is 0, and their entropy."""

    def means(tilt):
        return np.add(lower, np.subtract(upper, lower) * law(tilt)[0])

    constraint = optimize.NonlinearConstraint(lambda tilt: misfit(means(tilt)), 0, 0)
    found = optimize.minimize(
        lambda tilt: law(tilt)[1].sum(),
        np.zeros(len(lower)),
        method="SLSQP",
        constraints=constraint,
        tol=1e-14,
        options={"maxiter": 500},
    )
    assert np.abs(misfit(means(found.x))).max() < 1e-7
    return means(found.x), -found.fun


def grid(lower, upper, size=60):
    nodes, weights = special.roots_sh_legendre(size)
    return lower + (upper - lower) * nodes, weights
