"""Replies to a session: the items they list, the figures they carry, and the answers they admit."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from shadowcat.design.design import Design
from shadowcat.formats.qti.identifiers import from_wire, to_wire
from shadowcat.formats.qti.results import outcomes
from shadowcat.live.session import Session
from shadowcat.scoring.reporting import by_dimension
from shadowcat.service.errors import Refusal

Outcome = tuple[str, str, str]  # Its identifier, base type and text.
_READERS: dict[str, Callable[[str], Any]] = {
    "float": float,
    "integer": int,
    "boolean": lambda text: text == "true",
    "string": str,
}
_BLANK = ""  # The base type stored for a figure that has no value.


class Reply(NamedTuple):
    """A reply, as it is stored. Items are named as on the wire.

    A repeated request gets the same reply, and a finished test keeps these figures whatever a
    later version would make of its answers. It is stored as a list, so new fields go last.
    """

    session: str
    step: int
    time: float
    items: list[str]  # Those awaiting an answer; none once the test is over.
    outcomes: list[Outcome]
    lapsed: list[str]  # Items offered earlier, but withdrawn before their answers came.
    rest: Sequence[str] = ()  # The planned items that are listed after those awaited.
    earlier: Sequence[Sequence[str]] = ()  # What is left of lists that a client may still follow.
    unsent: Sequence[Outcome] = ()  # The other figures of a finished test, for the export.
    violations: dict[str, float] | None = None  # Of a finished test; format 1 kept only VALID.

    def lists(self) -> list[Sequence[str]]:
        """Return each order in which the client may be giving items."""
        return [[*self.items, *self.rest], *self.earlier]

    def in_order(self, new: Sequence[str], withdrawn: Sequence[str]) -> list[str]:
        """Sort newly answered items as they were listed; refuse unless a list begins with them."""
        for listed in self.lists():
            # A withdrawn item need not be answered, so it leaves no gap.
            due = [item for item in listed if item in new or from_wire(item) not in withdrawn]
            if set(due[: len(new)]) == set(new):
                return due[: len(new)]
        for item in new:
            if not any(item in listed for listed in self.lists()):
                raise Refusal(400, f"item {item} has not been offered in this session")
        for item in self.lists()[0]:
            if item not in new and from_wire(item) not in withdrawn:
                raise Refusal(400, f"item {item} comes earlier in the list, and has no score")
        raise Refusal(400, "these items were not listed together")

    def following(
        self, answered: Sequence[str], late: Iterable[str], awaited: list[str]
    ) -> "Reply":
        """Return a copy with its lists moved on past those answers, and these items awaited."""
        # A client that missed a reply goes on with the last list that reached it.
        lists = self.lists() if self.rest else self.earlier
        left = [own[len(answered) :] for own in lists if list(own[: len(answered)]) == answered]
        earlier = list(dict.fromkeys(tuple(own) for own in left if own))
        unanswered = [*self.lapsed, *self.items] if set(answered) <= {*self.items} else self.lapsed
        settled = {*answered, *late, *awaited, *(item for own in earlier for item in own)}
        lapsed = [item for item in unanswered if item not in settled]
        return self._replace(time=time.time(), items=awaited, lapsed=lapsed, earlier=earlier)

    def figures(self, names: Iterable[str]) -> dict[str, Any]:
        """Return a finished test's stored figures for these columns, with None for a blank."""
        # Names that differ only in case share an identifier.
        stored = defaultdict[str, deque[Any]](deque)
        for identifier, kind, text in (*self.outcomes, *self.unsent):
            stored[identifier].append(None if kind == _BLANK else _READERS[kind](text))
        return {name: own.popleft() for name in names if (own := stored[_identifier(name)])}


def next_reply(
    before: Reply,
    session: Session,
    design: Design,
    answered: Sequence[str] = (),
    late: Sequence[str] = (),
    *,
    owned: bool,
    list_plan: bool,
) -> Reply:
    """Make the reply that follows the items ``answered``, and the lapsed ones that came ``late``.

    An estimate and its error after one answer give that item's parameters away. So no figure on
    part of a test is sent, unless the client uploaded the design (``owned``) or it allows that.
    """
    reply = before.following(answered, late, list(map(to_wire, session.next_stage())))
    if (shown := design.settings.service.interim_estimates) is None:
        shown = owned
    if reply.items:
        rest = list(map(to_wire, session.planned())) if list_plan else []
        # A platform needs these to open a calculator, and to show the time.
        known = {"segment": session.segment, "seconds_left": session.seconds_left}
        own = outcomes({name: value for name, value in known.items() if value is not None})
        return reply._replace(outcomes=own + _interim(session, design) if shown else own, rest=rest)
    result = session.result
    report = result.outcomes()
    hidden = set() if shown else _revealing(report)
    sent = outcomes({name: value for name, value in report.items() if name not in hidden})
    unsent = outcomes({name: value for name, value in report.items() if name in hidden})
    unsent += [(_identifier(n), _BLANK, "") for n, v in report.items() if not outcomes({n: v})]
    return reply._replace(outcomes=sent, rest=(), unsent=unsent, violations=result.violations)


def _interim(session: Session, design: Design) -> list[Outcome]:
    names = design.dimensions
    found = by_dimension("estimate", names, session.estimate)
    found |= by_dimension("se", names, session.se)
    return outcomes({name: float(value) for name, value in found.items()})


def _revealing(report: Mapping[str, Any]) -> set[str]:
    """Name the figures to withhold: all of an incomplete test, or subscores on a single item."""
    measures = {name for name, value in report.items() if isinstance(value, float | np.floating)}
    if not report.get("complete", True):
        return measures
    return {
        name
        for name in measures
        if name.startswith("subscore_")
        and report.get(f"{name}_items", report.get(f"{name.removesuffix('_se')}_items")) == 1
    }


@cache
def _identifier(name: str) -> str:
    return outcomes({name: 0})[0][0]
