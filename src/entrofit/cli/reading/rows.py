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

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.values[rows], self.row_numbers[rows])

    @property
    def complete(self) -> Array:
        return np.asarray(~np.isnan(self.values).any(axis=1))

    def require_complete(self, names: Sequence[str], reason: str) -> None:
        if not self.complete.all():
            row, column = np.argwhere(np.isnan(self.values))[0]
            raise ValueError(
                f"Row {self.row_numbers[row]}, column {quoted(names[column])} has no value. "
                + reason
            )


def places_by_key(keys: Sequence[str]) -> dict[str, Array]:
    """The places of each key, in order of first appearance."""
    codes: dict[str, int] = {}
    coded = np.array([codes.setdefault(key, len(codes)) for key in keys], int)
    parts = np.split(np.argsort(coded, kind="stable"), np.bincount(coded).cumsum())
    return dict(zip(codes, parts, strict=False))
