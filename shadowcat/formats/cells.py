"""Numbers in a table's cells, which may be written with a decimal point or a decimal comma."""

import datetime
import re
from collections.abc import Iterable, Sequence

import numpy as np

from shadowcat.attributes import plain_text
from shadowcat.errors import InputError
from shadowcat_solvers.compiled import Floats

_POINT = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)", re.IGNORECASE | re.ASCII)
_DECIMAL = {mark: re.compile(rf"[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?") for mark in ".,"}
COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def decimal_marks(cells: Iterable[str], delimiter: str) -> str:
    """The marks by which a cell such as 1,234 or 1.234 is a decimal in this table."""
    sure = {
        mark
        for cell in set(cells)
        for mark in ".,"
        if mark in cell
        and _DECIMAL[mark].fullmatch(cell)
        and not COULD_BE_THOUSANDS.fullmatch(cell)
    }
    if delimiter in ("", ","):  # A workbook has none.
        return "," if sure == {","} else "."
    if len(sure) == 1:
        return sure.pop()
    return "." if delimiter in "\t " or sure else ""


def numbers(cells: Sequence[str], marks: str) -> Floats:
    """Read cells as numbers, with NaN for text and where a mark could separate thousands."""
    values = {cell: _number(cell.replace("\u2212", "-"), marks) for cell in set(cells)}
    return np.array([values[cell] for cell in cells], float)


def _number(cell: str, marks: str) -> float:
    if COULD_BE_THOUSANDS.fullmatch(cell) and cell[-4] not in marks:
        return np.nan
    cell = cell.replace(",", ".")
    return float(cell) if _POINT.fullmatch(cell) else np.nan


_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would take for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _POINT.fullmatch(cell) else cell


def from_text(cell: str) -> str:
    """Remove the apostrophe that `as_text` adds."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell


def text_of(value: object) -> str:
    """A typed value, from a DataFrame, a workbook or a database, as a file would hold it."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else repr(float(value)).removesuffix(".0")
    if isinstance(value, list | tuple):
        return "|".join(map(text_of, value))
    if isinstance(value, datetime.datetime):  # A workbook has no other type for a date.
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else plain_text(str(value))


def strict_number(text: str) -> float:
    """Read a number from a program's own output, which always has a decimal point."""
    if not (_POINT.fullmatch(text := text.strip()) and np.isfinite(float(text))):
        raise InputError(f"{text!r} is not a number")
    return float(text)
