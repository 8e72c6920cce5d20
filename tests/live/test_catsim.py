import numpy as np
import pandas as pd
import pytest
from catsim.estimation import NumericalSearchEstimator
from catsim.initialization import FixedPointInitializer
from catsim.item_bank import ItemBank
from catsim.simulation import Simulator
from catsim.stopping import TestLengthStopper as LengthStopper

import shadowcat as sc
from shadowcat.live.catsim import CatsimSelector, bank_from_catsim


def catsim_bank(seed):
    rng = np.random.default_rng(seed)
    return ItemBank(
        np.c_[rng.uniform(0.6, 2, 60), rng.normal(size=60), rng.uniform(0, 0.2, 60), np.ones(60)]
    )


def simulate(items, design):
    simulator = Simulator(items, examinees=6)
    simulator.simulate(
        FixedPointInitializer(0),
        CatsimSelector(design),
        NumericalSearchEstimator(),
        LengthStopper(max_items=30),
    )
    return simulator


def test_catsims_simulator_gets_valid_tests():
    items = catsim_bank(0)
    bank = bank_from_catsim(items, pd.DataFrame({"AREA": [*"xyz"] * 20}))
    design = sc.Design(bank, [sc.Length(9), sc.Count(by="AREA", min=3, max=3)])
    assert [sc.audit(design, test) for test in simulate(items, design).administered_items] == [
        {}
    ] * 6
    with pytest.raises(sc.InputError, match="not those of catsim's bank"):
        simulate(catsim_bank(1), design)


def test_without_rules_it_picks_the_item_that_catsim_finds_most_informative():
    items = catsim_bank(0)
    simulator = simulate(items, sc.Design(bank_from_catsim(items), [sc.Length(5)]))
    for test, estimates in zip(simulator.administered_items, simulator.estimations, strict=True):
        for m, item in enumerate(test):
            information = np.array(items.information(estimates[m]))
            information[test[:m]] = 0
            assert item == information.argmax()
