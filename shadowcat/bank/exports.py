"""A bank as tables in mirt's slope-intercept layout, which hold it without loss."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.attributes import Attributes
from shadowcat.formats.cells import COULD_BE_THOUSANDS
from shadowcat.irt.items import DICHOTOMOUS, PARTIAL_CREDIT, Items
from shadowcat_solvers.compiled import Bools


def parameter_frame(ids: Sequence[str], items: Items, known: Bools) -> pd.DataFrame:
    """The parameters of the items that are ``known``, with blanks for the others."""
    binary, partial = (
        known & (items.form[:, 0] == model) for model in (DICHOTOMOUS, PARTIAL_CREDIT)
    )
    cells: dict[str, tuple[Any, Any]] = {
        f"a{k + 1}": (known, slopes) for k, slopes in enumerate(items.slopes.T)
    }
    cells |= {
        "d": (binary, items.intercepts[:, 1]),
        "g": (binary, items.asymptotes[:, 0]),
        "u": (binary, items.asymptotes[:, 1]),
    }
    reached = list(enumerate(np.arange(items.scoring.shape[1])[:, None] < items.categories))
    cells |= {f"ak{k}": (partial & has, items.scoring[:, k]) for k, has in reached}
    cells |= {
        f"d{k}": ((known & ~binary if k else partial) & has, items.intercepts[:, k])
        for k, has in reached
    }
    always = () if known.any() else ("a1", "d")
    columns = {
        name: np.where(used, values + 0.0, np.nan)
        for name, (used, values) in cells.items()
        if used.any() or name in always
    }
    return pd.DataFrame({"id": np.array(ids, object), **columns})


def attribute_frame(table: Attributes, without: Collection[str] = ()) -> pd.DataFrame:
    """Attributes as text with decimal points. An ambiguous cell, as 1.200, stays ambiguous."""
    columns = {}
    for key, column in table.columns.items():
        cells = list(column.text)
        if not column.identifies and key != "CONSTRAINT.ID":
            for k, (text, known) in enumerate(zip(cells, ~np.isnan(column.numbers), strict=True)):
                if known or COULD_BE_THOUSANDS.fullmatch(text):
                    cells[k] = text.replace(",", ".") if known else text.replace(".", ",")
        if key not in without:
            columns[column.name] = cells
    return pd.DataFrame(columns, dtype=object)
