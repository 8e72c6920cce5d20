"""Several forms in one program, each a copy of the compiled blueprint.

Its last column is the worth of the weakest form, lifted so that it is never negative.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.assembly.compiler import compile_blueprint
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.exposure.limits import exempt
from shadowcat.forms.aims import Aim
from shadowcat_solvers import Limits, Program, ProgramBuilder, Solution, open_solver
from shadowcat_solvers.compiled import Bools, Floats, Ints
from shadowcat_solvers.fractional import solve_fractional


class Sharing(NamedTuple):
    """Limits on what forms have in common. What an Include rule forces is outside them."""

    items: int
    passages: int
    overlap: int | None
    pools: bool = False  # Pools share the whole passage of what is forced.


class Block(NamedTuple):
    """One form; or, unless it is ``whole``, the average of several ``forms``, in fractions."""

    aim: Aim
    forms: int = 1
    whole: bool = True


class Relaxed(NamedTuple):
    bound: float
    appeal: Floats  # Of each item: 0 where it is used, and below that by its reduced cost.
    prices: Floats  # What the first form's use of each column costs the others.
    gains: Floats  # And what it gains that form, with its terms weighed by how hard they bind.


class Joint(NamedTuple):
    program: Program
    kept: Ints  # The compiled columns that each block has, in order.
    blocks: Sequence[Block]
    lift: float

    @property
    def objective(self) -> Floats:
        return np.append(np.zeros(len(self.program.upper) - 1), 1)

    def forms(self, answer: Solution, width: int) -> list[Floats]:
        if answer.point is None:
            return []
        values = np.bincount(*answer.point, len(self.program.upper)).astype(float)
        return list(self.by_block(values, width))

    def by_block(self, values: Floats, width: int, absent: float = 0) -> Floats:
        found = np.full((len(self.blocks), width), absent, float)
        found[:, self.kept] = values[: len(self.kept) * len(self.blocks)].reshape(
            len(self.blocks), -1
        )
        return found


class Model:
    """A form is given by its value in each compiled column."""

    def __init__(self, blueprint: Blueprint, sharing: Sharing) -> None:
        self.blueprint = blueprint
        self.sharing = sharing
        self.n = len(blueprint.bank)
        compiled = compile_blueprint(blueprint)
        self.usable = compiled.usable(blueprint.bank)
        self._base = compiled.program
        self._round = compiled.round()
        self._prices = compiled.prices
        self.width = len(self._prices)
        self._shared = ~exempt(blueprint, mates=sharing.pools)

    @property
    def rows(self) -> int:
        return len(self._base.row_names)

    def tidied(self, form: Floats) -> Floats:
        """With the least slack on its soft rules, which a solve ensures only for the weakest."""
        if not self._prices.any():
            return form
        lower, upper = self._round.lower.copy(), self._round.upper.copy()
        lower[: self.n] = upper[: self.n] = form[: self.n]
        point = (
            open_solver("auto", self._base)
            .solve(self._round._replace(lower=lower, upper=upper), Limits(0))
            .point
        )
        return form if point is None else np.bincount(*point, self.width).astype(float)

    def worth(self, aim: Aim, form: Floats) -> float:
        return float((aim.amounts @ form[: self.n] + aim.constants).min() - self._prices @ form)

    def join(
        self, blocks: Sequence[Block], settled: Sequence[Floats], among: Bools | None = None
    ) -> Joint:
        """Beside the forms that are ``settled``, and using only the items ``among`` these."""
        size, bank = len(self._shared), self.blueprint.bank
        limits = np.repeat(self.sharing[:2], [self.n, bank.passage_count])
        room = np.where(self._shared, limits - sum(form[:size] for form in settled), np.inf)
        upper = self._round.upper.copy()
        upper[:size] *= room > 0.5
        upper[: self.n] *= (True if among is None else among) & (
            np.append(upper[self.n : size], 1)[bank.passage] > 0
        )
        upper[self.n : size] *= (
            np.bincount(bank.passage + 1, upper[: self.n], size - self.n + 1)[1:] > 0
        )
        kept, builder = np.flatnonzero(upper), ProgramBuilder()
        places = np.arange(len(blocks) * len(kept)).reshape(len(blocks), len(kept))
        builder.add_columns(places.size)
        counts = np.array([block.forms for block in blocks])
        for k in np.flatnonzero(room[kept[kept < size]] < counts.sum()).tolist():
            builder.add_row("forms.max_use", places[:, k], counts, upper=room[kept[k]])
        if self.sharing.overlap is not None:
            self._limit_overlap(builder, places, counts, kept, settled, room)

        terms = [
            np.pad(b.aim.amounts, [(0, 0), (0, self.width - self.n)])[:, kept] - self._prices[kept]
            for b in blocks
        ]
        pairs = list(zip(terms, blocks, strict=True))
        most = min(self.most_items, len(kept))
        lift = max(
            -(_least(t, upper[kept], kept < self.n, most) + b.aim.constants).min() for t, b in pairs
        )
        lift = max(lift, 0.0)
        top = min(
            (b.aim.constants - _least(-t, upper[kept], kept < self.n, most)).min() for t, b in pairs
        )
        (worth,) = builder.add_columns(1, upper=max(top + lift, 0.0), binary=False)
        for own, (amounts, block) in zip(places, pairs, strict=True):
            for row, constant in zip(amounts, block.aim.constants, strict=True):
                builder.add_row(
                    "forms.objective", np.append(own, worth), np.append(row, -1), -constant - lift
                )
        return Joint(
            self._with_copies(builder.build(), blocks, kept, upper[kept]), kept, blocks, lift
        )

    @property
    def most_items(self) -> int:
        return int(self.blueprint.lengths[-1]) if self.blueprint.lengths else 0

    def _limit_overlap(
        self,
        builder: ProgramBuilder,
        places: Ints,
        counts: Ints,
        kept: Ints,
        settled: Sequence[Floats],
        room: Floats,
    ) -> None:
        most, name = self.sharing.overlap or 0, "forms.max_overlap"
        items = kept[kept < self.n]
        counted = np.flatnonzero(self._shared[items])
        for form, own in itertools.product(settled, places):
            builder.add_row(name, own[counted], form[items[counted]], upper=most)
        # An item in u of some forms is in u (u - 1) / 2 of their pairs, which these lines bound
        # from below. For two whole forms that is exact.
        singles = list(itertools.combinations(np.flatnonzero(counts == 1).tolist(), 2))
        everyone = [tuple(range(len(counts)))] if counts.max() > 1 else []
        for group in map(list, singles + everyone):
            total, pairs = int(counts[group].sum()), []
            for k in counted.tolist():
                if (uses := int(min(total, room[items[k]]))) > 1:
                    pairs += builder.add_columns(
                        1, upper=uses * (uses - 1) / 2, binary=False
                    ).tolist()
                for u in range(1, uses):
                    columns = np.append(places[group, k], pairs[-1])
                    amounts = np.append(u * counts[group], -1)
                    builder.add_row(name, columns, amounts, upper=u * (u + 1) / 2)
            builder.add_row(name, pairs, 1, upper=most * total * (total - 1) / 2)

    def _with_copies(
        self, links: Program, blocks: Sequence[Block], kept: Ints, upper: Floats
    ) -> Program:
        matrix, (_, _, _, low, high) = self._base.matrix[:, kept], self._round
        binding = (matrix.minimum(0) @ upper < low) | (matrix.maximum(0) @ upper > high)
        rows, copies = np.flatnonzero(binding), len(blocks)
        own = sparse.block_diag([matrix[rows]] * copies, format="csr")
        own.resize((own.shape[0], len(links.upper)))
        rest = slice(copies * len(kept), None)
        return Program(
            sparse.csr_array(sparse.vstack([own, links.matrix])),
            np.append(np.tile(low[rows], copies), links.row_lower),
            np.append(np.tile(high[rows], copies), links.row_upper),
            tuple(self._base.row_names[row] for row in rows) * copies + links.row_names,
            np.append(np.tile(upper, copies), links.upper[rest]),
            np.concatenate(
                [*(self._base.binary[kept] & b.whole for b in blocks), links.binary[rest]]
            ),
            np.append(np.tile(self._base.priority[kept], copies), links.priority[rest]),
        )

    def relaxed(self, aims: Sequence[Aim], settled: Sequence[Floats] = ()) -> Relaxed | None:
        """None if even fractions of items cannot make these forms."""
        joint = self.join(averaged(aims), settled)
        program = joint.program
        if (best := solve_fractional(program.matrix, program.round(joint.objective))) is None:
            return None

        def charged(kind: str) -> Floats:
            """What the rows of this kind charge the first form for each column."""
            duals = best.duals * [name.startswith(kind) for name in program.row_names]
            return np.asarray(joint.by_block(duals @ program.matrix, self.width)[0])

        appeal = np.where(best.values > 1e-7, 0, -best.losses - 1e-9)
        appeal = joint.by_block(appeal, self.width, -np.inf).max(0)[: self.n]
        return Relaxed(
            best.worth - joint.lift, appeal, charged("forms.max_"), -charged("forms.objective")
        )


def averaged(aims: Sequence[Aim]) -> list[Block]:
    """Forms with one aim are alike in the relaxation, so one block can stand for them all."""
    return [Block(aim, aims.count(aim), whole=False) for aim in dict.fromkeys(aims)]


def _least(terms: Floats, upper: Floats, is_item: Bools, most: int) -> Floats:
    """What each row comes to at the lowest, with at most this many items."""
    losses = np.minimum(terms, 0) * upper
    return np.asarray(np.sort(losses[:, is_item])[:, :most].sum(1) + losses[:, ~is_item].sum(1))
