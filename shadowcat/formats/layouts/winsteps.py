"""Winsteps' IFILE, for dichotomous items in logits."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from shadowcat.attributes import Column
from shadowcat.errors import InputError, listing
from shadowcat.formats.layouts import base, winsteps_units
from shadowcat.formats.sources import Source
from shadowcat.formats.tables import Table, table_of
from shadowcat.irt.items import Item

_FIRST = ["ENTRY", "MEASURE", "STATUS", "COUNT", "SCORE", "MODLSE"]
_ALIASES = {"ST": "STATUS", "ERROR": "MODLSE", "S.E": "MODLSE"}
_GROUPING = ("G", "GROUP", "GROUPING")
_ANCHORED_EXTREME = -6  # Or in older versions deselected, and then with no responses.
_STEPS = "An IFILE has no steps; give polytomous items in the abc layout, as b1, b2, ..."


class Winsteps(base.TableLayout):
    """The layout ``winsteps``: Rasch difficulties from an IFILE.

    A file whose scores and errors show polytomous items, or a unit other than the logit, is
    refused.
    """

    D, id_column, takes = 1.0, "ENTRY", ("model",)

    def read(self, source: Source, options: base.Options) -> base.Reading:
        lines = source.lines() if source.is_text else []
        if lines and re.match(r"\W*PERSON", lines[0], re.IGNORECASE):
            raise InputError(
                f"{source.name}: these are persons' measures; the items' are in the IFILE"
            )
        fixed = next(
            (k for k, line in enumerate(lines[:10]) if re.match(r";? *ENTRY +MEASURE", line)), None
        )
        if fixed is None:
            table = source.table(_FIRST[:2])
            self._groups = next((c.text for k, c in table.keyed().items() if k in _GROUPING), ())
        else:
            table, self._groups = _fixed(source.name, lines, fixed)
        columns = [replace(c, name=_ALIASES.get(key, c.name)) for key, c in table.keyed().items()]
        table = replace(table, columns=columns)
        names = table.keyed().get("NAME")
        unique = names is not None and len(set(names.text) - {""}) == len(table)
        self._options, self.id_column = options, "NAME" if unique else "ENTRY"
        return self.from_table(table, options)

    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        """Check the model and the unit, which only the file's counts and errors show."""
        if absent := [key for key in _FIRST if key not in columns]:
            raise InputError(f"an IFILE needs the column(s) {listing(absent)}")
        ids, status = np.array(columns["ID"].text), columns["STATUS"].numbers
        known = (status > 0) | ((status == _ANCHORED_EXTREME) & (columns["COUNT"].numbers != 0))
        self._calibrated = set(ids[known].tolist())
        measure, count, score, error = (
            columns[key].quantities(known) for key in ("MEASURE", *_FIRST[3:])
        )
        answered, estimated = known & (count > 0), status == 1
        least = winsteps_units.least_errors(count, score)
        if (odd := known & ((score > count) | (estimated & (error + 0.005 < 0.9 * least)))).any():
            raise InputError(
                f"the scores or errors of {listing(ids[odd].tolist(), 8)} do not fit dichotomous "
                f"items in logits (USCALE=1). {_STEPS}"
            )
        winsteps_units.require_direction(measure[answered], count[answered], score[answered])
        self._refuse_groups(ids.tolist())
        used = estimated if estimated.any() else answered
        winsteps_units.require_logits(measure[used], count[used], score[used], error[used])
        return ["MEASURE", "STATUS"]

    def _refuse_groups(self, ids: list[str]) -> None:
        """Items are grouped by their scores; in the group 0, each has steps of its own."""
        sizes = Counter(group for group in self._groups if group != "0")
        usual = max(sizes, key=lambda group: sizes[group], default=None)
        stated = self._options.model
        named = {"*": stated} if isinstance(stated, str) else stated or {}
        for id_ in named:
            self._options.model_of(id_, ["dichotomous"])
        apart = [
            id_
            for id_, group in zip(ids, self._groups, strict=False)
            if group != usual and id_ in self._calibrated and not named.keys() & {"*", id_}
        ]
        if apart:
            raise InputError(
                f"the column G gives {listing(apart, 8)} steps apart from other items (ISGROUPS), "
                f"as for partial-credit items. {_STEPS}. If they are scored 0 and 1, give "
                "bank.model or --model as dichotomous"
            )

    def item(self, id_: str, row: base.Row, options: base.Options) -> Item | None:
        """A Rasch item; or None for a deleted item, or an extreme one with no anchor."""
        base.number(row, "STATUS")
        if id_ not in self._calibrated:
            return None
        return base.dichotomous(1.0, base.number(row, "MEASURE"))


def _fixed(name: str, lines: list[str], header: int) -> tuple[Table, list[str]]:
    """The table, and each item's group. A name may hold spaces, so it is cut by its column."""
    at = lines[header].find("NAME")
    every = lines[header].partition("NAME")[0].lstrip("; ").split()
    headings = every[: len(_FIRST)]
    body = {k + 1: line for k, line in enumerate(lines) if k > header and line.strip("; \x1a")}
    fields = [line.lstrip("; ").split() + [""] * len(headings) for line in body.values()]
    cells = {heading: [own[k] for own in fields] for k, heading in enumerate(headings)}
    if at > 0:
        cells["NAME"] = [line[at:].strip() for line in body.values()]
    # From the right, since large fit statistics run into each other.
    place = next((k - len(every) for k, heading in enumerate(every) if heading in _GROUPING), None)
    before = [line[: at if at > 0 else None].split() for line in body.values()]
    groups = [] if place is None else [([""] * len(every) + own)[place] for own in before]
    return table_of(name, cells, list(body)), groups
