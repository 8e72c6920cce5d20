"""Checks on the scores and times that a host enters."""

import math
from collections.abc import Iterable
from numbers import Real

import numpy as np

from shadowcat.bank.bank import Bank
from shadowcat.errors import InputError
from shadowcat.irt.likelihood import Responses

_NUMBERS = int, np.bool_, Real  # The test for a plain int is far quicker than that for any real.


def checked_score(bank: Bank, item: int, score: object) -> int:
    top = int(bank.items.categories[item] - 1) if bank.calibrated[item] else 99
    if not isinstance(score, _NUMBERS) or score not in range(top + 1):
        raise InputError(
            f"the score is {score!r}, but item {bank.ids[item]} takes whole scores from 0 to {top}"
        )
    return int(float(score))


def checked_responses(bank: Bank, ids: Iterable[str | int], scores: Iterable[int]) -> Responses:
    items, scores = bank.places(ids), list(scores)
    if not len(set(items.tolist())) == len(items) == len(scores):
        raise InputError("the items must all differ, and have one score each")
    if not (scored := bank.attributes.scored[items]).all():
        raise InputError(f"{bank.ids[items[scored.argmin()]]} is a field-test item")
    checked = [checked_score(bank, *pair) for pair in zip(items.tolist(), scores, strict=True)]
    return Responses(items, np.array(checked, np.int64))


def checked_seconds(seconds: object) -> float | None:
    if seconds is None:
        return None
    if (
        isinstance(seconds, bool)
        or not isinstance(seconds, Real)
        or not 0 <= float(seconds) < math.inf
    ):
        raise InputError(f"seconds is {seconds!r}, but must be a number, 0 or more")
    return float(seconds)
