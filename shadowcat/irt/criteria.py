"""Criteria built on Fisher information at the estimate. Gains are never negative."""

from typing import Protocol

from shadowcat.irt.curves import weights
from shadowcat.irt.items import Items
from shadowcat.irt.likelihood import information
from shadowcat.irt.optimality import determinant_gains
from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Floats


class Criterion(Protocol):
    def gains(self, standing: Standing) -> Floats:
        """What each item of the bank would add if it came next; larger is better."""


class Determinant:
    """D: the gain in the log determinant; in one dimension, Fisher information."""

    def __init__(self, items: Items) -> None:
        self._items = items
        self._squares = items.slopes[:, 0] ** 2 if items.dimensions == 1 else None

    def gains(self, standing: Standing) -> Floats:
        items, theta = self._items, standing.estimate.theta
        w = weights(items, theta)
        if self._squares is not None:
            return w * self._squares
        known = information(items, standing.responses.items, theta, standing.prior.precision)
        return determinant_gains(items, w, known)
