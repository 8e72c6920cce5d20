"""BILOG-MG's .PAR file. Its fields touch, so they are read by column."""

import math
import re

from shadowcat.errors import Faults, InputError
from shadowcat.formats.cells import strict_number
from shadowcat.formats.layouts import base
from shadowcat.formats.sources import Source
from shadowcat.formats.tables import table_of
from shadowcat.irt.items import Item

_COUNTS = re.compile(r"(?=.{8} *$) {0,3}\d+ *\d+ *")  # Of subtests and of items, four wide each.


class Bilog(base.Layout):
    """The layout ``bilog``: dichotomous items from a .PAR file, with the D that the user states.

    Each subtest is a dimension.
    """

    def read(self, source: Source, options: base.Options) -> base.Reading:
        lines, faults = source.lines(), Faults()
        start = next((k for k, line in enumerate(lines[:10]) if _COUNTS.fullmatch(line)), None)
        if start is None:
            raise InputError(
                f"{source.name}: no line counts its subtests and items, as in a .PAR file"
            )
        records = {
            row: line
            for row, line in enumerate(lines[start:], start + 1)
            if line.strip(" 0123456789\x1a")
        }
        items: list[Item | None] = []
        for row, line in records.items():
            with faults.at(f"{source.name}, row {row} (item {line[:8].strip()})"):
                intercept, a, b, c = (strict_number(line[at : at + 10]) for at in (16, 36, 56, 96))
                if not math.isclose(intercept, -a * b, rel_tol=1e-3, abs_tol=1e-3):
                    raise InputError(
                        "its intercept is not minus slope times threshold; have columns moved?"
                    )
                if line[116:126].strip(" 0.-"):
                    raise InputError("it has a drift parameter, which is not supported")
                items.append(base.dichotomous(a, b, c))
        if len(records) != (count := int(lines[start][4:8])):
            faults.add(source.name, f"it announces {count} items, but has {len(records)}")
        faults.raise_any()
        ids, subtests = ([line[at : at + 8].strip() for line in records.values()] for at in (0, 8))
        table = table_of(source.name, {"ID": ids, "SUBTEST": subtests}, list(records))
        return base.Reading(table, items, subtests=subtests)
