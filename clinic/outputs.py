"""Files that hold patient data: private, complete, and never in another file's place."""

import csv
import os
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

TABLE_VERSION = 1
Cell = str | float | bool | None


@contextmanager
def new_files(out: Path, names: Iterable[str]) -> Iterator[Path]:
    """A private folder to write `names` in. They move to `out` only if nothing goes wrong."""
    _require_free(out, names)
    out.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as name:
        staging = Path(name)
        yield staging
        for path in staging.rglob("*"):
            path.chmod(0o700 if path.is_dir() else 0o600)
        made = [path.name for path in staging.iterdir()]
        _require_free(out, made)
        for each in made:
            (staging / each).rename(out / each)


def write_table(path: Path, rows: Sequence[Mapping[str, Cell]], columns: Sequence[str]) -> None:
    """CSV that a spreadsheet opens as UTF-8, and in which it finds no formula."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["version", *columns])
        writer.writerows([TABLE_VERSION, *(_cell(row.get(c)) for c in columns)] for row in rows)


def _cell(value: Cell) -> Cell:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        is_formula = unicodedata.normalize("NFKC", value).lstrip().startswith(tuple("=+-@"))
        return f"'{value}" if is_formula else value
    return value


def _require_free(out: Path, names: Iterable[str]) -> None:
    for name in names:
        if os.path.lexists(out / name):
            raise FileExistsError(f"{out / name} exists: choose another folder")
