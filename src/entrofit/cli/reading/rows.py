"""Rows of numbers that remember where in the file they stand, and their groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from entrofit.cli.text import quoted
from entrofit.core.arrays import Array

TIME_SERIES = "Leaving it out would shift the lags of a time series. Fill it in, or cut the series."


@dataclass(frozen=True)
class Rows:
    """`values` has shape (rows, columns), with NaN where a value is missing."""

    values: Array
    row_numbers: Array
    next_gaps: Array
    """For each row, the number of the next empty row that may be a lost sample, or infinity."""

    @classmethod
    def of(cls, values: Array, row_numbers: Array) -> Self:
        """In a file that is double-spaced throughout, only a wider space is a gap."""
        steps = np.diff(row_numbers)
        usual = steps.min() if steps.size else 1
        gaps = np.append(row_numbers[:-1][steps > usual] + usual, np.inf)
        return cls(values, row_numbers, gaps[np.searchsorted(gaps, row_numbers)])

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.values[rows], self.row_numbers[rows], self.next_gaps[rows])

    @property
    def complete(self) -> Array:
        return np.asarray(~np.isnan(self.values).any(axis=1))

    def require_complete(self, names: Sequence[str], reason: str) -> None:
        if not self.complete.all():
            row, column = np.argwhere(np.isnan(self.values))[0]
            raise self.no_value(row, names[column], reason)

    def no_value(self, row: int, name: str, reason: str) -> ValueError:
        return ValueError(f"{self._cell(row, name)} has no value. {reason}")

    def refuse(self, bad: Array, column: int, name: str, fault: str) -> None:
        """Blame the first value of this column that is `bad`, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            raise ValueError(f"{self._cell(row, name)}: {self.values[row, column]:.12g} {fault}.")

    def _cell(self, row: int, name: str) -> str:
        return f"Row {self.row_numbers[row]}, column {quoted(name)}"

    def require_no_gap(self) -> None:
        """An empty row before or after these, as between two series, does no harm."""
        if self.next_gaps[0] < self.row_numbers[-1]:
            raise ValueError(
                f"Row {self.next_gaps[0]:.0f} is empty, and a lost sample would shift the lags of "
                "a time series. Fill it in or cut the series; if none is lost, remove the row."
            )


def places_by_key(keys: Sequence[str]) -> dict[str, Array]:
    """The places of each key, in order of first appearance."""
    codes: dict[str, int] = {}
    coded = np.array([codes.setdefault(key, len(codes)) for key in keys], int)
    parts = np.split(np.argsort(coded, kind="stable"), np.bincount(coded).cumsum())
    return dict(zip(codes, parts, strict=False))
