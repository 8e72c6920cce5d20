import numpy as np
import pytest

import shadowcat as sc
from shadowcat.delivery import sharing
from shadowcat.delivery.state import Examinee
from shadowcat.design.preparation import PreparedDesign
from tests.support import small_bank


@pytest.mark.parametrize(("most", "fewest_spared"), [(10_000, 0.7), (10, 0.3)])
def test_sharing_spares_rounds_and_changes_no_test(monkeypatch, most, fewest_spared):
    monkeypatch.setattr(sharing, "_MOST_SHARED", most)
    design, rng = sc.Design(small_bank(60), [sc.Length(7)]), np.random.default_rng(0)
    stepper, choices = PreparedDesign(design).stepper, []
    # A start of their own, even the usual one, keeps an examinee from sharing.
    examinees = Examinee(), Examinee(start=design.prior.mean)
    for number, scores in enumerate(rng.integers(2, size=(150, 60))):
        shared, alone = ([*stepper.simulated(e, 0, number, None, scores)] for e in examinees)
        assert [state.item for state in shared] == [state.item for state in alone]
        assert [s.standing.estimate.theta for s in shared] == [
            s.standing.estimate.theta for s in alone
        ]
        choices += [state.choice for state in shared[:-1]]
    assert 1 - len(set(map(id, choices))) / len(choices) > fewest_spared
    assert len(stepper._by_choice) <= most
