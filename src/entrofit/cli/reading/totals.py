"""Telling a row of totals from a row of data."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from entrofit.core.arrays import Array

_SUMS = ("total", "totals", "totale", "totaal", "sum", "summe", "suma", "somme", "gesamt")
_MEANS = ("mean", "average", "avg", "mittelwert", "moyenne")
# "SD" and "N" are not among them: they are also a state and a direction.
_OTHERS = (
    "median",
    "min(?:imum)?",
    "max(?:imum)?",
    "count",
    "variance",
    r"st\w*\.? ?dev(?:iation)?",
)
_WITHIN = re.compile(rf"\b(?:sub)?(?:{'|'.join(_SUMS)})\b")
_ALONE = re.compile(rf"(?:grand |sub-?)?(?:{'|'.join(_SUMS + _MEANS + _OTHERS)})\W*(?:\(.*)?")
# Printed totals are rounded. Without a label the match must be close, or chance would make one.
_LABELLED_TOLERANCE, _BARE_TOLERANCE = 1e-2, 1e-4
_FEWEST_FRACTIONS, _FEWEST_WHOLE = 3, 5
_FOOTER_ROWS = 10


def totals_row(values: Array, labels: Iterable[Sequence[str]]) -> int | None:
    """The first row that sums up others, if there is one.

    `values` has shape (rows, columns), with NaN or infinity where a cell is no number. `labels`
    are the columns that may hold words. A label alone proves nothing in the midst of the data,
    where "Total" may be a company or a kind of measurement.
    """
    present = np.isfinite(values)
    count = len(values) - int(np.argmax(present[::-1].any(axis=1)))  # without any footnotes
    terms, found = np.where(present, values, 0)[:count], list[int]()
    with np.errstate(all="ignore"):
        above = terms.cumsum(axis=0) - terms
        towers = count > 2 and (np.abs(terms[-1]) > np.abs(terms[:-1]).max(axis=0)).any()
        for cells in labels:
            found += _labelled_sums(cells[:count], terms, above)
            found += _labelled_means(cells[:count], values)
            last = cells[count - 1]
            named = _ALONE.fullmatch(last.strip().casefold()) or (towers and _names_sum(last))
            found += [count - 1] if named and cells.count(last) == 1 else []
        if towers and _matches(terms[-1], above[-1], _BARE_TOLERANCE):
            fewest = _FEWEST_FRACTIONS if (terms % 1).any() else _FEWEST_WHOLE
            found += [count - 1] if np.count_nonzero(terms[:-1].any(axis=1)) >= fewest else []
    return min(found, default=None)


def _names_sum(cell: str) -> bool:
    return bool(_WITHIN.search(cell.casefold()))


def _labelled_sums(cells: Sequence[str], terms: Array, above: Array) -> Iterator[int]:
    """Rows that are labelled as sums, and are those of their block or of all other rows."""
    text, start = "\n".join(cells).casefold(), 0
    if any(word in text for word in _SUMS):
        for row in (row for row, cell in enumerate(cells) if _names_sum(cell)):
            block, rest = above[row] - above[start], above[-1] + terms[-1] - terms[row]
            sums = [block, rest] if row - start > 1 else [rest]
            if any(_matches(terms[row], total, _LABELLED_TOLERANCE) for total in sums):
                yield row
            start = row + 1


def _labelled_means(cells: Sequence[str], values: Array) -> Iterator[int]:
    """A mean heads a block of statistics at the foot, whatever the others are called."""
    for row in range(max(len(cells) - _FOOTER_ROWS, _FEWEST_FRACTIONS), len(cells)):
        if cells[row].strip(" :.").casefold() in _MEANS and cells.count(cells[row]) == 1:
            known = np.ma.masked_invalid(values[: row + 1])
            if _matches(known[-1].filled(0), known[:-1].mean(0).filled(0), _LABELLED_TOLERANCE):
                yield row


def _matches(row: Array, total: Array, tolerance: float) -> bool:
    """Whether each number in `row` is the total. A column of years may be left empty."""
    filled = row != 0
    return bool(filled.any() and (np.abs(row - total) <= tolerance * np.abs(row))[filled].all())
