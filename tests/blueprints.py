"""Random small blueprints, each rule paired with its meaning in plain Python."""

import itertools
from dataclasses import dataclass

import numpy as np

import shadowcat as sc
from tests.support import small_bank

N = 11


@dataclass
class Case:
    bank: sc.Bank
    rules: list
    holds: list  # For each rule, whether a sequence of item numbers meets it.
    passage: list
    lengths: range

    def broken(self, test):
        found = {f"C{k + 1}" for k, holds in enumerate(self.holds) if not holds(test)}
        blocks = [s for s, _ in itertools.groupby(self.passage[i] for i in test) if s]
        return found | ({"split passage"} if len(blocks) > len(set(blocks)) else set())

    def deliverable(self, test):
        """Valid, and with lone items last if the passages have an order."""
        return not self.broken(test) and self.in_order(test)

    def in_order(self, items):
        orders = [
            (r, h) for r, h in zip(self.rules, self.holds, strict=True) if isinstance(r, sc.Order)
        ]
        alone = [not self.passage[i] for i in items]
        return all(
            holds(items) and (r.of == "items" or alone == sorted(alone)) for r, holds in orders
        )

    def can_be_given(self, chosen):
        orders = [isinstance(rule, sc.Order) for rule in self.rules]
        if not all(holds(chosen) for holds, o in zip(self.holds, orders, strict=True) if not o):
            return False
        return any(not self.broken(test) for test in itertools.permutations(chosen))

    def sets(self):
        return (s for n in self.lengths for s in itertools.combinations(range(N), n))

    def valid_sets(self):
        return list(filter(self.can_be_given, self.sets()))

    def has_valid_set(self):
        return any(map(self.can_be_given, self.sets()))


def whole_shares(length, low, high):
    """The counts within two percentages of a length; if there are none, those on either side."""
    within = [n for n in range(length + 1) if low * length <= 100 * n <= high * length]
    return within or [low * length // 100, low * length // 100 + 1]


def random_case(seed, variable=False, density=0.27):
    rng = np.random.default_rng(seed)
    passage = ["P0"] * 3 + ["P1"] * 3 + ["P2"] * 2 + [""] * 3 if rng.random() < 0.6 else [""] * N
    area = list(rng.permutation(list("xxxxyyyyzzz")))
    time, key = rng.uniform(1, 9, N).round(1), rng.integers(1, 4, N)
    words = {"P0": 3, "P1": 5, "P2": 8}
    turn = dict(zip(["P0", "P1", "P2"], rng.integers(1, 3, 3), strict=True))
    table = {"STID": list(words), "WORDS": list(words.values()), "TURN": list(turn.values())}
    bank = small_bank(
        seed=seed,
        passages=table if passage[0] else None,
        STID=passage,
        AREA=area,
        TIME=time,
        KEY=key,
    )
    longest = int(rng.integers(3, 6))
    lengths = range(2 if variable else longest, longest + 1)
    three = rng.choice(N, 3, replace=False).tolist()
    ids, low = [f"I{i}" for i in three], int(rng.integers(0, 3))

    def count(test, value):
        return sum(area[i] == value for i in test)

    def used(test):
        return [s for s in dict.fromkeys(passage[i] for i in test) if s]

    def rising(keys):
        return list(keys) == sorted(keys)

    def of_x(test):
        return [time[i] for i in test if area[i] == "x"] or [5]

    pairs = [
        (sc.Count('AREA == "x"', min=low, max=low + 1), lambda t: low <= count(t, "x") <= low + 1),
        (sc.Count(by="AREA", min=1, max=2), lambda t: all(1 <= count(t, v) <= 2 for v in "xyz")),
        (
            sc.Count('AREA == "y"', min="40%", max="50%"),
            lambda t: count(t, "y") in whole_shares(len(t), 40, 50),
        ),
        (sc.Sum("TIME", min=12, max=19), lambda t: 12 - 1e-9 <= sum(time[list(t)]) <= 19 + 1e-9),
        (
            sc.Mean("TIME", 'AREA == "x"', min=4, max=6),
            lambda t: abs(np.mean(of_x(t)) - 5) <= 1 + 1e-9,
        ),
        (sc.Include(ids[:1]), lambda t: three[0] in t),
        (sc.Exclude("TIME > 7.5"), lambda t: all(time[i] <= 7.5 for i in t)),
        (sc.Enemies(ids), lambda t: len({*three} & {*t}) <= 1),
        (sc.Enemies(["I0", "I9"]), lambda t: not {0, 9} <= {*t}),
        (sc.AllOrNone(["I4", "I10"]), lambda t: (4 in t) == (10 in t)),
        (sc.Order("KEY"), lambda t: rising(key[list(t)])),
    ]
    if passage[0]:
        pairs += [
            (sc.Count(of="passages", min=1, max=2), lambda t: 1 <= len(used(t)) <= 2),
            (
                sc.PerPassage(min=2, max=2 + low % 2),
                lambda t: all(
                    2 <= [passage[i] for i in t].count(s) <= 2 + low % 2 for s in used(t)
                ),
            ),
            (sc.Sum("WORDS", of="passages", max=9), lambda t: sum(map(words.get, used(t))) <= 9),
            (sc.Enemies(["P0", "P1"], of="passages"), lambda t: not {"P0", "P1"} <= {*used(t)}),
            (sc.Include(["P2"], of="passages"), lambda t: "P2" in used(t)),
            (sc.Exclude(["P1"], of="passages"), lambda t: "P1" not in used(t)),
            (
                sc.AllOrNone(["P0", "P2"], of="passages"),
                lambda t: ("P0" in used(t)) == ("P2" in used(t)),
            ),
            (
                sc.Order("TURN", of="passages"),
                lambda t: rising([turn[passage[i]] for i in t if passage[i]]),
            ),
        ]
    chosen = [
        pair for pair in pairs if rng.random() < (0.5 if isinstance(pair[0], sc.Order) else density)
    ]
    if sum(isinstance(rule, sc.Order) for rule, _ in chosen) == 2:
        chosen.pop()
    chosen.insert(0, (sc.Length(min=lengths[0], max=longest), lambda t: len(t) in lengths))
    return Case(bank, *map(list, zip(*chosen, strict=True)), passage, lengths)


def numbers(test):
    return [int(id_[1:]) for id_ in test]
