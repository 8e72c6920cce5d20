"""The one reader of tables: delimited text as people save it, and DataFrames."""

from __future__ import annotations

import csv
import io
import itertools
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import charset_normalizer
import numpy as np

from shadowcat.attributes import Column, column_key
from shadowcat.errors import Faults, InputError, suggestion
from shadowcat.formats.cells import decimal_marks, from_text, numbers

if TYPE_CHECKING:
    import pandas as pd

MOST_BYTES = 500_000_000
_MOST_TITLE_ROWS = 100
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DELIMITERS = ",;\t|"

# A condition may list many thousands of ids, which the csv module's own limit would refuse.
csv.field_size_limit(max(csv.field_size_limit(), 4_000_000))


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    columns: list[Column]
    rows: Sequence[int]  # As a spreadsheet numbers them.

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, index: int) -> str:
        return f"{self.source}, row {self.rows[index]}"

    def keyed(self) -> dict[str, Column]:
        """The named columns, by ``column_key``."""
        found: dict[str, Column] = {}
        for column in self.columns:
            key = column_key(column.name)
            if key and (first := found.setdefault(key, column)) is not column:
                raise InputError(
                    f"{self.source}: the columns {first.name!r} and {column.name!r} "
                    "have the same name"
                )
        return found

    def need(self, name: str) -> Column:
        found = [column for column in self.columns if column_key(column.name) == column_key(name)]
        if not found:
            known = [column.name for column in self.columns if column.name]
            raise InputError(f"{self.source}: there is no column {name}{suggestion(name, known)}")
        if len(found) > 1:
            raise InputError(f"{self.source}: the column {name} appears twice")
        return found[0]

    def identifiers(self, column: Column, what: str) -> Column:
        """The column as ids, each present and different."""
        faults, seen = Faults(), dict[str, int]()
        for index, id_ in enumerate(column.text):
            if not id_:
                faults.add(self.place(index), f"the {what} is blank")
            elif (first := seen.setdefault(id_, index)) != index:
                faults.add(
                    self.place(index),
                    f"duplicate {what} {id_!r}, first seen in row {self.rows[first]}",
                )
        faults.raise_any()
        return replace(column, identifies=True)


def read_text(path: Path) -> str:
    if "\0" in str(path):
        raise InputError(f"{str(path)!r} is not a possible file name")
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path}: the file is over the limit of {MOST_BYTES // 10**6} MB")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}") from None
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1)
    # In a short file, valid UTF-8 can look less likely than its misreading.
    text = min(readings, key=lambda r: "utf_8" not in r.could_be_from_charset, default=None)
    if text is None:
        raise InputError(f"{path}: this is not UTF-8, UTF-16 or Windows text; save it as CSV")
    return unicodedata.normalize("NFC", str(text))


def read_table(path: Path, *landmarks: Collection[str], only: Collection[str] = ()) -> Table:
    """The header is a row that has all the column names of one of the landmarks.

    With ``only``, and if the table has all those columns, the others are left out.
    """
    text = read_text(path)
    try:
        delimiter, start = _find_header(
            text, lambda keys: any(keys.issuperset(map(column_key, mark)) for mark in landmarks)
        ) or _no_header(path, text, landmarks[0])
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        records = [list(map(str.strip, record)) for record in reader]
    except csv.Error as error:
        raise InputError(f"{path}: cannot read the table: {error}") from None
    header = records[start]
    rows, body = _body(path, records, start, delimiter, multiline=reader.line_num > len(records))
    keys, wanted = list(map(column_key, header)), set(map(column_key, only))
    kept = [k for k, key in enumerate(keys) if key in wanted or not only or not wanted <= set(keys)]
    cells = [[record[k] for record in body] for k in kept]
    if "'" in text:
        cells = [list(map(from_text, column)) for column in cells]
    marks = decimal_marks(itertools.chain.from_iterable(cells), delimiter)
    return _table(str(path), [from_text(header[k]) for k in kept], cells, rows, marks)


def _body(
    path: Path, records: list[list[str]], start: int, delimiter: str, *, multiline: bool
) -> tuple[list[int], list[list[str]]]:
    """The numbers and cells of the rows under the header, but for empty ones and repeats of it."""
    header, faults, rows, body = records[start], Faults(), [], []
    for row, record in enumerate(records[start + 1 :], start + 2):
        if not any(record) or record == header:
            continue
        if any(record[len(header) :]):
            cause = f"it has more cells than the header; quote any cell that holds {delimiter!r}"
            faults.add(f"{path}, row {row}", cause)
        if multiline and any(
            "\n" in cell and cell.count(delimiter) >= len(header) - 1 > 0 for cell in record
        ):
            faults.add(f"{path}, row {row}", "a quote is not closed, so it runs over other rows")
        record += [""] * (len(header) - len(record))
        rows.append(row)
        body.append(record)
    faults.raise_any()
    if not body:
        raise InputError(f"{path}: the table has no rows under its header")
    return rows, body


def _find_header(text: str, fits: Callable[[set[str]], bool]) -> tuple[str, int] | None:
    """The delimiter and row that give the widest header; a title is seldom wider."""
    found = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        for row, record in enumerate(itertools.islice(reader, _MOST_TITLE_ROWS)):
            keys = set(map(column_key, record)) - {""}
            if fits(keys):
                found.append((-len(keys), row, _DELIMITERS.index(delimiter)))
    if not found:
        return None
    _, row, place = min(found)
    return _DELIMITERS[place], row


def _no_header(path: Path, text: str, names: Collection[str]) -> tuple[str, int]:
    first = next((line.strip()[:120] for line in text.splitlines() if line.strip()), None)
    seen = f"it begins {first!r}" if first else "the file is empty"
    raise InputError(f"{path}: no header row has the column(s) {', '.join(names)}; {seen}")


def frame_table(frame: pd.DataFrame, source: str, id_name: str) -> Table:
    """The index supplies the ids unless a column does. Rows are numbered from 0, as by ``iloc``."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise InputError(f"{source} must be a DataFrame with at least one row")
    if id_name not in (column_key(str(name)) for name in frame.columns):
        unnamed = frame.columns[0] in ("", "Unnamed: 0")  # R's row names, as pandas reads them.
        frame = (
            frame.rename(columns={frame.columns[0]: id_name})
            if unnamed
            else frame.reset_index(names=id_name)
        )
    cells = [_texts(column) for _, column in frame.items()]
    return _table(source, [str(name) for name in frame.columns], cells, range(len(frame)), ".")


def _texts(column: pd.Series[Any]) -> list[str]:
    codes, values = column.factorize()  # Missing values get the code -1.
    texts: list[str] = np.array([*map(_text, values.tolist()), ""], object)[codes].tolist()
    return texts


def _text(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, float | np.floating):
        return repr(float(value)).removesuffix(".0")
    return unicodedata.normalize("NFC", str(value).strip())


def _table(
    source: str, header: list[str], cells: Sequence[Sequence[str]], rows: Sequence[int], marks: str
) -> Table:
    columns = [
        Column(name, text, numbers(text, marks), source, rows)
        for name, text in zip(header, cells, strict=True)
        if name or any(text)
    ]
    return Table(source, columns, rows)
