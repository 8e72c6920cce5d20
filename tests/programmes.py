"""Random small programmes: a random blueprint with segments, conditional rules and a time limit.

Like the blueprint's rules, each part is paired with its meaning in plain Python.
"""

import itertools
from dataclasses import dataclass, field, replace

import numpy as np

import shadowcat as sc
from tests.blueprints import Case, N, whole_shares

NAMES = ["one", "two", "three"]
UNTIL = {
    "GIVEN >= 2": lambda given, estimate: given >= 2,
    "ESTIMATE > 0.3": lambda given, estimate: estimate > 0.3,
    "GIVEN > 2 | !(ESTIMATE >= -0.2)": lambda given, estimate: given > 2 or estimate < -0.2,
}


@dataclass
class Programme(Case):
    segment: list = field(default_factory=lambda: [0] * (N + 2))  # With two field-test items.
    sections: dict = field(default_factory=dict)
    lengths_of: dict = field(default_factory=dict)  # The fewest and the most, by segment.

    def without(self, waived):
        """With the rules of these numbers met by every test."""
        holds = [(lambda t: True) if k in waived else own for k, own in enumerate(self.holds)]
        rules = [sc.Length(1) if k in waived else rule for k, rule in enumerate(self.rules)]
        return replace(self, holds=holds, rules=rules)

    def parts(self, items):
        return [[i for i in items if self.segment[i] == s] for s in range(len(NAMES))]

    def wrong_lengths(self, test):
        sizes = [len(part) for part in self.parts(test)]
        stated = self.lengths_of.items()
        return {f"{NAMES[s]}.length" for s, (low, high) in stated if not low <= sizes[s] <= high}

    def goes_back(self, items):
        return any(self.segment[a] > self.segment[b] for a, b in itertools.pairwise(items))

    def broken(self, test):
        back = {"return to an earlier segment"} if self.goes_back(test) else set()
        return super().broken(test) | self.wrong_lengths(test) | back

    def in_order(self, items):
        return not self.goes_back(items) and all(map(super().in_order, self.parts(items)))

    def can_be_given(self, chosen):
        return not self.wrong_lengths(chosen) and super().can_be_given(chosen)

    def broken_while_held(self, number, beginning):
        """Whether the first items of a test pass an upper bound of that rule."""
        rule = self.rules[number]
        if isinstance(rule, sc.Exclude | sc.Enemies):
            return not self.holds[number](beginning)
        return None  # The meanings of other rules do not tell their two bounds apart.


def plain(case):
    return Programme(**vars(case))


def random_programme(case, seed, field_test):
    rng, programme = np.random.default_rng(seed), plain(case)
    programme.rules, programme.holds = list(case.rules), list(case.holds)
    if rng.random() < 0.75:
        _add_segments(programme, rng, field_test)
    for k, rule in list(enumerate(programme.rules))[1:]:
        own = {"examinees": "BLIND == 1"} if rng.random() < 0.25 else {}
        if rng.random() < 0.3 and not isinstance(rule, sc.Order):
            own["until"] = str(rng.choice(list(UNTIL)))
        programme.rules[k] = replace(rule, **own)
    if rng.random() < 0.4:
        limit = float(rng.uniform(15, 40))
        programme.sections["timing"] = {"expected": "TIME", "limit": limit}
    return programme


def _add_segments(programme, rng, field_test):
    count, passage = int(rng.integers(2, 4)), programme.passage
    units = [own or i for i, own in enumerate(passage)]
    order = rng.permutation(len(distinct := list(dict.fromkeys(units))))
    segment = [int(order[distinct.index(unit)] % count) for unit in units]
    programme.segment = segment = [*segment, segment[0], int(rng.integers(count))]
    stops, stated = rng.random() < 0.5, []
    for s in range(count):
        where = [f"I{i}" for i in range(N + 2 * field_test) if segment[i] == s]
        stated.append({"name": NAMES[s], "where": where})
        if stops or rng.random() < 0.6:
            low = 1 if stops else int(rng.integers(0, 3))
            programme.lengths_of[s] = stated[s]["length"] = (low, low + int(rng.integers(1, 3)))
        if stops and (s == 0 or rng.random() < 0.6):
            stated[s]["stop"] = {"max_se": float(rng.uniform(0.55, 0.85))}
    if field_test and rng.random() < 0.5:
        for s in range(count):
            stated[s]["field_test"] = segment[N:].count(s)
    programme.sections["segments"] = stated

    for k, (rule, holds) in enumerate(zip(programme.rules, programme.holds, strict=True)):
        if isinstance(rule, sc.Order):  # It starts afresh in each segment, or is for one alone.
            only = int(rng.integers(count)) if rng.random() < 0.4 and rule.of == "items" else None
            parts = slice(None) if only is None else slice(only, only + 1)
            programme.rules[k] = replace(rule, segment=None if only is None else NAMES[only])
            programme.holds[k] = lambda t, h=holds, p=parts: all(map(h, programme.parts(t)[p]))
    s, area = int(rng.integers(count)), list(programme.bank.attributes["AREA"].text)

    def of_y(test):
        return sum(area[i] == "y" for i in programme.parts(test)[s])

    if any(area[i] == "y" and segment[i] == s for i in range(N)):
        pairs = [
            (sc.Count('AREA == "y"', min=1, segment=NAMES[s]), lambda t: of_y(t) >= 1),
            (
                sc.Count('AREA == "y"', min="30%", max="60%", segment=NAMES[s]),
                lambda t: of_y(t) in whole_shares(len(programme.parts(t)[s]), 30, 60),
            ),
        ]
        for rule, holds in pairs:
            if rng.random() < 0.4:
                programme.rules.append(rule)
                programme.holds.append(holds)
