"""Tables of slopes and difficulties under their usual letters: plain a, b, c, and NAEP's."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from shadowcat.attributes import BLANK, Column
from shadowcat.errors import InputError
from shadowcat.formats.layouts import base, unread
from shadowcat.formats.tables import Table
from shadowcat.irt.items import Item

_HINT = (
    "this layout (a, b, c, u, b1..). With bank.columns or --column, rename it to a if it is the "
    "slope, c if it is guessing, u if it is the upper asymptote, or else to any other name"
)


class Plain(base.TableLayout):
    """The layout ``abc``: slopes and difficulties under their usual letters.

    A dichotomous item has a and b, with guessing c (or g) and upper asymptote u. A polytomous item
    has a and the steps b1, b2, ..., and needs its model stated. The user states D.
    """

    takes, headers = ("model",), (["B"], ["B1"])
    negative_slopes = False

    def from_table(self, table: Table, options: base.Options) -> base.Reading:
        reading = super().from_table(table, options)
        columns = table.keyed()
        if "A" not in columns:
            for key, column in columns.items():
                values = column.numbers
                unused = key not in [*reading.parameters, "ID"] and (values % 1 > 0).any()
                if unused and (values > 0).all() and 0.6 < np.median(values) < 4:
                    raise InputError(
                        f"{table.source}: there is no column a. If {column.name} is the slope, "
                        "rename it; if every slope is 1, add a column a"
                    )
        return reading

    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        self._steps = base.series(columns, "B", 1)
        keys = [key for key in ("A", "B", "C", "G", "U") if key in columns] + self._steps
        if not ("B" in columns or self._steps) or {"C", "G"} <= columns.keys():
            raise InputError("this layout needs a column b or b1.., and at most one of c and g")
        foreign = r"D|[ACD]\.?\d+" + f"|{unread.SLOPE}" * ("A" not in columns)
        foreign += f"|{unread.GUESSING}" * (not {"C", "G"} & columns.keys())
        unread.refuse_parameters(columns, keys, foreign, _HINT, unread.UPPER * ("U" not in columns))
        if not self.table.row_names:  # R pads with NA.
            base.refuse_padding([columns[key] for key in self._steps])
        return keys + ["MODEL"] * ("MODEL" in columns)

    def item(self, id_: str, row: base.Row, options: base.Options) -> Item:
        a = base.number(row, "A") if "A" in row else 1.0
        lower = base.number(row, "C" if "C" in row else "G", 0.0)
        upper = base.number(row, "U", 1.0)
        if not (steps := base.leading_numbers(row, self._steps)):
            return base.dichotomous(a, base.number(row, "B"), lower, upper)
        if row.get("B", [""])[0] not in BLANK or (lower, upper) != (0, 1):
            raise InputError("an item with the steps b1.. cannot also have b or asymptotes")
        named = isinstance(options.model, Mapping) and id_ in options.model
        if row.get("MODEL", [""])[0] not in BLANK and not named:
            options = replace(options, model=row["MODEL"][0])
        model = options.model_of(id_, ["graded", "gpcm", "pcm"]) if len(steps) > 1 else "graded"
        return base.polytomous(model, a, steps)


class Naep(base.TableLayout):
    """The layout ``naep``: NAEP's item parameters, on the metric D = 1.7.

    A dichotomous item has a, b and c. A partial-credit item has a, b and the deviations d1, d2,
    ..., which are subtracted from b. Each subtest is a dimension.
    """

    D, headers, id_column = 1.7, (["A", "B"],), "NAEPid"
    negative_slopes = False

    def from_table(self, table: Table, options: base.Options) -> base.Reading:
        reading = super().from_table(table, options)
        subtest = table.keyed().get("SUBTEST") or table.keyed().get("SUBSCALE")
        return replace(reading, subtests=subtest.without_errors().text if subtest else None)

    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        self._deviations = base.series(columns, "D", 1)
        keys = [key for key in ("A", "B", "C") if key in columns] + self._deviations
        foreign = rf"[DGU]|[ABC]\d+|{unread.GUESSING}"
        hint = "NAEP's layout (a, b, c, d1..)"
        unread.refuse_parameters(columns, keys, foreign, hint, unread.UPPER)
        return keys

    def item(self, id_: str, row: base.Row, options: base.Options) -> Item:
        a = base.number(row, "A")
        b = base.number(row, "B")
        c = base.number(row, "C", 0.0)
        if not (deviations := base.leading_numbers(row, self._deviations)):
            return base.dichotomous(a, b, c)
        if c:
            raise InputError("a partial-credit item cannot have the guessing parameter c")
        return base.polytomous("gpcm", a, [b - d for d in deviations])
