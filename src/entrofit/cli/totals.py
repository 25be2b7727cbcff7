"""Telling a row of totals from a row of data."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from entrofit.core.arrays import Array

_SUMS = ("total", "totals", "totale", "totaal", "sum", "summe", "suma", "somme", "gesamt")
_OTHERS = ("mean", "average", "avg", "median", "mittelwert", "moyenne", "min", "max", "stdev")
_WITHIN = re.compile(rf"\b(?:sub)?(?:{'|'.join(_SUMS)})\b")
_ALONE = re.compile(rf"(?:grand |sub-?)?(?:{'|'.join(_SUMS + _OTHERS)})\W*(?:\(.*)?")
# Printed totals are rounded. Without a label the match must be close, or chance would make one.
_LABELLED_TOLERANCE, _BARE_TOLERANCE, _FEWEST_TERMS = 1e-2, 1e-4, 5


def totals_row(values: Array, labels: Iterable[Sequence[str]]) -> int | None:
    """The first row that sums up others, if there is one.

    `values` has shape (rows, columns), with NaN or infinity where a cell is no number. `labels`
    are the columns that may hold words. A label alone proves nothing in the midst of the data,
    where "Total" may be a company or a kind of measurement.
    """
    terms = np.where(np.isfinite(values), values, 0)
    found = []
    with np.errstate(all="ignore"):
        above = terms.cumsum(axis=0) - terms
        for cells in labels:
            found += _labelled(cells, terms, above)
        bare = (
            np.count_nonzero(terms[:-1].any(axis=1)) >= _FEWEST_TERMS
            and (np.abs(terms[-1]) > np.abs(terms[:-1]).max(axis=0)).any()
            and _matches(terms[-1], above[-1], _BARE_TOLERANCE)
        )
    return min([*found, len(terms) - 1] if bare else found, default=None)


def _labelled(cells: Sequence[str], terms: Array, above: Array) -> list[int]:
    last = cells[-1].strip().casefold()
    text = "\n".join(cells).casefold()
    closing = [len(cells) - 1] if _ALONE.fullmatch(last) and cells.count(cells[-1]) == 1 else []
    if not any(word in text for word in _SUMS):
        return closing
    start = 0
    for row, cell in enumerate(cells):
        if _WITHIN.search(cell.casefold()):
            block, rest = above[row] - above[start], above[-1] + terms[-1] - terms[row]
            sums = [block, rest] if row - start > 1 else [rest]
            if any(_matches(terms[row], total, _LABELLED_TOLERANCE) for total in sums):
                return [row]
            start = row + 1
    return closing


def _matches(row: Array, total: Array, tolerance: float) -> bool:
    """Whether each number in `row` is the total. A column of years may be left empty."""
    filled = row != 0
    return bool(filled.any() and (np.abs(row - total) <= tolerance * np.abs(row))[filled].all())
