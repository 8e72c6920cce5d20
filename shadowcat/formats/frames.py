"""A DataFrame as a table."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.attributes import column_key, plain_spaces
from shadowcat.errors import InputError
from shadowcat.formats.cells import text_of
from shadowcat.formats.tables import Table, table_from


def frame_table(frame: pd.DataFrame, source: str, id_name: str) -> Table:
    """The index supplies the ids unless a column does. Rows are numbered from 0, as by ``iloc``."""

    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise InputError(f"{source} must be a DataFrame with at least one row")
    row_names = False
    if column_key(id_name) not in (column_key(str(name)) for name in frame.columns):
        unnamed = frame.columns[0] in ("", "Unnamed: 0")  # R's row names, as pandas reads them.
        row_names = unnamed or (frame.index.name is None and frame.index.dtype.kind == "O")
        frame = (
            frame.rename(columns={frame.columns[0]: id_name})
            if unnamed
            else frame.reset_index(names=id_name)
        )
    cells = [_texts(column) for _, column in frame.items()]
    header = [plain_spaces(str(name)) for name in frame.columns]
    table = table_from(source, header, cells, range(len(frame)))
    return replace(table, row_names=row_names, in_memory=True)


def _texts(column: pd.Series[Any]) -> list[str]:
    if column.dtype == object:  # A list of enemies cannot be hashed.
        column = column.map(lambda cell: text_of(cell) if isinstance(cell, list) else cell)
    codes, values = column.factorize()  # Missing values get the code -1.
    texts: list[str] = np.array([*map(text_of, values.tolist()), ""], object)[codes].tolist()
    return texts
