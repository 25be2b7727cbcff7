"""The one solver: damped Newton steps on a smooth convex function.

It knows nothing of entropy. A `Dual` supplies values and Newton steps, with whatever linear
algebra suits its shape. Leading axes of the position are a batch of independent problems, each
with its own step length and its own status.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from entrofit.core.arrays import Array

_SUFFICIENT_DECREASE = 1e-4
_MAX_BACKTRACKS = 40


class Point(Protocol):
    """The objective at one position, with whatever else its `Dual` needs to take a step."""

    @property
    def value(self) -> Array | float:
        """The objective: infinite or NaN outside its domain."""

    @property
    def rounding(self) -> Array | float:
        """How far rounding may have moved `value`."""


P = TypeVar("P", bound=Point)


class Step(NamedTuple):
    """A Newton step from one point."""

    direction: Array
    decrement: Array | float
    """Minus the objective's slope along `direction`: `gᵀH⁻¹g` for a full step."""
    error: Array | float
    """The distance from the solution in scaled units, never a raw residual."""


class Dual(Protocol[P]):
    """A smooth convex function to minimize."""

    def evaluate(self, position: Array) -> P: ...

    def step(self, point: P) -> Step: ...


class Status(IntEnum):
    """Why the solver stopped."""

    CONVERGED = 0
    UNBOUNDED = 1
    STALLED = 2
    OUT_OF_STEPS = 3


@dataclass(frozen=True)
class Solution(Generic[P]):
    """Where the solver stopped. `status` and `error` have the shape of the batch."""

    position: Array
    point: P
    status: Array
    error: Array | float
    steps: int

    @property
    def converged(self) -> bool:
        return not self.status.any()


def minimize(
    dual: Dual[P],
    start: Array,
    *,
    tolerance: float = 1e-9,
    floor: float = -np.inf,
    max_steps: int = 100,
) -> Solution[P]:
    """Minimize `dual` from `start` until the step's scaled error is within `tolerance`.

    A value below `floor`, which no solvable problem reaches, ends the search as unbounded.
    The caller must read the status: this function raises nothing.
    """
    with np.errstate(all="ignore"):
        position, point = start, dual.evaluate(start)
        stalled = np.zeros(start.shape[:-1], bool)
        for steps in range(max_steps + 1):
            step = dual.step(point)
            stalled = stalled | ~np.isfinite(step.decrement)
            active = ~(stalled | (step.error <= tolerance) | (point.value < floor))
            if steps == max_steps or not active.any():
                break
            position, point, failed = _search_line(dual, position, point, step, active)
            stalled = stalled | failed
    status = np.where(stalled, Status.STALLED, Status.OUT_OF_STEPS)
    status[point.value < floor] = Status.UNBOUNDED
    status[step.error <= tolerance] = Status.CONVERGED
    return Solution(position, point, status, step.error, steps)


def _search_line(
    dual: Dual[P], position: Array, point: P, step: Step, active: Array
) -> tuple[Array, P, Array]:
    """Shorten each active step until the objective falls. Also return which never did."""
    direction = np.where(active[..., None], step.direction, 0.0)
    length = np.ones(active.shape)
    for _ in range(_MAX_BACKTRACKS):
        moved = position + length[..., None] * direction
        trial = dual.evaluate(moved)
        # Near the solution the decrease drowns in rounding, and the full step is right.
        allowed = point.value + point.rounding - _SUFFICIENT_DECREASE * length * step.decrement
        rejected = active & np.logical_not(trial.value <= allowed)
        if not rejected.any():
            return moved, trial, rejected
        # The minimum of the parabola through both values and the slope, kept within reason.
        expected = length * step.decrement
        shrink = np.fmin(np.fmax(expected / (2 * (trial.value - point.value + expected)), 0.2), 0.5)
        length = np.where(rejected, length * shrink, length)
    moved = np.where(rejected[..., None], position, moved)
    return moved, dual.evaluate(moved), rejected
