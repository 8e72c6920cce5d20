"""The one reader of tables: delimited text and workbooks as people save them, and DataFrames."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shadowcat.attributes import MISSING, Column, column_key, is_error, not_a_number, plain_spaces
from shadowcat.errors import Faults, InputError, listing, suggestion
from shadowcat.formats.cells import decimal_marks, from_text, numbers
from shadowcat.formats.files import decoded, is_zip, read_bytes
from shadowcat.formats.workbooks import Sheet, sheets

MOST_ROWS = 20_000_000
MOST_CELLS = 200_000_000
_MOST_TITLE_ROWS = 100
_OPEN_QUOTE = "a quote is not closed, so it runs over other rows"
TOO_MANY_ROWS = f"a table can have at most {MOST_ROWS:,} rows"
_SUMMARY_ROWS = ("total", "mean", "average", "sum")
_DELIMITERS = ",;\t|"
_ROW_NAMES = re.compile(r"|X(\.\d)?|Unnamed: 0(\.\d)?|\.\.\.[12]|[Rr]ow[._]?names?")

Fits = Callable[[Sequence[str]], bool]

# A condition may list many thousands of ids, which the csv module's own limit would refuse.
csv.field_size_limit(max(csv.field_size_limit(), 4_000_000))


class Heading(NamedTuple):
    """A file's header row, its delimiter, the places of the columns that are kept, and its rows."""

    cells: list[str]
    delimiter: str
    kept: list[int]
    rows: int  # How many have been read, counting from the top of the file.


@dataclass(frozen=True, eq=False)
class Table:
    """The columns under a header row.

    Attributes
    ----------
    source
        Its name, for messages.
    columns
        The columns, in order.
    rows
        Each row's number, as a spreadsheet shows it.
    broken
        The place and fault of each row that was left out.
    row_names
        Whether its ids had no heading, as when R wrote it.
    in_memory
        Whether it was a DataFrame, where NA and a blank look alike.
    heading
        How the rows of its file are laid out, if it is from one.
    """

    source: str
    columns: list[Column]
    rows: Sequence[int]
    broken: Sequence[tuple[str, str]] = ()
    row_names: bool = False
    in_memory: bool = False
    heading: Heading | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, index: int) -> str:
        return f"{self.source}, row {self.rows[index]}"

    def having(self, name: str, text: str) -> "Table":
        """The rows that have this text in the column of that name."""
        indices = [index for index, cell in enumerate(self.need(name).text) if cell == text]
        columns = [column.take(indices) for column in self.columns]
        return replace(self, columns=columns, rows=[self.rows[index] for index in indices])

    def faults(self) -> Faults:
        """A list of faults that starts with those of the broken rows."""
        return Faults(self.broken)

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
        """The one column of this name; an `InputError` if there is none or several."""
        found = [column for column in self.columns if column_key(column.name) == column_key(name)]
        if not found:
            known = [column.name for column in self.columns if column.name]
            raise InputError(f"{self.source}: there is no column {name}{suggestion(name, known)}")
        if len(found) > 1:
            raise InputError(f"{self.source}: the column {name} appears twice")
        return found[0]

    def identifiers(self, column: Column, what: str, among: Faults | None = None) -> Column:
        """Check that a column's ids are present and distinct; add faults to ``among``, if given."""
        faults, seen = among or Faults(), dict[str, int]()
        for index, id_ in enumerate(column.text):
            if not id_:
                faults.add(self.place(index), f"the {what} is blank")
            elif not column.format_1 and is_error(id_):
                faults.add(self.place(index), f"the {what} is {not_a_number(id_)}")
            elif (first := seen.setdefault(id_, index)) != index:
                cause = f"duplicate {what} {id_!r}, first seen in row {self.rows[first]}"
                faults.add(self.place(index), cause)
        if len(self) > 1 and (last := column.text[-1]).lower().rstrip("s:") in _SUMMARY_ROWS:
            faults.add(self.place(-1), f"is {last!r} a summary row? Delete it, or move it up")
        if among is None:
            faults.raise_any()
        return replace(column, identifies=True)


def row_names_at(columns: Sequence[Column]) -> int | None:
    """The place of the column that holds R's row names or pandas' index, if there is one.

    Each time that they read and write a table again, they name that column and put row numbers
    before it.
    """
    leading = list(itertools.takewhile(lambda column: _ROW_NAMES.fullmatch(column.name), columns))
    for place, column in enumerate(leading):
        if not column.numeric and (not column.name or len(column.by_text) == len(column.text)):
            return place
    return 0 if leading and leading[0].name != "X" else None


def without_sheet(path: Path) -> tuple[Path, str | None]:
    """``bank.xlsx#Items`` names a sheet."""
    found = re.fullmatch(r"(.*\.xls[xm])#(.+)", path.name, re.IGNORECASE)
    return (path.with_name(found[1]), found[2]) if found else (path, None)


def read_table(
    path: Path,
    *headers: Collection[str],
    only: Collection[str] = (),
    also: Collection[str] = (),
    renamed: Mapping[str, str] | None = None,
    headless: bool = False,
    percents: bool = False,
    data: bytes | None = None,
    lenient: bool = False,
    encoding: str | None = None,
) -> Table:
    """Read a file of delimited text, or a sheet of a workbook.

    Parameters
    ----------
    path
        The file, with ``#name`` after a workbook to choose its sheet.
    *headers
        Sets of column names. The header row has all the names of one set.
    only
        The columns to keep, if the table has them all.
    also
        Further columns to keep, of those that it has.
    renamed
        The name to look for in ``headers``, by the key of a column in the file.
    headless
        Whether rows of numbers may come with no header. The columns are then V1, V2, ...
    percents
        Whether a workbook's number that shows as 25% is read so, and not as 0.25.
    data
        The file's bytes, if they have been read already.
    lenient
        Whether to return despite broken rows. The caller must then raise `Table.faults`.
    encoding
        The encoding of text that is not UTF-8.
    """

    def fits(record: Sequence[str]) -> bool:
        keys = {column_key((renamed or {}).get(key, key)) for key in map(column_key, record)}
        return any(keys.issuperset(map(column_key, names)) for names in headers)

    file, sheet = without_sheet(path)
    data = read_bytes(file) if data is None else data
    if is_zip(data):
        name, records = _sheet(sheets(data, str(file), sheet, percents=percents), str(file), fits)
        delimiter, open_quotes, text = "", set[int](), ""
    else:
        name, text = str(path), plain_spaces(decoded(data, path, encoding))
        records, delimiter, open_quotes = _records(text, path, fits)
    if found := _header(records, fits):
        header, first = records[found[1]], found[1] + 1
    elif headless and (width := _numeric_width(records)):
        header, first = _default_header(name, records, width)
    else:
        begins = next((" ".join(record)[:120] for record in records if any(record)), None)
        seen = f"it begins {begins!r}" if begins else "the file is empty"
        raise InputError(f"{name}: no header row has the column(s) {', '.join(headers[0])}; {seen}")
    if not delimiter or (
        (delimiter in " \t" or text.count('\n"') >= len(records) - 1)
        and all(len(r) in (0, len(header) + 1) and all(r) for r in records[first:])
    ):
        # In text, that is R's write.table, which quotes row names and gives them no heading.
        widest = max(map(len, records[first:]), default=0)
        header = ["", *header] if delimiter else header + [""] * (widest - len(header))
    numbered = enumerate(records[first:], first + 1)
    rows, body, broken = _body(name, header, numbered, delimiter, open_quotes)
    broken += [(f"{name}, row {row}", _OPEN_QUOTE) for row in open_quotes if row <= first]
    if not lenient or len(broken) >= len(rows):  # Then the cells' faults would only mislead.
        Faults(broken).raise_any()
    if not body:
        raise InputError(f"{name}: the table has no rows under its header")
    keys, wanted = list(map(column_key, header)), set(map(column_key, only))
    names = wanted.union(map(column_key, also)) if only and wanted <= set(keys) else keys
    kept = [k for k, key in enumerate(keys) if key in names]
    heading = Heading(header, delimiter, kept, len(records))
    cells = [[record[k] for record in body] for k in kept]
    return _table_under(name, heading, cells, rows, broken, marked=not delimiter or b"'" in data)


def continued(table: Table, text: str) -> Table:
    """The next rows of the file of delimited text from which a table was read. It may have none."""
    assert table.heading is not None
    name, (header, delimiter, kept, before) = table.source, table.heading
    records, open_quotes = _split(text, name, delimiter)
    numbered, open_quotes = enumerate(records, before + 1), {before + row for row in open_quotes}
    rows, body, broken = _body(name, header, numbered, delimiter, open_quotes)
    cells = [[record[k] for record in body] for k in kept]
    heading = table.heading._replace(rows=before + len(records))
    return _table_under(name, heading, cells, rows, broken, marked="'" in text)


def _table_under(
    name: str,
    heading: Heading,
    cells: list[list[str]],
    rows: Sequence[int],
    broken: Sequence[tuple[str, str]],
    *,
    marked: bool,
) -> Table:
    """A table of the kept columns' cells. If ``marked``, some may begin with an apostrophe."""
    if marked:
        cells = [list(map(from_text, column)) for column in cells]
    marks = decimal_marks(itertools.chain.from_iterable(cells), heading.delimiter)
    names = [from_text(heading.cells[k]) for k in heading.kept]
    return replace(table_from(name, names, cells, rows, marks), broken=broken, heading=heading)


def _default_header(name: str, records: list[list[str]], width: int) -> tuple[list[str], int]:
    """The names for a table of numbers alone, and where its rows begin."""
    top = next(k for k, record in enumerate(records) if any(record))
    names = [f"V{k + 1}" for k in range(width)]
    if records[top] == ["0"]:
        raise InputError(
            f"{name}, row {top + 1}: is 0 a value, or pandas' name for the column? Write 0.0, or b"
        )
    if records[top] == list(map(str, range(width))):  # As pandas numbers columns.
        return names, top + 1
    if records[top] == ["", *map(str, range(width - 1))]:  # The same, with its index.
        return records[top], top + 1
    return names, 0


def _sheet(book: dict[str, Sheet], name: str, fits: Fits) -> tuple[str, list[list[str]]]:
    found = {title: sheet.rows for title, sheet in book.items() if any(map(any, sheet.rows))}
    fitting = [title for title, rows in found.items() if _header(rows, fits)] or [*found, *book][:1]
    if len(fitting) > 1:
        raise InputError(
            f"{name}: the sheets {listing(fitting)} could each be meant; name one, as "
            f"{name}#{fitting[0]}"
        )
    if not fitting:
        return name, []
    place, sheet = f"{name}#{fitting[0]}", book[fitting[0]]
    if sheet.uncomputed:
        raise InputError(
            f"{place}: the formula in {sheet.uncomputed} has no value, since it has never been "
            "computed; open the file in a spreadsheet, recalculate all of it, and save it"
        )
    return place, sheet.rows


def _records(text: str, path: Path, fits: Fits) -> tuple[list[list[str]], str, set[int]]:
    """The rows, their delimiter, and the numbers of those with a quote that is not closed."""
    if text.count("\n") > MOST_ROWS:
        raise InputError(f"{path}: {TOO_MANY_ROWS}")
    with _as_csv(path):
        tops = {
            d: list(itertools.islice(_reader(text, d), _MOST_TITLE_ROWS)) for d in _DELIMITERS + " "
        }
    # Spaces come last, since they would split any title into a wide row.
    found = [(h, k, d) for k, d in enumerate(_DELIMITERS) if (h := _header(tops[d], fits))]
    delimiter = min(found)[2] if found else " " if _header(tops[" "], fits) else ""
    delimiter = delimiter or max(";\t,| ", key=lambda d: _numeric_width(tops[d]))
    records, open_quotes = _split(text, path, delimiter)
    return records, delimiter, open_quotes


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


@contextmanager
def _as_csv(name: object) -> Iterator[None]:
    try:
        yield
    except csv.Error as error:
        raise InputError(f"{name}: cannot read the table: {error}") from None


def _split(text: str, name: object, delimiter: str) -> tuple[list[list[str]], set[int]]:
    """The rows, and the numbers of those with a quote that is not closed."""
    with _as_csv(name):
        rows = _reader(text, delimiter)
        records = [list(map(str.strip, record)) for record in rows]
    if rows.line_num == len(records):
        return records, set()
    return records, _open_quotes(text, delimiter, max(map(len, records)))


def _open_quotes(text: str, delimiter: str, width: int) -> set[int]:
    """Rows with a cell over several lines that ends badly, or that holds what looks like a row."""
    lines = io.StringIO(text, newline="").readlines()
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    found, start = set(), 0
    for row, record in enumerate(rows, 1):
        own, start = lines[start : rows.line_num], rows.line_num
        if len(own) > 1:
            try:
                list(csv.reader(own, delimiter=delimiter, skipinitialspace=True, strict=True))
            except csv.Error:
                found.add(row)
            if any("\n" in cell and cell.count(delimiter) >= width - 1 > 0 for cell in record):
                found.add(row)
    return found


def _header(records: list[list[str]], fits: Fits) -> tuple[int, int] | None:
    """The first row that fits and is no title, as minus its width and its position."""
    rows = [(k, record) for k, record in enumerate(records[:_MOST_TITLE_ROWS]) if any(record)]
    for (k, record), (_, below) in itertools.pairwise([*rows, (0, [""])]):
        if fits(record):
            width, next_width = (len(set(row) - {""}) for row in (record, below))
            worded = width == 1 or np.isnan(numbers(below, ".,")).all()
            if not (next_width > width and worded and fits(below)):
                return -width, k
    return None


def _numeric_width(records: list[list[str]]) -> int:
    first = next((record for record in records if any(record)), [])
    values = numbers([cell.strip() for cell in first if cell.strip() not in MISSING], ".,")
    return 0 if np.isnan(values).any() else len(first)


def _body(
    name: str,
    header: list[str],
    records: Iterable[tuple[int, list[str]]],
    delimiter: str,
    open_quotes: Collection[int],
) -> tuple[list[int], list[list[str]], list[tuple[str, str]]]:
    """The numbers and cells of the rows under the header, and the broken ones apart.

    Empty rows, repeats of the header and the end of a Markdown block are left out.
    """
    rows, body, broken = [], [], []
    for row, record in records:
        if not any(record) or record in (header, ["```"]):
            continue
        cause = None
        if any(record[len(header) :]):
            cause = f"it has more cells than the header; quote any cell that holds {delimiter!r}"
        elif delimiter == " " and len(record) < len(header):
            cause = "it has too few cells; with spaces, write NA for a blank"
        if row in open_quotes:
            cause = _OPEN_QUOTE
        if cause is not None:
            broken.append((f"{name}, row {row}", cause))
            continue
        record += [""] * (len(header) - len(record))
        rows.append(row)
        body.append(record)
        if len(rows) * len(header) > MOST_CELLS:
            raise InputError(f"{name}: a table can have at most {MOST_CELLS:,} cells")
    return rows, body, broken


def table_of(source: str, cells: Mapping[str, Sequence[str]], rows: Sequence[int]) -> Table:
    return table_from(source, list(cells), list(cells.values()), rows)


def table_from(
    source: str,
    header: list[str],
    cells: Sequence[Sequence[str]],
    rows: Sequence[int],
    marks: str = ".",
) -> Table:
    """A table from its headings and its columns of text; ``marks`` are the decimal marks."""
    columns = [
        Column(name, text, numbers(text, marks), source, rows)
        for name, text in zip(header, cells, strict=True)
        if name or any(text)
    ]
    return Table(source, columns, rows)
