"""The three tables of R's mirt: ``coef``, ``coef`` with ``IRTpars``, and ``mod2values``."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from shadowcat.attributes import MISSING, Column, column_key
from shadowcat.errors import InputError
from shadowcat.formats.layouts import base
from shadowcat.formats.layouts.plain import Plain
from shadowcat.formats.tables import Table, table_of
from shadowcat.irt.items import DICHOTOMOUS, GRADED, PARTIAL_CREDIT, Item

_LONG = ["ITEM", "CLASS", "NAME", "VALUE"]
_CLASSES = ("dich", "graded", "gpcm", "nominal")


class Mirt(base.TableLayout):
    """Slopes a1.., then d, g, u; or d1.. for graded items; or ak0.., d0.. for partial credit."""

    D, takes, headers = 1.0, ("model", "group"), (["ID"], ["A1"], ["A", "B"], ["A", "B1"], _LONG)

    def from_table(self, table: Table, options: base.Options) -> base.Reading:
        columns = table.keyed()
        if columns.keys() >= set(_LONG):
            return self._from_values(table, options)
        if "A" in columns and not columns.keys() & {"A1", "C"}:
            return Plain().from_table(table, options)
        if options.model is not None:
            raise InputError(f"{table.source}: its columns give each item's model, so state none")
        return super().from_table(table, options)

    def fits(self, columns: Mapping[str, Column]) -> bool:
        return bool(base.numbered(columns, "A") and ("D" in columns or base.numbered(columns, "D")))

    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        if not self.fits(columns):
            raise InputError("mirt's layout needs the columns a1.. and either d or d1..")
        base.refuse_foreign(
            columns,
            (),
            r"[BC]\d?" if "G" in columns else rf"[BC]\d?|{base.GUESSING}",
            "mirt's slope-intercept layout (a1.., d, g, u); rename it to g if it is the guessing "
            "parameter, or to something else if it is an attribute",
        )
        single = [key for key in ("D", "G", "U") if key in columns]
        steps = base.series(columns, "D", 0 if "D0" in columns else 1)
        self._slopes, self._scoring = base.series(columns, "A", 1), base.series(columns, "AK", 0)
        self._steps = [key for key in steps if key != "D0"]
        return [*self._slopes, *single, *steps, *self._scoring]

    def item(self, id_: str, row: base.Row, options: base.Options) -> Item:
        slopes = [base.number(row, key, 0.0) for key in self._slopes]
        steps, scoring = base.packed(row, self._steps), base.packed(row, self._scoring)
        lower, upper = base.number(row, "G", 0.0), base.number(row, "U", 1.0)
        has_d, has_d0 = (key in row and row[key][0] not in MISSING for key in ("D", "D0"))
        if has_d == bool(steps):
            raise InputError("an item needs either d, if it is dichotomous, or d1.., and not both")
        if has_d:
            return Item(DICHOTOMOUS, slopes, [base.number(row, "D")], lower, upper)
        if (lower, upper) != (0, 1):
            raise InputError("only a dichotomous item can have the asymptotes g and u")
        if not scoring and not has_d0:
            return Item(GRADED, slopes, steps)
        if scoring and len(scoring) != len(steps) + 1:
            raise InputError(f"{len(steps) + 1} categories need ak0 to ak{len(steps)}")
        intercepts = [step - base.number(row, "D0", 0.0) for step in steps]
        return Item(PARTIAL_CREDIT, slopes, intercepts, scoring=scoring or None)

    def _from_values(self, table: Table, options: base.Options) -> base.Reading:
        """A row for each parameter, turned into a row for each item."""
        ids, classes, names, values = map(table.need, _LONG)
        groups = (
            table.keyed()["GROUP"].by_text
            if "GROUP" in table.keyed()
            else {"": np.arange(len(table))}
        )
        chosen = groups[options.group_among(table.source, groups)].tolist()
        numbers = values.quantities(np.isin(np.arange(len(table)), chosen)).tolist()
        items: dict[str, dict[str, str]] = {}
        rows: dict[str, int] = {}
        moments: dict[str, list[float]] = {}
        faults = table.faults()
        for k in chosen:
            id_ = ids.text[k]
            kind = classes.text[k].lower()
            name = column_key(names.text[k])
            if kind == "grouppars":
                moments.setdefault(name.partition(".")[0], []).append(numbers[k])
                continue
            if id_ not in rows and kind not in _CLASSES:
                faults.add(
                    f"{table.place(k)} (item {id_})", f"mirt's class {kind} is not supported"
                )
            if name in items.setdefault(id_, {}):
                faults.add(f"{table.place(k)} (item {id_})", f"{names.text[k]} is given twice")
            items[id_][name] = repr(numbers[k])
            rows.setdefault(id_, table.rows[k])
        faults.raise_any()
        keys = dict.fromkeys(name for own in items.values() for name in own)
        cells = {"ID": list(items)} | {
            key: [own.get(key, "") for own in items.values()] for key in keys
        }
        reading = super().from_table(table_of(table.source, cells, list(rows.values())), options)
        for key in keys.keys() - set(reading.parameters):
            raise InputError(f"{table.source}: the parameter {key.lower()} is not supported")
        mean, spread = moments.get("MEAN", []), moments.get("COV", [])
        if not mean or len(spread) != len(mean) * (len(mean) + 1) // 2:
            return reading
        by_column = np.zeros((len(mean), len(mean)))  # R lists the triangle by column.
        by_column.T[np.triu_indices(len(mean))] = spread
        lower = by_column[np.tril_indices(len(mean))].tolist()
        return replace(reading, population=base.Population.of(mean, lower))
