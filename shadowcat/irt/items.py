"""Items in slope-intercept form. Ability enters each only through ``z = slopes @ theta``."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shadowcat.errors import InputError
from shadowcat_solvers.compiled import Floats, Ints

DICHOTOMOUS, GRADED, PARTIAL_CREDIT = range(3)
MOST_DIMENSIONS = 30
MOST_CATEGORIES = 100
# A slope or intercept beyond this is a code for a missing value, or a failed calibration.
_LARGEST_SLOPE, _LARGEST_INTERCEPT = 90, 900

# `Items` as a plain tuple, ``items[:]``, which a kernel takes in half the time of a named one.
ItemArrays = tuple[Floats, Floats, Floats, Floats, Ints]


@dataclass(frozen=True)
class Item:
    """One item's parameters, in slope-intercept form with ``z = slopes @ theta``.

    Attributes
    ----------
    model
        ``DICHOTOMOUS``: P(1) = lower + (upper - lower) logistic(z + d_1). ``GRADED``: P(score >= k)
        = logistic(z + d_k). ``PARTIAL_CREDIT``, which covers the nominal model: P(k) is
        proportional to exp(scoring_k z + d_k), with d_0 = 0.
    slopes
        The slope on each dimension, with any scaling constant D multiplied in.
    intercepts
        d_1, d_2 and so on: one for each score above 0.
    lower, upper
        A dichotomous item's asymptotes. The lower is the guessing parameter.
    scoring
        A nominal item's scoring value for each score from 0; by default 0, 1, 2 and so on.

    Raises
    ------
    InputError
        If the parameters do not fit the model, or are too large to be real.
    """

    model: int
    slopes: Sequence[float]
    intercepts: Sequence[float]
    lower: float = 0.0
    upper: float = 1.0
    scoring: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if not 1 <= len(self.slopes) <= MOST_DIMENSIONS:
            raise InputError(f"an item can have 1 to {MOST_DIMENSIONS} slopes")
        if not 1 <= len(self.intercepts) < MOST_CATEGORIES:
            raise InputError(f"an item can have 2 to {MOST_CATEGORIES} score categories")
        if not any(self.slopes):
            raise InputError("every slope is 0, so the item measures nothing")
        if not all(abs(slope) <= _LARGEST_SLOPE for slope in self.slopes):
            raise InputError(f"a slope must lie between -{_LARGEST_SLOPE} and {_LARGEST_SLOPE}")
        if not all(abs(intercept) <= _LARGEST_INTERCEPT for intercept in self.intercepts):
            raise InputError(
                f"an intercept (slope times difficulty) is beyond {_LARGEST_INTERCEPT}; "
                "is it a code for a missing value?"
            )
        if not 0 <= self.lower < self.upper <= 1:
            raise InputError(
                f"the asymptotes are {self.lower:g} (guessing) and {self.upper:g}; they must be "
                "probabilities, with the first below the second"
            )
        if self.model == DICHOTOMOUS and len(self.intercepts) > 1:
            raise InputError("a dichotomous item has one intercept")
        scores, scoring = len(self.intercepts) + 1, self.scoring
        if scoring is not None and (
            len(scoring) != scores or not 0 < max(scoring) - min(scoring) <= 1000
        ):
            raise InputError(
                f"a nominal item needs {scores} scoring values, which differ by up to 1000"
            )
        if self.model == GRADED and any(a < b for a, b in itertools.pairwise(self.intercepts)):
            raise InputError(
                "a graded item's thresholds are out of order: difficulties must rise, and "
                "intercepts fall"
            )


class Items(NamedTuple):
    """The parameters of a bank's items, as arrays with a row for each item.

    Arrays by score are padded with 0 to the most categories in the bank. `Item` gives the models.

    Attributes
    ----------
    slopes
        A column for each dimension.
    intercepts
        A column for each score; the first is 0.
    scoring
        A column for each score. For partial credit and nominal items, the multiple of z. For graded
        items, ``1 - exp(d_(k+1) - d_k)``, and 1 at either end.
    asymptotes
        Two columns: the lower and the upper asymptote.
    form
        Two columns: the model, and the number of score categories.
    """

    slopes: Floats
    intercepts: Floats
    scoring: Floats
    asymptotes: Floats
    form: Ints

    @classmethod
    def of(cls, items: Sequence[Item]) -> "Items":
        """Gather items into arrays.

        Parameters
        ----------
        items
            At least one, all with the same number of slopes.

        Returns
        -------
        Items
        """
        form = np.array([(item.model, len(item.intercepts) + 1) for item in items], np.int64)
        intercepts, scoring = np.zeros((2, len(items), form[:, 1].max()))
        for i, item in enumerate(items):
            size = form[i, 1]
            intercepts[i, 1:size] = item.intercepts
            if item.model == GRADED:
                # The floor gives a category between tied thresholds its limiting likelihood.
                widths = np.maximum(-np.expm1(np.diff(item.intercepts)), 1e-12)
                scoring[i, :size] = [1, *widths, 1]
            else:
                scoring[i, :size] = item.scoring or range(size)
        slopes = np.array([item.slopes for item in items], float)
        asymptotes = np.array([(item.lower, item.upper) for item in items], float)
        return cls(slopes, intercepts, scoring, asymptotes, form)

    @property
    def dimensions(self) -> int:
        """The number of dimensions of ability."""
        return int(self.slopes.shape[1])

    @property
    def categories(self) -> Ints:
        """Each item's number of score categories."""
        return self.form[:, 1]

    def directions(self) -> Floats:
        """The sign of each item's steepest slope.

        Returns
        -------
        numpy.ndarray
            1 for an item that is keyed with ability, and -1 for a reversed one.
        """
        return np.asarray(
            np.sign(self.slopes[np.arange(len(self.slopes)), np.abs(self.slopes).argmax(1)])
        )

    def difficulties(self) -> Floats:
        """The items' difficulties, each along its own direction (MDIFF in several dimensions).

        Returns
        -------
        numpy.ndarray
            A column for each score above 0: a graded item's thresholds, or a partial credit item's
            steps. It is NaN past an item's highest score.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            steps = np.diff(self.intercepts) / np.diff(self.scoring)
        steps = np.where(self.form[:, :1] == PARTIAL_CREDIT, steps, self.intercepts[:, 1:])
        reached = np.arange(1, self.scoring.shape[1]) < self.form[:, 1:]
        return np.where(reached, -steps / np.linalg.norm(self.slopes, axis=1)[:, None], np.nan)

    def top_score(self, chosen: Ints | list[int]) -> int:
        """The highest summed score on the items in these places."""
        return int(self.categories[chosen].sum()) - len(chosen)

    def take(self, chosen: Ints) -> "Items":
        """Only the items in these places."""
        return Items._make(array[chosen] for array in self)

    def item(self, i: int) -> Item:
        """One item's parameters.

        Parameters
        ----------
        i
            Its place in the bank.

        Returns
        -------
        Item
        """
        model, size = self.form[i].tolist()
        scoring = self.scoring[i, :size].tolist() if model == PARTIAL_CREDIT else None
        slopes, intercepts = self.slopes[i].tolist(), self.intercepts[i, 1:size].tolist()
        lower, upper = self.asymptotes[i].tolist()
        return Item(model, slopes, intercepts, lower, upper, scoring)
