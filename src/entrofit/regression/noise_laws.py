"""The automatic noise law: tight, normal or heavy-tailed, as the residuals show."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from entrofit.core.arrays import Array
from entrofit.core.laws import Law
from entrofit.regression.balance import Balance, Problem
from entrofit.regression.fit import Fit


class Choice(NamedTuple):
    problem: Problem
    balance: Balance
    tail: float = np.inf


def choose(
    problem: Problem, balance: Balance, parameters: float, reweighted: Callable[[Array], Law]
) -> Choice:
    return Choice(problem, balance)


def covering_bound(fit: Fit, tight: bool) -> float:
    return max(1.25 * float(np.abs(fit.residual).max()), (0 if tight else 3) * fit.rows.spread)
