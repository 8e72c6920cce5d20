"""What a bank's items measure, as tables."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shadowcat.bank.bank import Bank
from shadowcat.irt import curves, likelihood
from shadowcat.irt.prior import composite_of, per_dimension
from shadowcat.irt.weights import InformationWeights
from shadowcat_solvers.compiled import Floats


def mdisc(bank: Bank) -> "pd.Series[float]":
    """Each item's multidimensional discrimination (MDISC): the length of its vector of slopes.

    Parameters
    ----------
    bank
        The item bank.

    Returns
    -------
    Series
        The values, by item id.
    """
    return pd.Series(np.linalg.norm(bank.items.slopes, axis=1), _ids(bank), name="mdisc")


def mdiff(bank: Bank) -> pd.DataFrame:
    """Each item's multidimensional difficulty (MDIFF), along the direction of its slopes.

    For a dichotomous item, this is minus the intercept divided by MDISC.

    Parameters
    ----------
    bank
        The item bank.

    Returns
    -------
    DataFrame
        A row for each item and a column for each score above 0; NaN where it lacks the score.
    """
    return _by_score(bank, bank.items.difficulties(), 1)


def probabilities(bank: Bank, theta: ArrayLike) -> pd.DataFrame:
    """Each item's probability of each score at one ability.

    Parameters
    ----------
    bank
        The item bank.
    theta
        The ability: one number, or one for each dimension.

    Returns
    -------
    DataFrame
        A row for each item and a column for each score; NaN where it lacks the score.

    Raises
    ------
    InputError
        If ``theta`` does not have a value for each dimension.
    """
    return _by_score(bank, curves.probabilities(bank.items, _ability(bank, theta)), 0)


def item_information(
    bank: Bank, theta: ArrayLike, direction: ArrayLike | None = None
) -> "pd.Series[float]":
    """Each item's Fisher information at one ability.

    Parameters
    ----------
    bank
        The item bank.
    theta
        The ability: one number, or one for each dimension.
    direction
        A weight for each dimension, giving the direction in which to measure. By default, each item
        is taken along its own slopes, where its information is greatest.

    Returns
    -------
    Series
        The values, by item id.

    Raises
    ------
    InputError
        If ``theta`` or ``direction`` does not have a value for each dimension.
    """
    sizes = mdisc(bank).to_numpy()
    if direction is not None:
        vector = composite_of(
            per_dimension("direction", direction, bank.dimensions), bank.dimensions
        )
        sizes = bank.items.slopes @ vector / np.linalg.norm(vector)
    values = InformationWeights(bank.items)(_ability(bank, theta)) * sizes**2
    return pd.Series(values, _ids(bank), name="information")


def test_information(
    bank: Bank, theta: ArrayLike, items: Iterable[str | int] | None = None
) -> Floats:
    """The Fisher information matrix of a set of items at one ability.

    Parameters
    ----------
    bank
        The item bank.
    theta
        The ability: one number, or one for each dimension.
    items
        The items' ids; by default, the whole bank.

    Returns
    -------
    ndarray
        The sum of the items' matrices, with a row and a column for each dimension.

    Raises
    ------
    InputError
        If an id is unknown, or ``theta`` does not have a value for each dimension.
    """
    chosen = np.arange(len(bank)) if items is None else bank.places(items)
    nothing = np.zeros((bank.dimensions, bank.dimensions))
    return likelihood.information(bank.items, chosen, _ability(bank, theta), nothing)


def _ability(bank: Bank, theta: ArrayLike) -> Floats:
    return per_dimension("theta", theta, bank.dimensions)


def _ids(bank: Bank) -> "pd.Index[str]":
    return pd.Index(bank.ids, name="item")


def _by_score(bank: Bank, values: Floats, first: int) -> pd.DataFrame:
    scores = np.arange(first, first + values.shape[1])
    shown = np.where(
        (scores < bank.items.categories[:, None]) & np.isfinite(values), values, np.nan
    )
    return pd.DataFrame(shown, _ids(bank), pd.Index(scores, name="score"))
