"""A design, made ready to give live tests."""

import copy
from collections.abc import Iterable, Mapping
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from shadowcat.blueprint.members import Where
from shadowcat.delivery.configuration import OFF_SCALE
from shadowcat.delivery.design import Design, require_design
from shadowcat.delivery.examinee import Examinee
from shadowcat.delivery.format_1 import format_1_design
from shadowcat.delivery.restrictions import items_where, require_test
from shadowcat.delivery.state import State
from shadowcat.delivery.stepper import Stepper
from shadowcat.errors import InfeasibleError, InputError, prefixed, warn
from shadowcat.exposure.control import Control
from shadowcat.exposure.offer import Offer
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.global_criteria import Averaged
from shadowcat.irt.likelihood import Responses, information
from shadowcat.irt.prior import Prior, per_dimension
from shadowcat.irt.standing import Standing
from shadowcat.live.counting import Counter
from shadowcat.live.saved import Header, load
from shadowcat.live.session import Session, checked_score
from shadowcat.live.store import MemoryStore, Store
from shadowcat.simulation.cohort import FIELD_TEST, stream, whole
from shadowcat.simulation.runner import calibrate
from shadowcat.simulation.workers import Prepared, Workers, warm_up
from shadowcat_solvers.compiled import Bools


class Engine:
    """One engine serves any number of sessions and threads.

    Without a ``seed``, random choices are unpredictable, as they should be in a real test.
    """

    def __init__(
        self, design: Design, *, store: Store | None = None, seed: int | None = None
    ) -> None:
        self.design = require_design(design)
        self.store = MemoryStore() if store is None else store
        self._refusal: InfeasibleError | None = None
        self._earlier = cache(partial(Stepper, earlier := format_1_design(design), live=True))
        try:
            self.stepper = Stepper(design, live=True)
        except InfeasibleError as error:
            if earlier is design:
                raise
            try:
                self.stepper, self._refusal = self._earlier(), error
            except InfeasibleError:
                raise error from None
            warn(f"this engine can only resume sessions that were saved in format 1. {error}")
        seed = None if seed is None else whole("the seed", seed, 0, 2**63 - 1)
        chances = design.chances
        if design.settings.exposure.method == "sympson-hetter" and chances is None:
            chances = calibrate(Prepared(self.stepper.design), Workers())
        method = design.exposure_method(self.stepper.lengths[-1], chances)
        self.control = None if method is None else Control(method)
        self._fingerprints = design.fingerprint, earlier.fingerprint
        self.counter = Counter(self.stepper, self.control, self.store, seed, design.fingerprint)
        self.counter.require_own_store()
        warm_up(self.stepper)

    def start(
        self,
        label: str | int = "",
        *,
        pool: Where | None = None,
        avoid: Where | None = None,
        answered: Mapping[str, int] | None = None,
        prior_mean: ArrayLike | None = None,
        prior_covariance: ArrayLike | None = None,
        estimate: ArrayLike | None = None,
    ) -> Session:
        """Begin a test. If ``pool`` or ``answered`` leaves no valid one, raise the conflict."""
        design, bank, prior = self._open_design(), self.design.bank, None
        if prior_mean is not None or prior_covariance is not None:
            with prefixed("the prior: "):
                prior = Prior.of(
                    bank.dimensions,
                    design.prior.mean if prior_mean is None else prior_mean,
                    design.prior.covariance if prior_covariance is None else prior_covariance,
                )
            if design.off_scale(prior.mean):
                raise InputError(f"the prior's mean {OFF_SCALE}")
        if answered is not None and not hasattr(answered, "items"):
            raise InputError("answered must map ids to scores")
        earlier = {} if answered is None else dict(answered.items())
        known = self._responses(earlier, earlier.values())
        outside = self._outside(pool)
        avoided = None if avoid is None else items_where("avoid", avoid, bank, retired=True)
        theta = None if estimate is None else per_dimension("estimate", estimate, bank.dimensions)
        if theta is not None and design.off_scale(theta):
            raise InputError(f"the estimate {OFF_SCALE}")
        if outside or len(known.items):
            require_test(self.stepper.prober, outside, known.items)
        usable = ~np.any(list(outside.values()), axis=0) if outside else None
        examinee = Examinee(prior, theta, usable, avoided, known if len(known.items) else None)

        def first_step(header: Header, offer: Offer) -> State:
            trials = None
            if design.field_test is not None:
                rng = stream(header.seed, FIELD_TEST, header.number)
                trials = design.field_test.deal(header.number, rng)
            return self.stepper.start(examinee, None if self.control is None else offer, trials)

        header, state = self.counter.start(str(label), first_step)
        if state.item is None:
            self.counter.finish(header, state)
        return Session(self, header, state, [], [])

    def using(self, store: Store) -> "Engine":
        """The same engine on another store. It costs next to nothing."""
        other = copy.copy(self)
        other.store, other.counter = store, copy.copy(self.counter)
        other.counter.store = store
        return other

    def resume(self, saved: str | bytes) -> Session:
        """Go on from ``Session.to_json``, in any process that has the same design."""
        return Session(self, *self.load(saved))

    def load(self, saved: str | bytes) -> tuple[Header, State, list[int], list[int]]:
        # The parts of a saved session, for an export that needs its whole state.
        return load(self.stepper, self.control, self._fingerprints, saved)

    def stepper_of(self, header: Header) -> Stepper:
        # A session is finished and judged under the rules that it began with.
        return self._earlier() if header.format_1_rules else self.stepper

    def withdraw(self, item: str | int) -> None:
        """Take an item out of every test, running or to come. Answers already given stand."""
        self.store.withdraw(self.design.bank.ids[self.design.bank.places([item])[0]])

    def select(
        self,
        given: Iterable[str | int] = (),
        estimate: ArrayLike | None = None,
        *,
        scores: Iterable[int] | None = None,
        pool: Where | None = None,
    ) -> str | None:
        """The next id, for a host that keeps its own state; None if the test can take no more."""
        design = self._open_design()
        given = [given] if isinstance(given, str) else list(given)
        if design.field_test is not None:
            raise InputError("a field test needs sessions; use start()")
        if (
            scores is None
            and given
            and (estimate is None or isinstance(design.criterion, Averaged))
        ):
            raise InputError(
                "scores are needed without an estimate, and by a criterion that averages"
            )
        responses = self._responses(given, [0] * len(given) if scores is None else scores)
        if len(given) >= self.stepper.lengths[-1]:
            return None
        prior = design.prior
        current = design.opening().estimate
        if estimate is not None:
            theta = per_dimension("estimate", estimate, design.bank.dimensions)
            known = information(design.bank.items, responses.items, theta, prior.precision)
            current = Estimate(theta, np.linalg.inv(known).astype(float))
        elif given:
            current = design.interim(responses, prior, current.theta)
        offer = self.counter.offer_once(responses.items)
        outside = self._outside(pool)
        for items in outside.values():
            offer = offer.without(items)
        choice = self.stepper.method.select(Standing(responses, prior, (current,)), offer, None)
        stuck = len(given) < self.stepper.lengths.start if choice is None else not choice.valid
        if stuck or (outside and not given):
            require_test(self.stepper.prober, outside, responses.items)
        if choice is None:
            return None
        self.counter.count_once(responses.items, choice.item)
        return design.bank.ids[choice.item]

    def withdrawn(self) -> Bools | None:
        """Over the bank's items; None if there are none."""
        ids = self.store.withdrawn()
        return items_where("withdrawn", list(ids), self.design.bank) if ids else None

    def _open_design(self) -> Design:
        if self._refusal is not None:
            raise copy.copy(self._refusal)
        return self.design

    def _outside(self, pool: Where | None) -> dict[str, Bools]:
        found = {} if pool is None else {"pool": ~items_where("pool", pool, self.design.bank)}
        return (
            found if (withdrawn := self.withdrawn()) is None else found | {"withdrawn": withdrawn}
        )

    def _responses(self, ids: Iterable[str | int], scores: Iterable[int]) -> Responses:
        bank, scores = self.design.bank, list(scores)
        items = bank.places(ids)
        if not len(set(items.tolist())) == len(items) == len(scores):
            raise InputError("the items must all differ, and have one score each")
        if not (scored := bank.attributes.scored[items]).all():
            raise InputError(f"{bank.ids[items[scored.argmin()]]} is a field-test item")
        checked = [checked_score(bank, *pair) for pair in zip(items.tolist(), scores, strict=True)]
        return Responses(items, np.array(checked, np.int64))

    def __repr__(self) -> str:
        return f"<Engine for {self.design!r}>"
