"""Item parameters as other programs lay them out, turned into slope-intercept form."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from shadowcat.attributes import MISSING, Column, not_a_number
from shadowcat.errors import InputError, listing, suggestion
from shadowcat.irt.items import DICHOTOMOUS, GRADED, PARTIAL_CREDIT, Item
from shadowcat_solvers.registry import Registry


class Layout(Protocol):
    def fits(self, columns: Mapping[str, Column]) -> bool:
        """Whether the header can mean nothing else."""

    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        """The keys of the columns that hold parameters; the others are attributes."""

    def item(self, row: Mapping[str, tuple[str, float]], scaling: float) -> Item:
        """From the text and number of each parameter cell."""


class TestDesign:
    """ID, MODEL, then slopes and difficulties packed to the left."""

    _MODELS = ("1PL", "2PL", "3PL", "PC", "GPC", "GR", "4PL")

    def fits(self, columns: Mapping[str, Column]) -> bool:
        return "MODEL" in columns and bool(_numbered(columns, "PAR"))

    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        if "MODEL" not in columns:
            raise InputError("TestDesign's layout needs a column MODEL")
        keys = list(columns)
        keys = _series(columns, "PAR", 1) or keys[keys.index("MODEL") + 1 :]
        for key, column in columns.items():
            if key not in keys and re.fullmatch(r"(PRA|APR|PARM|PARAM|PARAMETER)\.?\d+", key):
                raise InputError(
                    f"is the column {column.name} a parameter? Name it PAR1, PAR2, ..."
                )
        _refuse_padding(columns["MODEL"], [columns[key] for key in keys])
        return ["MODEL", *keys]

    def item(self, row: Mapping[str, tuple[str, float]], scaling: float) -> Item:
        code = row["MODEL"][0].upper()
        model = self._MODELS[int(code) - 1] if code in list("123456") else code
        if model not in self._MODELS:
            raise InputError(f"there is no MODEL {code!r}{suggestion(code, self._MODELS)}")
        values = _packed(row, [key for key in row if key != "MODEL"])
        size = int(model[0]) if model.endswith("PL") else None
        if size in (2, 3) and values[size:] == [0.0, 1.0][size - 2 :][: len(values) - size]:
            values = values[:size]  # Asymptotes of 0 and 1 change nothing.
        if size and len(values) != size:
            names = "b" if size == 1 else ", ".join(["a", "b", "c", "upper asymptote"][:size])
            raise InputError(f"a {model} item has {size} parameter(s) ({names}), not {len(values)}")
        if model in ("1PL", "PC"):
            values.insert(0, 1.0)
        if len(values) < 2:
            raise InputError(f"a {model} item needs at least one step")
        if values[0] <= 0:
            raise InputError(f"the slope is {values[0]:g}, and must be above 0")
        slope, steps = scaling * values[0], values[1:]
        if size:
            b, lower, upper = steps + [0.0, 1.0][len(steps) - 1 :]
            return Item(DICHOTOMOUS, [slope], [-slope * b], lower, upper)
        if model == "GR":
            return Item(GRADED, [slope], [-slope * b for b in steps])
        return Item(PARTIAL_CREDIT, [slope], [-slope * b for b in itertools.accumulate(steps)])


class Mirt:
    """Slopes a1.., then d, g, u; or d1.. for graded items; or ak0.., d0.. for partial credit."""

    def fits(self, columns: Mapping[str, Column]) -> bool:
        return bool(_numbered(columns, "A") and ("D" in columns or _numbered(columns, "D")))

    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        if not self.fits(columns):
            raise InputError("mirt's layout needs the columns a1.. and either d or d1..")
        foreign = r"[BC]\d?" if "G" in columns else r"[BC]\d?|.*(GUESS|ASYMPTOTE).*"
        if others := [c.name for key, c in columns.items() if re.fullmatch(foreign, key)]:
            raise InputError(
                f"the column {others[0]} is not part of mirt's slope-intercept layout (a1.., d, g, "
                "u); rename it to g if it is the guessing parameter, or to something else if it "
                "is an attribute"
            )
        single = [key for key in ("D", "G", "U") if key in columns]
        steps = _series(columns, "D", 0 if "D0" in columns else 1)
        return [*_series(columns, "A", 1), *single, *steps, *_series(columns, "AK", 0)]

    def item(self, row: Mapping[str, tuple[str, float]], scaling: float) -> Item:
        if scaling != 1:
            raise InputError("mirt's slopes are already logistic, so D cannot be applied to them")
        values = {key: _number(key, *cell) for key, cell in row.items() if cell[0] not in MISSING}
        slopes = [values.get(key, 0.0) for key in _numbered(row, "A")]
        steps = _packed(row, [key for key in _numbered(row, "D") if key != "D0"])
        scoring = _packed(row, list(_numbered(row, "AK")))
        lower, upper = values.get("G", 0.0), values.get("U", 1.0)
        if ("D" in values) == bool(steps):
            raise InputError("an item needs either d, if it is dichotomous, or d1.., and not both")
        if "D" in values:
            return Item(DICHOTOMOUS, slopes, [values["D"]], lower, upper)
        if (lower, upper) != (0, 1):
            raise InputError("only a dichotomous item can have the asymptotes g and u")
        if not scoring and "D0" not in values:
            return Item(GRADED, slopes, steps)
        if scoring and len(scoring) != len(steps) + 1:
            raise InputError(f"{len(steps) + 1} categories need ak0 to ak{len(steps)}")
        intercepts = [step - values.get("D0", 0.0) for step in steps]
        return Item(PARTIAL_CREDIT, slopes, intercepts, scoring=scoring or None)


LAYOUTS: Registry[type[Layout]] = Registry("shadowcat.layouts")


def _numbered(columns: Mapping[str, object], prefix: str) -> dict[str, int]:
    found = ((key, re.fullmatch(prefix + r"\.?(\d+)", key)) for key in columns)
    return dict(sorted(((key, int(m[1])) for key, m in found if m), key=lambda pair: pair[1]))


def _series(columns: Mapping[str, Column], prefix: str, first: int) -> list[str]:
    numbered = _numbered(columns, prefix)
    if list(numbered.values()) != list(range(first, first + len(numbered))):
        raise InputError(
            f"the columns {listing(list(numbered))} must be numbered from {first} without a gap"
        )
    return list(numbered)


def _refuse_padding(models: Column, parameters: list[Column]) -> None:
    """A polytomous item that ends in 0, where nothing shows that the 0 is a step."""
    values = np.array([column.numbers for column in parameters]).T
    if values.shape[1] < 2:
        return
    blanks_pad = np.isnan(values[:, -1]).any() and not np.isnan(values[:, -1]).all()
    for index, (model, row) in enumerate(zip(models.text, values, strict=True)):
        own = row[~np.isnan(row)]
        if model.upper() in ("PC", "GPC", "GR", "4", "5", "6") and len(own) > 1 and own[-1] == 0:
            longer = np.nan_to_num(values[:, len(own) - 1]).any()
            if own[-2] == 0 or (longer and not blanks_pad):
                raise InputError(
                    f"the last step in row {models.rows[index]} is 0. If that is padding, leave it "
                    "blank, or it would add a score category; if it is a step, write 1e-9"
                )


def _number(key: str, text: str, number: float) -> float:
    if not math.isfinite(number):
        raise InputError(f"{key} is {not_a_number(text)}")
    return number


def _packed(row: Mapping[str, tuple[str, float]], keys: list[str]) -> list[float]:
    """The values of these cells, which may end early but have no gap."""
    filled = [key for key in keys if row[key][0] not in MISSING]
    if filled != keys[: len(filled)]:
        gap = next(key for key in keys if key not in filled)
        raise InputError(f"{gap} is blank, but {filled[-1]} after it is not")
    return [_number(key, *row[key]) for key in filled]
