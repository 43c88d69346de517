"""The one reader of tables: CSV and TSV, as people and spreadsheets save them."""

import csv
import io
import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.bounded import read_text
from dermaflow.imaging.names import fold

MAX_BYTES = 200_000_000
MAX_LINES = 1_100_000
MAX_COLUMNS = 20_000
MAX_CELLS = 30_000_000
_SEPARATORS = ",;\t|"
_LINES_TO_SAMPLE = 100
_CHARACTERS_TO_SAMPLE = 1_000_000
_NUMBER = re.compile(r"[+-]?(\d++[.,]?\d*+|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

_Line = tuple[int, list[str]]


@lru_cache(maxsize=1024)
def column_name(text: str) -> str:
    """A heading in the form that `Table` uses: " Lesion ID" and "lesion-id" are "lesion_id"."""
    return re.sub(r"[\s_-]+", "_", fold(text))


def _letters(text: str) -> str:
    return re.sub(r"[_.]", "", column_name(text))


@dataclass(frozen=True)
class Table:
    """Cells as text, without surrounding spaces. Columns are looked up by `column_name`."""

    path: Path
    columns: tuple[str, ...]
    rows: list[dict[str, str]]
    lines: list[int]
    """The line of the file on which each row starts."""

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return column_name(column) in self.columns

    def texts(self, column: str) -> list[str]:
        if column not in self:
            raise ValueError(
                f"{self.path} has no column {column!r}; it has {', '.join(self.columns)}"
            )
        name = column_name(column)
        return [row[name] for row in self.rows]

    def numbers(self, column: str, empty: float | None = None) -> NDArray[np.float64]:
        """A column's values. An empty cell is an error, unless `empty` gives it a value."""
        return np.array(
            [
                empty if not text and empty is not None else self.cell(index, column)
                for index, text in enumerate(self.texts(column))
            ],
            np.float64,
        )

    def cell(self, index: int, column: str) -> float:
        try:
            return self.number(self.rows[index][column_name(column)])
        except ValueError as problem:
            raise self.error(index, column, str(problem)) from None

    def number(self, text: str) -> float:
        """One cell or heading as a number, with a decimal point or a decimal comma."""
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
        if not _NUMBER.fullmatch(text) or math.isinf(value := float(text.replace(",", "."))):
            raise ValueError("is not a number")
        if _MAYBE_THOUSANDS.fullmatch(text) and text[-4] not in self._decimal_marks:
            raise ValueError(
                f"could be {value:g} or {value * 1000:g}: "
                "save the table with decimal points and no thousands separators"
            )
        return value

    def error(self, index: int, column: str, problem: str) -> ValueError:
        """An error to raise about one cell, which names its file, line and value."""
        value = self.rows[index][column_name(column)][:200]
        return ValueError(f"{self.path}, line {self.lines[index]}: {column} {value!r} {problem}")

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that some cell shows beyond doubt to be decimal; a point, if none does."""
        cells = {cell for row in self.rows for cell in row.values() if _NUMBER.fullmatch(cell)}
        sure = "".join(cell for cell in cells if not _MAYBE_THOUSANDS.fullmatch(cell))
        return set(sure) & {".", ","} or {"."}


def read_table(
    path: str | os.PathLike[str], expect: Collection[str] = (), optional: Collection[str] = ()
) -> Table:
    """Reads a UTF-8 table with any usual separator, passing over titles, totals and empty rows.

    The header is the first row that names one of the columns in `expect`. Where there is no such
    row, it is the first that is about as full as the rows below it. A column in `expect` or
    `optional` is known however its words are joined: "PatientID" and R's "patient.id" are one.
    """
    path = Path(path)
    text = read_text(path, MAX_BYTES, 'save it as "CSV UTF-8"')
    _check_count(path, max(map(text.count, "\r\n")), MAX_LINES, "lines")
    try:
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(text, candidate))
        _check_count(path, text.count(separator), MAX_CELLS, "cells")
        lines = list(_split(text, separator))
    except csv.Error as error:
        raise ValueError(f"{path} is not a readable table: {error}") from error
    if not lines:
        raise ValueError(f"{path} is empty")

    last_line, last_cells = lines[-1]
    if "\n" in last_cells[-1] and text.count('"') % 2:
        raise ValueError(f"{path}, line {last_line}: a quote is never closed")

    (header_line, header), *body = lines[_find_header(lines, expect) :]
    _check_count(path, len(header), MAX_COLUMNS, "columns")
    _check_count(path, len(header) * len(body), MAX_CELLS, "cells")
    names = _column_names(header, [*expect, *optional])
    columns = tuple(filter(None, names))
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise ValueError(f"{path}, line {header_line}: two columns are named {repeated[0]!r}")

    body = [(line, cells) for line, cells in body if cells != header]  # Files joined end to end.
    if body and body[-1][1][0].casefold() in ("total", "sum"):
        body.pop()
    rows = []
    for line, cells in body:
        if any(cells[len(names) :]):
            raise ValueError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(names)}; "
                f"put quotes around any value that holds {separator!r}"
            )
        cells += [""] * (len(names) - len(cells))
        rows.append({name: cell for name, cell in zip(names, cells, strict=False) if name})
    return Table(path, columns, rows, [line for line, _ in body])


def names_any(path: Path, columns: Collection[str]) -> bool:
    """Whether a heading may be one of `columns`, going by the top of the file alone."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        top = file.read(_CHARACTERS_TO_SAMPLE).splitlines()[:_LINES_TO_SAMPLE]
    cells = set(re.split(f'[{_SEPARATORS}"\n]', "\n".join(top)))
    return not set(map(_letters, columns)).isdisjoint(map(_letters, cells))


def _column_names(header: list[str], known: list[str]) -> list[str]:
    names = [column_name(cell) for cell in header]
    absent = {_letters(name): name for name in map(column_name, known) if name not in names}
    return [name if name in known else absent.get(_letters(name), name) for name in names]


def _check_count(path: Path, count: int, most: int, what: str) -> None:
    if count > most:
        raise ValueError(f"{path} has {count:,} {what}; the limit is {most:,}")


def _split(text: str, separator: str) -> Iterator[_Line]:
    """The rows that hold anything, less comments and Excel's `sep=` line."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    line = 1
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells) and not cells[0].startswith(("# ", "sep=", "```")):
            yield line, cells
        line = reader.line_num + 1


def _regularity(text: str, separator: str) -> tuple[int, bool]:
    """How many of the first rows `separator` splits alike.

    A tie goes against the comma, which may be a decimal one.
    """
    sample = islice(_split(text[:_CHARACTERS_TO_SAMPLE], separator), _LINES_TO_SAMPLE)
    widths: Counter[int] = Counter()
    with suppress(csv.Error):  # With the wrong separator, a long row is one cell, and too long.
        widths.update(len(cells) for _, cells in sample if len(cells) > 1)
    rows = max(widths.values(), default=0)
    return rows, (separator != ",") == bool(rows)


def _find_header(lines: list[_Line], expect: Collection[str]) -> int:
    top = [cells[:MAX_COLUMNS] for _, cells in lines[:_LINES_TO_SAMPLE]]
    wanted = set(map(_letters, expect))
    for index, cells in enumerate(top):
        if wanted.intersection(map(_letters, cells)):
            return index
    filled = [sum(map(bool, cells)) for cells in top]
    usual = sorted(filled)[len(filled) // 2]
    # One heading may be missing, as it is above the row numbers that pandas and R write.
    return next(index for index, count in enumerate(filled) if count >= usual - (not top[index][0]))
