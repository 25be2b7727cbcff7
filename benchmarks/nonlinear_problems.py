"""Hard curve-fitting problems, simulated from the models of NIST's Statistical Reference Datasets.

The parameters are near NIST's certified values. The inputs and the noise are made here.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, pi, sin


class Problem(NamedTuple):
    model: Callable
    truth: list[float]
    x: np.ndarray
    noise: float

    def sample(self, rng):
        return self.model(self.x, *self.truth) + self.noise * rng.normal(size=self.x.size)

    def box(self, rng, below=(0.2, 0.6), above=(1.5, 4)):
        """Bounds that hold the truth off centre."""
        ends = [self.truth * rng.uniform(*factors, len(self.truth)) for factors in (below, above)]
        return np.minimum(*ends), np.maximum(*ends)


def growth(x, height, rate):
    return height * (1 - exp(-rate * x))


def logistic(x, height, shift, rate):
    return height / (1 + exp(shift - rate * x))


def richards(x, height, shift, rate, shape):
    return height / (1 + exp(shift - rate * x)) ** (1 / shape)


def thurber(x, a, b, c, d, e, f, g):
    return (a + x * (b + x * (c + x * d))) / (1 + x * (e + x * (f + x * g)))


def two_peaks(x, a, b, c, d, e, f, g, h):
    return a * exp(-b * x) + c * exp(-(((x - d) / e) ** 2)) + f * exp(-(((x - g) / h) ** 2))


def three_decays(x, a, b, c, d, e, f):
    return a * exp(-b * x) + c * exp(-d * x) + e * exp(-f * x)


def cycles(x, level, first, a, b, second, c, d):
    u, v = 2 * pi * x / first, 2 * pi * x / second
    return level + a * cos(u) + b * sin(u) + c * cos(v) + d * sin(v)


span = np.linspace
PROBLEMS = {
    "Misra1a": Problem(growth, [239, 5.5e-4], span(78, 760, 14), 0.1),
    "BoxBOD": Problem(growth, [214, 0.55], span(1, 10, 6), 17),
    "DanWood": Problem(lambda x, a, b: a * x**b, [0.77, 3.86], span(1.3, 1.7, 6), 0.033),
    "Chwirut2": Problem(
        lambda x, a, b, c: exp(-a * x) / (b + c * x), [0.17, 0.0052, 0.012], span(0.5, 6, 54), 3.2
    ),
    "Rat42": Problem(logistic, [72, 2.6, 0.067], span(9, 79, 9), 1.2),
    "Rat43": Problem(richards, [700, 5.3, 0.76, 1.28], span(1, 15, 15), 28),
    "Eckerle4": Problem(
        lambda x, a, b, c: a / b * exp(-(((x - c) / b) ** 2) / 2),
        [1.55, 4.1, 451.5],
        span(400, 500, 35),
        0.007,
    ),
    "MGH09": Problem(
        lambda x, a, b, c, d: a * x * (x + b) / (x * (x + c) + d),
        [0.19, 0.19, 0.12, 0.14],
        np.geomspace(0.06, 4, 11),
        0.007,
    ),
    "MGH10": Problem(
        lambda x, a, b, c: a * exp(b / (x + c)), [0.0056, 6181, 345], span(50, 125, 16), 2.6
    ),
    "Bennett5": Problem(
        lambda x, a, b, c: a * (b + x) ** (-1 / c), [-2524, 46.7, 0.93], span(7.4, 12.3, 154), 0.002
    ),
    "Thurber": Problem(thurber, [1288, 1491, 583, 75, 0.97, 0.4, 0.05], span(-3, 2.2, 37), 14),
    "Lanczos3": Problem(three_decays, [0.087, 0.95, 0.84, 3, 1.58, 5], span(0, 1.15, 24), 3e-5),
    "Gauss1": Problem(two_peaks, [99, 0.0105, 100, 67, 23, 72, 179, 18], span(1, 250, 250), 2.3),
    "ENSO": Problem(cycles, [10.5, 44, -1.6, 0.53, 27, 0.21, 1.5], span(1, 168, 168), 2.2),
}
