import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from tests.support import small_bank

BANK = small_bank(a1=[3, 1], a2=[4, 0], d=[-10, 0])


def test_mdisc_and_mdiff():
    assert sc.mdisc(BANK).to_dict() == {"I0": 5, "I1": 1}
    assert sc.mdiff(BANK)[1].tolist() == [2, 0]


def test_polytomous_difficulties_are_the_steps_that_were_read():
    rows = {
        "ID": list("abc"),
        "MODEL": ["GPC", "GR", "2PL"],
        "PAR1": 2,
        "PAR2": -1,
        "PAR3": [0.5, 0.5, None],
    }
    bank = sc.Bank.from_frame(pd.DataFrame(rows))
    np.testing.assert_allclose(sc.mdiff(bank), [[-1, 0.5], [-1, 0.5], [-1, np.nan]])
    np.testing.assert_allclose(sc.probabilities(bank, 0).sum(axis=1), 1)


def test_information_by_direction_and_as_a_matrix():
    theta = [2, 1]  # Where the first item has probability one half.
    assert sc.item_information(BANK, theta)["I0"] == pytest.approx(25 / 4)
    assert sc.item_information(BANK, theta, [0, 2]).tolist() == pytest.approx([4, 0])
    np.testing.assert_allclose(sc.test_information(BANK, theta, ["I0"]), [[9 / 4, 3], [3, 4]])
