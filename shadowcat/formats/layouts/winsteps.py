"""Winsteps' IFILE, for dichotomous items in logits."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from shadowcat.attributes import Column
from shadowcat.errors import InputError, listing
from shadowcat.formats.layouts import base
from shadowcat.formats.sources import Source
from shadowcat.formats.tables import Table, table_of
from shadowcat.irt.items import Item

_FIRST = ["ENTRY", "MEASURE", "STATUS", "COUNT", "SCORE", "MODLSE"]
_ALIASES = {"ST": "STATUS", "ERROR": "MODLSE", "S.E": "MODLSE"}


class Winsteps(base.TableLayout):
    D, id_column = 1.0, "ENTRY"

    def read(self, source: Source, options: base.Options) -> base.Reading:
        lines = source.lines() if source.is_text else []
        if lines and re.match(r"\W*PERSON", lines[0], re.IGNORECASE):
            raise InputError(
                f"{source.name}: these are persons' measures; the items' are in the IFILE"
            )
        fixed = next(
            (k for k, line in enumerate(lines[:10]) if re.match(r";? *ENTRY +MEASURE", line)), None
        )
        table = source.table(_FIRST[:2]) if fixed is None else _fixed(source.name, lines, fixed)
        columns = [replace(c, name=_ALIASES.get(key, c.name)) for key, c in table.keyed().items()]
        table = replace(table, columns=columns)
        names = table.keyed().get("NAME")
        unique = names is not None and len(set(names.text) - {""}) == len(table)
        self.id_column = "NAME" if unique else "ENTRY"
        return self.from_table(table, options)

    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        """The file does not say what model or unit it has, but its counts and errors show both."""
        if absent := [key for key in _FIRST if key not in columns]:
            raise InputError(f"an IFILE needs the column(s) {listing(absent)}")
        status, count, score, error = (columns[key].numbers for key in _FIRST[2:])
        with np.errstate(divide="ignore", invalid="ignore"):
            # A dichotomous item's error in logits is at least this, and twice it for few items.
            least = np.sqrt(count / (score * (count - score)))
        ratios = ((error + 0.005) / least)[(status > 0) & (least > 0) & np.isfinite(least)]
        odd = (status > 0) & (
            (score > count) | ((status == 1) & (error + 0.005 < 0.9 * least) & np.isfinite(least))
        )
        if len(ratios) and np.quantile(ratios, 0.1) > 1.95:
            raise InputError("the errors are too large for logits; write the IFILE with USCALE=1")
        if odd.any():
            ids = listing([columns["ID"].text[k] for k in np.flatnonzero(odd).tolist()], 8)
            raise InputError(
                f"the scores or errors of {ids} do not fit dichotomous items in logits (USCALE=1). "
                "An IFILE has no steps; give polytomous items in the abc layout, as b1, b2, ..."
            )
        return ["MEASURE", "STATUS"]

    def item(self, id_: str, row: base.Row, options: base.Options) -> Item | None:
        """An extreme or a deleted item's measure is not an estimate."""
        return (
            base.dichotomous(1.0, base.number(row, "MEASURE"))
            if base.number(row, "STATUS") > 0
            else None
        )


def _fixed(name: str, lines: list[str], header: int) -> Table:
    """A name may hold spaces, so it is cut by its column."""
    headings = lines[header].lstrip("; ").split()[: len(_FIRST)]
    at = lines[header].find("NAME")
    body = {k + 1: line for k, line in enumerate(lines) if k > header and line.strip("; \x1a")}
    fields = [line.lstrip("; ").split() + [""] * len(headings) for line in body.values()]
    cells = {heading: [own[k] for own in fields] for k, heading in enumerate(headings)}
    if at > 0:
        cells["NAME"] = [line[at:].strip() for line in body.values()]
    return table_of(name, cells, list(body))
