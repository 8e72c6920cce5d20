"""The rows of responses.csv, for finished tests."""

from collections.abc import Sequence

import numpy as np

from shadowcat.delivery.state import State
from shadowcat.design.design import Design
from shadowcat.scoring.reporting import Columns, by_dimension, stacked
from shadowcat.selection.refresh import Refresh
from shadowcat_solvers.compiled import Floats, Ints


def interim_of(design: Design, ends: Sequence[State]) -> tuple[Floats, Floats]:
    """The estimate and its error after each scored response."""
    steps = [estimate for state in ends for estimate in state.standing.path[1:]]
    thetas, covariances = stacked(steps, design.bank.dimensions)
    return thetas, np.sqrt(covariances.diagonal(0, 1, 2))


def response_columns(
    design: Design,
    labels: Sequence[str],
    ends: Sequence[State],
    interim: tuple[Floats, Floats],
    *,
    recorded: bool = True,
) -> Columns:
    """The columns of responses.csv, with a row for each item answered.

    An item without parameters has no simulated score, so it is blank unless ``recorded``.
    """
    items, scores = map(np.concatenate, zip(*(end.standing.responses for end in ends), strict=True))
    lengths = np.array([len(end.standing.responses.items) for end in ends])
    measured = by_dimension("estimate", design.dimensions, interim[0])
    measured |= by_dimension("se", design.dimensions, interim[1])
    if any(end.sequence.replacements for end in ends):
        # A replacement stands in the skipped item's place, but was answered later.
        given = np.concatenate([end.sequence.given for end in ends])
        people = np.repeat(np.arange(len(ends)), lengths)
        answered_at = np.lexsort((given, people))[np.lexsort((items, people)).argsort()]
        measured = {name: column[answered_at] for name, column in measured.items()}
    selection = design.settings.selection
    if selection.stages and selection.method == "shadow":
        begins = map(Refresh(selection.refresh, None, True).scheduled, range(1, lengths.max()))
        positions = _positions(lengths)
        is_first = np.array([True, *begins])[positions - 1]
        is_first[1:] |= np.diff(design.blueprint.order.segment[items]) != 0
        stages = is_first.cumsum()
        measured["stage"] = stages - np.repeat(stages[positions == 1], lengths[lengths > 0]) + 1
    elif design.gives_panels:
        measured["stage"] = np.array([stage + 1 for end in ends for stage in end.route()[2]], int)

    if design.field_test is not None:
        # An unscored item leaves the estimate as it was.
        starts = (lengths.cumsum() - lengths).tolist()
        answered = [
            [extra for extra in end.sequence.unscored if extra.score is not None] for end in ends
        ]
        extras = [
            (start, *extra) for start, own in zip(starts, answered, strict=True) for extra in own
        ]
        start, item, after, score = np.array(extras, float).reshape(-1, 4).T
        at, item = (start + after).astype(int), item.astype(int)
        score = np.where(design.bank.calibrated[item] | recorded, score, np.nan)
        source = np.insert(np.arange(len(items)), at, np.where(after > 0, at - 1, -1))
        measured = {name: np.append(column, np.nan)[source] for name, column in measured.items()}
        measured["scored"] = np.insert(np.ones(len(items), bool), at, False)
        items = np.insert(items, at, item)
        scores = np.insert(scores.astype(float), at, score)
        lengths += list(map(len, answered))
    measured |= design.blueprint.segment_column(items)
    if design.timing is not None:
        times = (dict(end.clock.seconds if end.clock else ()) for end in ends)
        each = zip(times, np.split(items, lengths.cumsum()[:-1]), strict=True)
        seconds = [own.get(item, np.nan) for own, test in each for item in test.tolist()]
        measured["seconds"] = np.array(seconds, float)
    return {
        "examinee": np.repeat(np.array(labels, object), lengths),
        "position": _positions(lengths),
        "item": design.bank.id_array[items],
        "score": scores,
        **measured,
    }


def _positions(lengths: Ints) -> Ints:
    return np.asarray(np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths) + 1)
