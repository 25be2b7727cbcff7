"""A fit described as facts and tables, shown alike in a terminal, a notebook and a report."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TypeAlias

Cell: TypeAlias = str | int | float


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header. The first column names the row."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True, repr=False)
class Summary:
    """What `summary()` returns: print it, or read its `facts` and `tables`."""

    title: str
    facts: Sequence[tuple[str, Cell]]
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        width = max((len(name) for name, _ in self.facts), default=0)
        facts = [f"{name:<{width}}  {cell_text(value)}" for name, value in self.facts]
        blocks = [[self.title], facts, *map(_table_lines, self.tables), list(self.notes)]
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def cell_text(cell: Cell) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:.0f}" if 1e4 <= abs(cell) < 1e10 else f"{cell:.5g}"


def _table_lines(table: Table) -> list[str]:
    rows = [[cell_text(cell) for cell in row] for row in [table.header, *table.rows]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
    return [table.title, *lines]
