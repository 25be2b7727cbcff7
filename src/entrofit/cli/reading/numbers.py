"""From cells to numbers, under a decimal mark that the cells themselves settle."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from entrofit.core.arrays import Array

MARK_NAMES = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
# A dash is not among them: accountants write it for zero.
_MISSING = frozenset(["", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none"])
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([,'’ \xa0\u2009\u202f])\d{3}(?:\1\d{3})*(?:\.\d*)?")
_SWAP_MARKS = str.maketrans(".,", ",.")


def number(cell: str, mark: str) -> float:
    """A cell's value: NaN if it is missing, and infinite if it is no finite number."""
    if "_" in cell:  # Python would read 2024_01 as a number
        return math.inf
    if _OTHER[mark] not in cell:
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            pass
    text = cell.strip().replace("−", "-")
    if text.casefold() in _MISSING:
        return math.nan
    if mark == ",":
        text = text.translate(_SWAP_MARKS)
    if grouped := _THOUSANDS.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        return float(text)
    except ValueError:
        return math.inf


def numbers(cells: Sequence[str], mark: str) -> Array:
    """`number` of each cell."""
    if mark == "." and "_" not in "".join(cells):
        with suppress(ValueError):
            return np.fromiter(map(float, cells), float, len(cells))
    return np.array([number(cell, mark) for cell in cells])


def is_number(cell: str) -> bool:
    return math.isfinite(number(cell, ".")) or math.isfinite(number(cell, ","))


def is_word(cell: str) -> bool:
    """Whether a cell is neither a number nor missing."""
    return math.isinf(number(cell, ".")) and math.isinf(number(cell, ","))


def mostly_numbers(cells: Iterable[str]) -> bool:
    cells = list(cells)
    return sum(map(is_number, cells)) >= max(1, sum(map(is_word, cells)))


def first_with_mark(cells: Sequence[str], mark: str, only: bool) -> int | None:
    """The first number that has `mark` and, with `only`, cannot be read under the other mark."""
    if mark in "".join(cells):
        for index, cell in enumerate(cells):
            readable = mark in cell and math.isfinite(number(cell, mark))
            if readable and not (only and math.isfinite(number(cell, _OTHER[mark]))):
                return index
    return None
