"""Splits delimited text whose rows are all regular, several times faster than the csv module."""

import csv

import numpy as np


def regular_columns(
    text: str, delimiter: str, header: list[str], kept: list[int]
) -> list[list[str]] | None:
    """The cells of the kept columns, exactly as the csv module would give them once stripped.

    It is None unless each line is a row with as many cells as the header, and none may be an
    empty row or a repeat of the header.
    """
    text, width = text.replace("\r\n", "\n").removesuffix("\n"), len(header)
    if delimiter == " " or "\r" in text:
        return None
    codes = np.frombuffer(f"{text}\n".encode(), np.uint8)
    ends = np.flatnonzero((codes == ord(delimiter)) | (codes == ord("\n")))
    if not np.array_equal(
        np.flatnonzero(codes[ends] == ord("\n")), np.arange(width - 1, len(ends), width)
    ):
        return None
    if '"' in text:
        # Each pair of quotes must close its cell. Otherwise one could hide a delimiter.
        quotes = np.flatnonzero(codes == ord('"'))
        closing = ends[np.searchsorted(ends, quotes[::2])] - 1
        if not np.array_equal(closing, quotes[1::2]):
            return None
    cells = text.replace("\n", delimiter).split(delimiter)
    columns = [_stripped(cells[k::width]) for k in kept]
    return None if {"", header[kept[0]]}.intersection(columns[0]) else columns


def _stripped(cells: list[str]) -> list[str]:
    if '"' not in "".join(cells):
        return list(map(str.strip, cells))
    distinct = list(set(cells))
    rows = csv.reader(distinct, delimiter="\0", skipinitialspace=True)
    read = {cell: "".join(row).strip() for cell, row in zip(distinct, rows, strict=True)}
    return list(map(read.__getitem__, cells))
