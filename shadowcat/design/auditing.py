"""``audit``, which judges one test."""

from collections.abc import Iterable, Mapping

from shadowcat.blueprint.examinees import attribute_texts
from shadowcat.blueprint.histories import History, HistoryAuditor
from shadowcat.blueprint.lapsing import lapsing_conditions
from shadowcat.delivery.scores import checked_responses
from shadowcat.design.design import Design
from shadowcat.errors import InputError


def audit(
    design: Design,
    test: Iterable[str | int],
    *,
    scores: Iterable[int] | None = None,
    attributes: Mapping[str, object] | None = None,
) -> dict[str, float]:
    """Judge one test against a design's rules.

    Parameters
    ----------
    design
        The design.
    test
        The ids of its items, in the order given; or a mapping of those to their scores.
    scores
        Those of its items. They are needed where rules can lapse, to find when each did from the
        interim estimates under the design's prior.
    attributes
        The examinee's, which are needed where rules are only for some.

    Returns
    -------
    dict
        For each rule that the test breaks, by how much, in the rule's own units. It is empty for a
        valid test.

    Raises
    ------
    InputError
        If the bank lacks one of the items, or scores or attributes are missing.
    """
    if isinstance(test, Mapping) and scores is None:
        scores = test.values()
    ids = [test] if isinstance(test, str) else list(test)
    items, standing = design.bank.places(ids), design.estimation.opening()
    unmatched = design.examinee_rules.unmatched_by(attribute_texts(attributes))
    lapsing = lapsing_conditions(design.blueprint.rules, design.dimensions)
    if lapsing.keys() - unmatched:
        if scores is None:
            raise InputError("scores are needed to judge a rule that has UNTIL")
        standing = design.estimation.replayed(standing, checked_responses(design.bank, ids, scores))
    auditor = HistoryAuditor(design.blueprint, lapsing)
    (missed,), _ = auditor.judge([items], [History(unmatched, items, standing.path)])
    found = zip(auditor.names, missed.tolist(), strict=True)
    return {name: miss for name, miss in found if miss}
