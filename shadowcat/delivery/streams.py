"""Random numbers. Each examinee and purpose has a stream of its own, so none affects another."""

from collections.abc import Iterator, Mapping

import numpy as np

from shadowcat.attributes import Column
from shadowcat.blueprint.examinees import attribute_column
from shadowcat.irt.curves import draw_scores
from shadowcat.irt.items import Items
from shadowcat.irt.prior import Prior
from shadowcat_solvers.compiled import Floats, Ints

ABILITIES, RESPONSES, EXPOSURE, ALLOTMENT, FIELD_TEST, TIMES, ATTRIBUTES = range(7)
_MOST_DRAWN = 50_000  # Scores at once. Drawing for several examinees together vectorises.


def stream(seed: int, purpose: int, examinee: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, examinee)))


def drawn_abilities(population: Prior, count: int, seed: int) -> Floats:
    """The true abilities of simulated examinees, a row for each."""
    normal = stream(seed, ABILITIES).standard_normal((count, len(population.mean)))
    return np.asarray(population.mean + normal @ np.linalg.cholesky(population.covariance).T)


def drawn_attributes(
    shares: Mapping[str, Mapping[str, float]] | None, count: int, seed: int
) -> list[Column]:
    """The attributes of simulated examinees, drawn independently by each value's share."""
    columns = []
    for number, (name, own) in enumerate((shares or {}).items()):
        bounds = np.cumsum(list(own.values()))
        which = bounds.searchsorted(
            bounds[-1] * stream(seed, ATTRIBUTES, number).random(count), "right"
        )
        columns.append(attribute_column(name, np.array(list(own), object)[which].tolist()))
    return columns


def drawn_scores(
    items: Items, abilities: Floats, seed: int, first: int, places: Ints | None = None
) -> Iterator[Ints]:
    """What each examinee would score on every item, whenever it came. They count from ``first``.

    ``places`` says which of an examinee's random numbers each item takes; by default, the next.
    """
    count = len(items.form) if places is None else int(places.max()) + 1
    at_once = int(np.clip(_MOST_DRAWN // count, 1, 32))
    for start in range(0, len(abilities), at_once):
        own = abilities[start : start + at_once]
        uniforms = np.empty((len(own), count))
        for number, row in enumerate(uniforms, first + start):
            stream(seed, RESPONSES, number).random(out=row)
        yield from draw_scores(items, own, uniforms if places is None else uniforms.take(places, 1))
