"""flexMIRT's -prm.txt. It is logistic, c is the intercept, and guessing is a logit."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from shadowcat.errors import Faults, InputError
from shadowcat.formats.cells import strict_number
from shadowcat.formats.layouts import base
from shadowcat.formats.sources import Source
from shadowcat.formats.tables import table_of
from shadowcat.irt.items import (
    DICHOTOMOUS,
    GRADED,
    MOST_CATEGORIES,
    MOST_DIMENSIONS,
    PARTIAL_CREDIT,
    Item,
)
from shadowcat_solvers.compiled import Floats


class FlexMirt(base.Layout):
    """The layout ``flexmirt``: one group's items and population, from a -prm.txt file.

    It reads 3PL, graded and nominal items, on the logistic metric.
    """

    D, takes = 1.0, ("group",)

    def read(self, source: Source, options: base.Options) -> base.Reading:
        records, faults = dict[int, list[str]](), Faults()
        for row, line in enumerate(source.lines(), 1):
            fields = [field.strip() for field in line.strip().split("\t" if "\t" in line else None)]
            if len(fields) > 5 and fields[0] in ("0", "1"):
                records[row] = fields
            elif line.strip():
                cause = "it is no item or group of flexMIRT; IRTPRO's files are not supported"
                faults.add(f"{source.name}, row {row}", cause)
        faults.raise_any()
        if not (groups := dict.fromkeys(f[2] for f in records.values() if f[0] == "1")):
            raise InputError(f"{source.name}: it has no items")
        group = options.group_among(source.name, groups)
        items: dict[int, Item | None] = {}
        population = None
        for row, (kind, label, own, *rest) in records.items():
            with faults.at(f"{source.name}, row {row} ({label})"):
                if own == group and kind == "1":
                    items[row] = _item(map(strict_number, rest))
                elif own == group:
                    population = _population(map(strict_number, rest))
        faults.raise_any()
        table = table_of(source.name, {"ID": [records[row][1] for row in items]}, list(items))
        return base.Reading(table, list(items.values()), population=population)


def _take(fields: Iterator[float], count: int) -> list[float]:
    if len(taken := list(itertools.islice(fields, count))) < count:
        raise InputError("it has too few fields for its model")
    return taken


def _count(fields: Iterator[float], least: int, most: int, what: str) -> int:
    if (count := _take(fields, 1)[0]) not in range(least, most + 1):
        raise InputError(f"{what} is {count:g}, and only {least} to {most} are supported")
    return int(count)


def _item(fields: Iterator[float]) -> Item:
    size = _count(fields, 1, MOST_DIMENSIONS, "the number of factors")
    model = _count(fields, 1, 3, "the model")
    m = _count(fields, 2, 2 if model == 1 else MOST_CATEGORIES, "the number of categories")
    if model == 1:
        logit, intercept, *slopes = _take(fields, 2 + size)
        item = Item(DICHOTOMOUS, slopes, [intercept], float(expit(logit)))
    elif model == 2:
        intercepts = _take(fields, m - 1)
        item = Item(GRADED if m > 2 else DICHOTOMOUS, _take(fields, size), intercepts)
    else:
        scoring = _contrasts(fields, m, scores=True)
        slopes = _take(fields, size)
        levels = _contrasts(fields, m, scores=False)
        item = Item(
            PARTIAL_CREDIT, slopes, (levels[1:] - levels[0]).tolist(), scoring=scoring.tolist()
        )
    if next(fields, None) is not None:
        raise InputError("it has too many fields for its model")
    return item


def _contrasts(fields: Iterator[float], m: int, *, scores: bool) -> Floats:
    """A value for each category: a contrast matrix times its coefficients."""
    code = _count(fields, 0, 2, "the contrast's code")
    k = np.arange(m)
    if code == 0:
        matrix = np.sin(np.pi * np.outer(k, k[:-1]) / (m - 1)).round(15)
        matrix[:, 0] = k
    elif code == 2:
        matrix = np.reshape(_take(fields, m * (m - 1)), (m, m - 1))
    elif scores:
        matrix = np.eye(m, m - 1)
        matrix[0, 0], matrix[-1, 0] = 0, m - 1
    else:
        matrix = np.eye(m, m - 1, -1)
    return np.asarray(matrix @ _take(fields, m - 1))


def _population(fields: Iterator[float]) -> base.Population:
    size = _count(fields, 1, MOST_DIMENSIONS, "the number of factors")
    _take(fields, 2 * _count(fields, 0, 1, "the histogram's flag"))
    return base.Population.of(_take(fields, size), _take(fields, size * (size + 1) // 2))
