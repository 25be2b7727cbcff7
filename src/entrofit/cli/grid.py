"""From a file's bytes to grids of text cells: one for each way in which it may be read."""

import csv
import io
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from entrofit.cli.numbers import is_number, is_word
from entrofit.core.arrays import Array
from entrofit.core.files import read_until_past

MOST_BYTES = 250_000_000
MOST_CELLS = 20_000_000
_SNIFFED_ROWS = 200
_NO_SEPARATOR = "\x1f"  # the csv module needs one
_END = "\x1e"  # a last line of our own, which ends up in a cell if a quote is never closed


@dataclass(frozen=True)
class Source:
    """A file, and what the user said about how to read it. The file `-` is standard input."""

    file: str
    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def __str__(self) -> str:
        return "standard input" if self.file == "-" else Path(self.file).name


@dataclass(frozen=True)
class Grid:
    """The rows that are not empty. They may differ in length, so their cells lie end to end."""

    description: str
    separator: str
    """Empty for a workbook, and for a text file that is read as one column."""
    cells: Array
    starts: Array
    widths: Array
    row_numbers: Array
    """As a spreadsheet shows them."""

    @classmethod
    def of(cls, description: str, separator: str, rows: Iterable[list[str]]) -> Self:
        cells: list[str] = []
        lengths = []
        for row in rows:
            if any(row):
                cells += row
                lengths.append(len(row))
            else:
                lengths.append(0)
        kept = np.flatnonzero(lengths)
        widths = np.array(lengths, int)[kept]
        # The cell appended here stands in for those that a short row lacks.
        flat = np.array([*cells, ""], object)
        return cls(description, separator, flat, widths.cumsum() - widths, widths, kept + 1)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Array) -> Self:
        starts, widths, numbers = self.starts[rows], self.widths[rows], self.row_numbers[rows]
        return replace(self, starts=starts, widths=widths, row_numbers=numbers)

    def row(self, index: int) -> list[str]:
        """A row's cells, each on one line and without stray spaces."""
        cells = self.cells[self.starts[index] :][: self.widths[index]]
        return [" ".join(cell.split()) for cell in cells]

    def column(self, index: int) -> list[str]:
        places = np.where(self.widths > index, self.starts + index, -1)
        return list(self.cells[places].tolist())


def grids(source: Source) -> Iterator[Grid]:
    """Yield the sheets of a workbook, or a text under each likely separator, best first."""
    with sys.stdin.buffer if source.file == "-" else Path(source.file).open("rb") as file:
        data = read_until_past(file, MOST_BYTES)
    check_size(source, len(data), MOST_BYTES, "bytes")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(
            f"{source} is an old or a password-protected Excel file. Save it as plain xlsx or CSV."
        )
    if data.startswith(b"PK\x03\x04"):
        return _sheets(source, data)
    if source.sheet is not None:
        raise ValueError(f"--sheet needs an xlsx file, and {source} is not one.")
    return _readings(source, data)


def check_size(source: Source, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(
            f"{source} holds more than the limit of {limit:,} {unit}. "
            "Keep only the rows and columns that you need, or use the Python library."
        )


def _readings(source: Source, data: bytes) -> Iterator[Grid]:
    text, encoding = _decoded(source, data)
    if not text or text.isspace():
        raise ValueError(f"{source} is empty.")
    lines, data = max(text.count("\n"), text.count("\r")), text.encode()
    names = {"\t": "tab-separated", ";": "semicolon-separated", ",": "comma-separated"}
    csv.field_size_limit(MOST_BYTES)  # under the wrong separator, a whole row is one cell
    # Commas also stand inside numbers, so they separate only if nothing else does.
    for separator in [*(mark for mark in "\t;" if _splits_rows(data, mark)), ",", ""]:
        separators = text.count(separator) if separator else 0
        check_size(source, lines + separators, MOST_CELLS, "cells")
        rows = (_whole_rows if '"' in text else _reader)(data, separator)
        layout = names[separator] if separators else "one column"
        yield Grid.of(f"{layout}, {encoding}", separator, rows)


def _decoded(source: Source, data: bytes) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    from charset_normalizer import from_bytes

    if source.encoding is not None:
        try:
            return data.decode(source.encoding).removeprefix("\ufeff"), source.encoding
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"Cannot read {source} as {source.encoding}: {error}.") from None
    # The library's own ranking goes by language, and now and then takes UTF-8 figures for cp1252.
    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=np.inf)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or str(match)[:100].count("\0") > 20:
        raise ValueError(
            f"{source} is neither xlsx nor text in UTF-8, UTF-16 with a BOM, or cp1252. "
            "If it is text, name its encoding with --encoding."
        )
    return str(match), match.encoding.replace("utf_", "UTF-")


def _reader(data: bytes, separator: str) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    return csv.reader(lines, delimiter=separator or _NO_SEPARATOR, skipinitialspace=True)


def _splits_rows(data: bytes, separator: str) -> bool:
    """Whether most rows at the top have several cells, not counting a long preamble."""
    rows = list(islice(filter(any, _reader(data, separator)), _SNIFFED_ROWS))
    splits = [len(row) > 1 for row in rows[len(rows) // 2 :]]
    return 2 * sum(splits) >= len(splits) > 0


def _whole_rows(data: bytes, separator: str) -> Iterator[list[str]]:
    """Yield rows, but stop at a stray quote, which would swallow the rows after it."""
    reader, line, above = _reader(data + f"\n{_END}".encode(), separator), 0, list[str]()
    for number, row in enumerate(reader, 1):
        if reader.line_num > line + 1:
            for column, cell in enumerate(row, 1):
                if cell.endswith(_END) or _holds_rows(cell, reader.dialect.delimiter, above):
                    raise ValueError(
                        f'Row {number}, column {column}: a quote (") opens here and takes in '
                        "the rows below. Close it or remove it."
                    )
        line, above = reader.line_num, row or above
        yield [] if row == [_END] else row


def _holds_rows(cell: str, separator: str, above: list[str]) -> bool:
    """Whether a cell's lines have the cells and the numbers of the row `above`, unlike prose."""
    lines = [line.split(separator) for line in re.split(r"[\r\n]+", cell)]
    rows = lines[1:]
    if len(lines) == 2:  # between ditto marks lie the end of one row and the start of the next
        rows.append(lines[1][:-1] + lines[0])
    numeric = [place for place, value in enumerate(above) if is_number(value)]
    return any(
        any(map(is_number, row)) and not any(is_word(row[place]) for place in numeric)
        for row in rows
        if len(row) == len(above)
    )


def _sheets(source: Source, data: bytes) -> Iterator[Grid]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = archive.infolist()
        if not any(part.filename.startswith("xl/") for part in parts):
            raise ValueError(f"{source} is a zip archive but not xlsx. Save it as xlsx or CSV.")
        unpacked = sum(part.file_size for part in parts if part.filename.endswith(".xml"))
        check_size(source, unpacked, 4 * MOST_BYTES, "bytes when unpacked")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        for name in shown if source.sheet is None else [_sheet_name(source, book.sheet_names)]:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            last_row, last_column = sheet.end or (0, 0)
            check_size(source, (last_row + 1) * (last_column + 1), MOST_CELLS, "cells")
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            others = f" of {len(book.sheet_names)}" if len(book.sheet_names) > 1 else ""
            texts = ([_cell_text(cell, source.decimal or ".") for cell in row] for row in rows)
            yield Grid.of(f'sheet "{name}"{others}', "", texts)
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, OSError, UnicodeError) as error:
        raise ValueError(f"Cannot read the workbook {source}: {error}.") from None


def _sheet_name(source: Source, names: list[str]) -> str:
    wanted = str(source.sheet).strip().casefold()
    by_place = {str(place): name for place, name in enumerate(names, 1)}
    name = (by_place | {name.strip().casefold(): name for name in names}).get(wanted)
    if name is None:
        raise ValueError(f'{source} has no sheet "{source.sheet}". It has: {", ".join(names)}.')
    return name


def _cell_text(cell: object, mark: str) -> str:
    """A stored number is spelled with the mark that will be read, and so stays exact."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    return str(getattr(cell, "value", cell)).strip()  # an error cell has a value, such as #DIV/0!
