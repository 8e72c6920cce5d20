"""Placeholders: items that a plan has ordered and nobody has written yet."""

import numpy as np

from shadowcat.bank.bank import Bank
from shadowcat.errors import InputError, listing
from shadowcat_solvers.compiled import Bools

MARK = "SHADOWCAT_PLACEHOLDER"  # An attribute, so that it stays with the items in any format.


def placeholders(bank: Bank) -> Bools:
    """Mark the items whose cell under `MARK` is neither blank nor a way of saying no."""
    if MARK not in bank.attributes:
        return np.zeros(len(bank), bool)
    column = bank.attributes[MARK]
    is_no = np.isin(np.char.upper(np.array(column.text, str)), ["FALSE", "NO"])
    return np.asarray(~(column.missing | (column.numbers == 0) | is_no))


def require_written(bank: Bank) -> None:
    """Refuse a bank with placeholders, which no examinee can be given."""
    if (marked := placeholders(bank)).any():
        raise InputError(
            f"this design can only be simulated: its items {listing([*bank.id_array[marked]], 5)} "
            "are placeholders from `shadowcat plan`. Put calibrated items in their place, with 0 "
            f"under {MARK}"
        )
