"""The parameters of an item that is not yet written."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import ndtri

from shadowcat.irt.items import Item, Items
from shadowcat.irt.prior import Prior
from shadowcat_solvers.compiled import Floats, Ints

_ENOUGH = 5  # Items to take a median slope from.


def difficulties(items: Items) -> Floats:
    """One difficulty for each item, along its own direction: the mean of those of its steps."""
    steps = items.difficulties()
    known = np.isfinite(steps)
    return np.asarray(np.where(known, steps, 0).sum(1) / known.sum(1))


def direction(item: Item) -> Floats:
    return np.asarray(np.divide(item.slopes, np.linalg.norm(item.slopes)))


def usual(items: Items, like: int, kind: Ints) -> Item:
    """The item ``like``, with the median slope and asymptotes of its kind's items of that model.

    A kind with few items is made up with the bank's median, or a lucky slope would attract orders.
    """
    has_model, norms = (items.form == items.form[like]).all(1), np.linalg.norm(items.slopes, axis=1)
    alike, item = kind[has_model[kind]], items.item(like)
    filling = [np.median(norms[has_model])] * (_ENOUGH - len(alike))
    factor = np.median([*norms[alike], *filling]) / norms[like]
    lower, upper = np.median(items.asymptotes[alike], axis=0).tolist()
    slopes, intercepts = ((factor * np.array(v)).tolist() for v in (item.slopes, item.intercepts))
    return replace(item, slopes=slopes, intercepts=intercepts, lower=lower, upper=upper)


def with_difficulty(item: Item, difficulty: float) -> Item:
    """The same item, with all of its steps moved alike."""
    shift = (difficulties(Items.of([item]))[0] - difficulty) * np.linalg.norm(item.slopes)
    multiples = (
        np.ones(1) if item.scoring is None else np.subtract(item.scoring[1:], item.scoring[0])
    )
    return replace(item, intercepts=(item.intercepts + shift * multiples).tolist())


def missing_difficulties(
    item: Item, present: Floats, count: int, population: Prior, *, take_turns: bool
) -> Floats:
    """Difficulties for so many new items of a kind, whose items have the ``present`` ones.

    Items that ``take_turns`` should together be spread as examinees are. So the present ones take
    the quantiles nearest to them, and the new ones those that are left; otherwise the new ones are
    spread alone. None is over an SD beyond what the kind has, as that may be impossible to write.
    """
    along = direction(item)
    mean, sd = along @ population.mean, np.sqrt(along @ population.covariance @ along)
    sharing = present if take_turns else present[:0]
    total = len(sharing) + count
    wanted = mean + sd * ndtri((np.arange(total) + 0.5) / total)
    taken = linear_sum_assignment(np.abs(sharing[:, None] - wanted) ** 0.5)[1]
    left = np.clip(np.delete(wanted, taken), present.min() - sd, present.max() + sd)
    step = 10 ** np.round(np.log10(sd)) / 2  # No writer can aim more finely.
    return np.asarray((np.clip(left, mean - 2 * sd, mean + 2 * sd) / step).round() * step + 0.0)
