"""The tables of R's mirt. They name no model, so each item's follows from the cells it fills."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import expit

from shadowcat.attributes import Column
from shadowcat.errors import InputError, listing
from shadowcat.formats.layouts import base, mirt_values, unread
from shadowcat.formats.layouts.plain import Plain
from shadowcat.formats.tables import Table
from shadowcat.irt.items import DICHOTOMOUS, GRADED, PARTIAL_CREDIT, Item

_HINT = (
    "mirt's layout (a1.., d, g, u); rename it to g if it is the guessing parameter, to u if it is "
    "the upper asymptote, or to something else if it is an attribute"
)
_ASYMPTOTES = (("G", "LOGIT.G", 0.0), ("U", "LOGIT.U", 1.0))


class Mirt(base.TableLayout):
    """The layout ``mirt``: the tables of R's mirt, on the logistic metric.

    It reads ``coef``, with slopes a1, a2, ... and intercepts d or d1, d2, ...; the same with
    ``IRTpars``, which has difficulties b; and ``mod2values``, which has a row for each parameter.
    """

    D, takes = 1.0, ("model", "group")
    headers = (["ID"], ["A1"], ["A", "B"], ["A", "B1"], mirt_values.COLUMNS)

    def from_table(self, table: Table, options: base.Options) -> base.Reading:
        columns = table.keyed()
        if columns.keys() >= set(mirt_values.COLUMNS):
            return self._from_values(table, options)
        if "A" in columns and not columns.keys() & {"A1", "C"}:
            return _OneDimension().from_table(table, options)
        if options.model is not None and "B1" not in columns:
            raise InputError(f"{table.source}: its columns give each item's model, so state none")
        return super().from_table(table, options)

    def _from_values(self, table: Table, options: base.Options) -> base.Reading:
        wide, models, population = mirt_values.by_item(table, options)
        reading = super().from_table(wide, replace(options, model=models))
        for key in wide.keyed().keys() - {"ID", *reading.parameters}:
            raise InputError(f"{table.source}: the parameter {key.lower()} is not supported")
        return replace(reading, population=population)

    def fits(self, columns: Mapping[str, Column]) -> bool:
        return bool(base.numbered(columns, "A") and ("D" in columns or base.numbered(columns, "D")))

    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        # Beside intercepts, text or an empty column under one of these names is an attribute.
        lettered = [
            key
            for key, column in columns.items()
            if re.fullmatch(r"[BC]\d*" if f"{key[0]}9" in columns else r"[BC]\d?", key)
            and (column.by_number or not self.fits(columns))
        ]
        self._slopes, self._scoring = base.series(columns, "A", 1), base.series(columns, "AK", 0)
        intercepts = base.series(columns, "D", 0 if "D0" in columns else 1)
        self._intercepts = [key for key in intercepts if key != "D0"]
        self._steps, self._nominal = base.series(lettered, "B", 1), base.series(lettered, "C", 1)
        self._weights = [key for key in columns if re.fullmatch(r"AK\d+\.\d+", key)]
        single = [key for key in ("D", "G", "U", "LOGIT.G", "LOGIT.U") if key in columns]
        converted = [*["B"] * ("B" in lettered), *self._steps, *self._nominal]
        converted += ["C"] * ("C" in lettered and bool(self._steps))
        converted += ["A"] * ("A" in columns and bool(converted))
        keys = [*self._slopes, *single, *intercepts, *self._scoring, *self._weights, *converted]
        unread.refuse_parameters(
            columns,
            keys,
            "C" if {"G", "LOGIT.G"} & columns.keys() else f"C|{unread.GUESSING}",
            _HINT,
            "A" if {"U", "LOGIT.U"} & columns.keys() else f"A|{unread.UPPER}",
        )
        if not self._slopes or not (converted or self.fits(columns)):
            raise InputError(
                "mirt's layout needs the slopes a1.., and d or d1..; or with IRTpars, b or b1.."
            )
        self._converted = bool(converted)
        numbered = {"B1": self._steps, "C1": self._nominal}
        self._forms = {"D": ["D"], "D1": self._intercepts, "B": ["B"], **numbered}
        self._scored = ["D0", *self._scoring, *self._weights]
        self._complete = _fills_asymptotes(columns)
        return keys

    def item(self, id_: str, row: base.Row, options: base.Options) -> Item:
        has = base.filled(row)
        forms = [form for form, keys in self._forms.items() if not has.isdisjoint(keys)]
        scored = not has.isdisjoint(self._scored)
        if (scored and "D" in has) or (forms == ["B", "C1"] and "A" in has):
            raise InputError("it has the columns of a nested logit item, which is not supported")
        if len(forms) != 1 or (scored and forms != ["D1"]):
            found = listing([key.lower() for key in row if key in has])
            raise InputError(
                "an item needs either d, if it is dichotomous, or d1.., or with IRTpars b or b1..,"
                f" and only one of these; it has {found}. Rename any that is an attribute"
            )
        if "C" in has and forms != ["B1"]:
            raise InputError("c goes with the steps b1..; the guessing parameter is called g")
        lower, upper = self._asymptotes(row, has)
        if forms == ["C1"]:
            item = self._nominal_item(row)
        elif forms[0] in ("D", "B"):
            item = self._dichotomous(row, has, lower, upper)
        else:
            item = self._from_steps(id_, row, options) if "B1" in forms else self._ordered(row, has)
        if item.model != DICHOTOMOUS and (lower, upper) != (0, 1):
            raise InputError("only a dichotomous item can have the asymptotes g and u")
        return item

    def _slopes_in(self, row: base.Row) -> list[float]:
        """With IRTpars in one dimension, some items have a and others a1."""
        if "A" in row and "A" in (has := base.filled(row)):
            if has & set(self._slopes):
                raise InputError("an item has either the slope a, or a1.., and not both")
            return [base.number(row, "A")]
        return [base.number(row, key, 0.0) for key in self._slopes]

    def _asymptotes(self, row: base.Row, has: set[str]) -> tuple[float, float]:
        lower, upper = (base.number(row, key, default) for key, _, default in _ASYMPTOTES)
        # They are logits under their usual names with rawug, with printSE and simplify together,
        # and where IRTpars could not convert an item. Neither can then pass for a probability.
        outside = [lower < 0, upper > 1]
        if has >= {"G", "U"} and (any(outside) if self._converted and "D" in has else all(outside)):
            lower, upper = float(expit(lower)), float(expit(upper))
        values = []
        for value, (key, logit, _) in zip((lower, upper), _ASYMPTOTES, strict=True):
            if has >= {key, logit}:
                raise InputError(f"it has both {key.lower()} and its logit")
            values.append(float(expit(base.number(row, logit))) if logit in has else value)
        return values[0], values[1]

    def _dichotomous(self, row: base.Row, has: set[str], lower: float, upper: float) -> Item:
        slopes = self._slopes_in(row)
        if self._complete and any(slopes) and has.isdisjoint(("G", "LOGIT.G")):
            cells = {row[key][0] for *keys, _ in _ASYMPTOTES for key in keys if key in row}
            # A DataFrame keeps no NA apart from a blank, but its row names show that R wrote it.
            if cells == {"NA"} or (self.table.in_memory and self.table.row_names):
                raise InputError(
                    "NA for both g and u marks an ideal-point item, which is not supported; for a "
                    "2PL item, write 0 and 1"
                )
        d = base.number(row, "D") if "D" in has else -_one_slope(slopes) * base.number(row, "B")
        return Item(DICHOTOMOUS, slopes, [d], lower, upper)

    def _ordered(self, row: base.Row, has: set[str]) -> Item:
        """A graded, partial-credit or nominal item, from its intercepts."""
        slopes, steps = self._slopes_in(row), base.leading_numbers(row, self._intercepts)
        scoring = base.leading_numbers(row, self._scoring)
        if has & set(self._weights):
            if scoring:
                raise InputError("it has both ak0.. and ak0_1..")
            slopes, scoring = _weighted(row, has & set(self._weights), slopes, len(steps) + 1)
        if not scoring and "D0" not in has:
            asymptotes = all(has & {key, logit} for key, logit, _ in _ASYMPTOTES)
            if asymptotes and len(steps) == len(slopes) > 1:
                raise InputError(
                    "a d for each dimension, together with g and u, marks a partially "
                    "compensatory item, which is not supported; for a graded item, leave g and u "
                    "blank"
                )
            return Item(GRADED, slopes, steps)
        if scoring and len(scoring) != len(steps) + 1:
            raise InputError(f"{len(steps) + 1} categories need ak0 to ak{len(steps)}")
        intercepts = [step - base.number(row, "D0", 0.0) for step in steps]
        return Item(PARTIAL_CREDIT, slopes, intercepts, scoring=scoring or None)

    def _from_steps(self, id_: str, row: base.Row, options: base.Options) -> Item:
        """From b1..; with c, these are the item types gpcmIRT, rsm, grsmIRT and grsm."""
        slopes, steps = self._slopes_in(row), base.leading_numbers(row, self._steps)
        a, shifted = _one_slope(slopes), "C" in base.filled(row)
        known = ["graded", "gpcm", "pcm"]
        model = options.model_of(id_, known) if len(steps) > 1 or shifted else "graded"
        c = base.number(row, "C", 0.0)
        if shifted and model == "graded":  # Here b and c are easiness.
            return Item(GRADED, slopes, [a * (b + c) for b in steps])
        # mirt adds c after the slope, which in its rating scale model is 1.
        return replace(base.polytomous(model, a, [b - c / a for b in steps]), slopes=slopes)

    def _nominal_item(self, row: base.Row) -> Item:
        """With IRTpars, a1.. and c1.. are the slopes and intercepts of the scores, centred on 0."""
        scoring = base.leading_numbers(row, self._slopes)
        levels = base.leading_numbers(row, self._nominal)
        if len(scoring) != len(levels) or max(abs(np.mean(scoring)), abs(np.mean(levels))) > 0.01:
            raise InputError(
                "c1.. belong to a nominal item, which has an a and a c for each score, each set "
                "adding up to 0; if they are intercepts, call them d1.."
            )
        intercepts = [level - levels[0] for level in levels[1:]]
        return Item(PARTIAL_CREDIT, [1.0], intercepts, scoring=[a - scoring[0] for a in scoring])


class _OneDimension(Plain):
    """With IRTpars in one dimension, the usual item types have the columns of ``abc``."""

    negative_slopes = True

    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        if "S" in columns and columns["S"].by_number:
            raise InputError("the column S is a parameter of the 5PL model, which is not supported")
        return super().parameters(columns)


def _fills_asymptotes(columns: Mapping[str, Column]) -> bool:
    """Whether some items have both g and u, and none has only one, as in all that mirt writes."""
    lower, upper = (columns.get(key) or columns.get(logit) for key, logit, _ in _ASYMPTOTES)
    if lower is None or upper is None:
        return False
    return bool((lower.missing == upper.missing).all() and not lower.missing.all())


def _one_slope(slopes: list[float]) -> float:
    if not any(slopes):
        raise InputError("it has b, but no slope; mirt's CLL items are not supported")
    if np.count_nonzero(slopes) > 1:
        raise InputError("an item with b has one slope; on several dimensions, it needs d")
    return sum(slopes)


def _weighted(
    row: base.Row, given: set[str], slopes: list[float], scores: int
) -> tuple[list[float], list[float]]:
    """The slopes and the one scoring that akK_J amount to: score K's weight on dimension J."""
    keys = [[f"AK{k}.{j + 1}" for k in range(scores)] for j in range(len(slopes))]
    if given != {key for own in keys for key in own}:
        last = f"ak{scores - 1}_{len(slopes)}"
        raise InputError(f"its {scores} categories need the scoring ak0_1 to {last}, and no other")
    weights = np.array([[base.number(row, key) for key in own] for own in keys])
    # Adding a constant to every score's weight changes no probability.
    rises = (weights - weights[:, :1]) * (np.array(slopes) != 0)[:, None]
    if not len(used := np.flatnonzero(rises.any(1))):
        raise InputError("its ak scoring is the same for every score, so it measures nothing")
    first = rises[used[0]]
    multiples = rises @ first / (first @ first)
    if not np.allclose(rises, np.outer(multiples, first), atol=1e-6):
        raise InputError(
            f"its scoring differs between dimensions ({listing([f'ak0_{j + 1}..' for j in used])})"
            ", which no supported model can hold"
        )
    return (multiples * slopes).tolist(), weights[used[0]].tolist()
