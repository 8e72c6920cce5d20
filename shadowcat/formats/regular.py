"""Reads delimited text whose rows are all regular, several times faster than the csv module."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from shadowcat.attributes import Column
from shadowcat.formats.cells import decimal_marks, from_text, numbers
from shadowcat.formats.tables import Table
from shadowcat_solvers.compiled import Floats

_DIGITS = re.compile(r"[-+.0-9eE]*")


def regular_rows(table: Table, text: str) -> Table | None:
    """As `continued`, but None if a row may be empty, broken, or a repeat of the header.

    Each distinct cell is read only once.
    """
    assert table.heading is not None
    header, delimiter, kept, before = table.heading
    text = text.replace("\r\n", "\n").removesuffix("\n") + "\n"
    if not _is_regular(data := text.encode(), delimiter, len(header)):
        return None
    frame = pd.read_csv(
        io.BytesIO(data),
        sep=delimiter,
        header=None,
        usecols=kept,
        dtype=object,
        na_filter=False,
        quoting=csv.QUOTE_NONE,
    )
    codes, distinct = zip(*(pd.factorize(frame[k].to_numpy()) for k in kept), strict=True)
    cells = [_unquoted(own.tolist(), text) for own in distinct]
    if {"", from_text(header[kept[0]])}.intersection(cells[0]):
        return None
    # Between commas, only a quoted number could have a decimal comma, and that is not regular.
    marks = "." if delimiter == "," else decimal_marks((c for own in cells for c in own), delimiter)
    rows = range(before + 1, before + 1 + len(frame))
    columns = [
        Column(
            from_text(header[k]),
            np.array(own, object)[at].tolist(),
            _numbers(own, marks)[at],
            table.source,
            rows,
        )
        for k, at, own in zip(kept, codes, cells, strict=True)
    ]
    heading = table.heading._replace(rows=rows[-1])
    return replace(table, columns=columns, rows=rows, broken=(), heading=heading)


def _is_regular(data: bytes, delimiter: str, width: int) -> bool:
    """Whether each line has so many cells, with no quote that could hide a delimiter."""
    if delimiter == " " or b"\r" in data or b"\0" in data:
        return False
    codes = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero((codes == ord(delimiter)) | (codes == ord("\n")))
    lines, quotes = np.flatnonzero(codes[ends] == ord("\n")), np.flatnonzero(codes == ord('"'))
    closing = ends[np.searchsorted(ends, quotes[::2])] - 1
    is_full = np.array_equal(lines, np.arange(width - 1, len(ends), width))
    return is_full and np.array_equal(closing, quotes[1::2])


def _unquoted(cells: list[str], text: str) -> list[str]:
    if '"' in text:
        cells = ["".join(row) for row in csv.reader(cells, skipinitialspace=True, delimiter="\0")]
    cells = list(map(str.strip, cells))
    return list(map(from_text, cells)) if "'" in text else cells


def _numbers(cells: list[str], marks: str) -> Floats:
    if marks == "." and _DIGITS.fullmatch("".join(cells)):
        with suppress(ValueError):
            return np.array([float(cell or "nan") for cell in cells])
    return numbers(cells, marks)
