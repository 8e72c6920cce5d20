from dataclasses import replace

import numpy as np
import pytest

import shadowcat as sc
from tests.blueprints import N, random_case
from tests.support import small_bank


def test_a_conflict_is_real_and_needs_each_of_its_rules():
    seen = 0
    for seed in range(60):
        case = random_case(seed, density=0.5)
        found = sc.check(sc.Design(case.bank, case.rules))
        assert found.feasible == bool(case.valid_sets())
        named = [int(id_[1:]) - 1 for id_ in found.conflict]
        seen += bool(named)
        for dropped in [None, *named] if named else []:
            kept = [k for k in named if k != dropped]
            part = replace(
                case,
                rules=[case.rules[k] for k in kept],
                holds=[case.holds[k] for k in kept],
                lengths=case.lengths if 0 in kept else range(1, N + 1),
            )
            assert bool(part.has_valid_set()) == (dropped is not None)
    assert seen > 8


def test_a_search_that_times_out_is_not_called_infeasible():
    rng = np.random.default_rng(1)
    amounts = {f"W{k}": rng.integers(1, 1000, 40) for k in range(4)}
    hidden = rng.permutation(40)[:20]
    rules = [sc.Sum(name, min=w[hidden].sum(), max=w[hidden].sum()) for name, w in amounts.items()]
    design = sc.Design(small_bank(**amounts), [sc.Length(20), *rules], solver={"nodes": 1})
    with pytest.raises(sc.LimitError, match="timed out"):
        sc.check(design)
