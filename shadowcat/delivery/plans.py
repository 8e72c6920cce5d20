"""The rest of a test as it is planned now, in an order in which it could be given."""

import numpy as np

from shadowcat.delivery.state import State
from shadowcat.delivery.stepper import Stepper
from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice
from shadowcat.selection.sequence import deliverable


def rest_of_plan(stepper: Stepper, state: State) -> list[int]:
    """The scored items that would follow the present stage if the test adapted no further.

    They are those of the shadow test. A method that has no plan is run forward on the present
    estimate, up to the first whole test.
    """
    if (choice := state.choice) is None:
        return []
    coming = list(choice.stage or [choice.item])
    if len(choice.planned):
        coming += _in_order(stepper, state, choice, coming)
    else:
        coming += _run_forward(stepper, state, choice, coming)
    pool, stage = state.offer.pool, state.stage
    return [item for item in coming if item not in stage and (pool is None or pool[item])]


def _in_order(stepper: Stepper, state: State, choice: Choice, first: list[int]) -> list[int]:
    sequence = stepper.design.bank.passage, stepper.design.blueprint.rank
    given = np.append(state.standing.responses.items, first)
    planned, start = np.array(choice.planned, np.int64), len(given)
    while len(candidates := deliverable(*sequence, given, state.offer.known, planned)):
        given = np.append(given, candidates[0])
    return list(map(int, given[start:]))


def _run_forward(stepper: Stepper, state: State, choice: Choice, first: list[int]) -> list[int]:
    standing, found = state.standing, list[int]()
    for item in first:
        standing = _supposing(standing, item)
    while (count := len(standing.responses.items)) < stepper.lengths[-1]:
        if count >= stepper.lengths.start and stepper.method.may_stop(standing, choice):
            break
        if (following := stepper.method.select(standing, state.offer, choice)) is None:
            break
        choice = following
        found.append(int(choice.item))
        standing = _supposing(standing, choice.item)
    return found


def _supposing(standing: Standing, item: int) -> Standing:
    """Scores alternate, so that a criterion which reads them stays near the present estimate."""
    responses, prior, path = standing
    return Standing(responses.plus(item, len(responses.items) % 2), prior, (*path, path[-1]))
