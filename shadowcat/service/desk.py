"""The protocol's six operations. Nothing is acknowledged before it is committed."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

from sqlalchemy import Row, bindparam, func, select

from shadowcat.delivery.reporting import by_dimension
from shadowcat.errors import InfeasibleError
from shadowcat.formats.qti.identifiers import from_wire, to_wire
from shadowcat.formats.qti.results import outcomes
from shadowcat.live.engine import Engine
from shadowcat.live.session import Session, checked_score
from shadowcat.service.access import known_form, new_id
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.counts import RequestStore
from shadowcat.service.database import Database
from shadowcat.service.priors import start_arguments
from shadowcat.service.refusals import Refusal
from shadowcat.service.rota import Uncommitted
from shadowcat.service.schema import designs, sections, sessions, tokens
from shadowcat.service.starts import StartingStore, release_failed_starts

MOST_SECTIONS = 100_000  # That one client has not ended.
_OWN = (
    sections.c.id == bindparam("section"),
    sections.c.client == bindparam("client"),
    ~sections.c.ended,
)
_SECTION = (
    select(sections.c.design, designs.c.withdrawn, designs.c.owner).join(designs).where(*_OWN)
)
_SESSIONS = select(
    sessions, sections.c.design, sections.c.ended, designs.c.withdrawn, designs.c.owner
).select_from(sessions.join(sections).join(designs))
_SESSION = _SESSIONS.where(*_OWN, sessions.c.id == bindparam("session"))
_READ = sessions.alias()
# Without waiting for a lock, which would hold up every answer that shares the commit.
_SAVE = sessions.update().where(
    sessions.c.id
    == select(_READ.c.id)
    .where(_READ.c.id == bindparam("session"), _READ.c.version == bindparam("read"))
    .with_for_update(skip_locked=True)
    .scalar_subquery()
)


class Turn(NamedTuple):
    """What a reply says. It is stored, so that a repeated request gets the same."""

    session: str
    step: int
    time: float
    items: list[str]  # Those awaiting an answer, as on the wire.
    outcomes: list[tuple[str, str, str]]
    lapsed: list[str]  # Offered earlier, but withdrawn before their answers came.


class Write(NamedTuple):
    """It stands only if the session is still as it was read."""

    values: dict[str, Any]
    store: RequestStore


class Desk:
    def __init__(self, database: Database, catalogue: Catalogue, idle_seconds: float) -> None:
        self._database, self._catalogue, self._idle = database, catalogue, idle_seconds

    def create_section(self, client: str, configuration: bytes, request: dict[str, Any]) -> str:
        count = select(func.count()).where(sections.c.client == client, ~sections.c.ended)
        with self._database.reading() as connection:
            if connection.execute(count).scalar_one() >= MOST_SECTIONS:
                raise Refusal(403, f"a client can have {MOST_SECTIONS:,} sections; end some first")
        design, owner = self._catalogue.design_for(client, configuration)
        self._catalogue.engine(design, owner)  # So that the first examinee does not wait for it.
        id_ = new_id("sec")
        with self._database.writing() as connection:
            connection.execute(
                sections.insert().values(
                    id=id_, client=client, design=design, ended=False, request=request
                )
            )
        return id_

    def get_section(self, client: str, section: str) -> tuple[list[str], dict[str, Any]]:
        row = self._found(_SECTION.add_columns(sections.c.request), client, section)
        ids = self._catalogue.engine(row.design, row.owner).design.bank.ids
        gone = set(row.withdrawn)
        return [to_wire(id_) for id_ in ids if id_ not in gone], row.request

    def end_section(self, client: str, section: str) -> None:
        self._found(_SECTION, client, section)
        with self._database.writing() as connection:
            connection.execute(sections.update().where(sections.c.id == section).values(ended=True))
        self._close_all(sections.c.id == section)

    def create_session(
        self, client: str, section: str, prior_data: Iterable[tuple[str, str]]
    ) -> Turn:
        row = self._found(_SECTION, client, section)
        store = StartingStore(self._database, row.design, row.withdrawn, section)
        engine = self._catalogue.engine(row.design, row.owner).using(store)
        try:
            session = engine.start(
                **start_arguments(engine.design, prior_data, own=bool(row.owner))
            )
        except InfeasibleError as error:
            told = f"no valid test is left: the rules {', '.join(error.conflict)} conflict"
            raise Refusal(400, str(error) if row.owner else told) from None
        turn = _turn(engine, session, store.session, 0, [])
        store.save(_values(session, turn))
        return turn

    def submit(
        self, client: str, section: str, id_: str, scores: Mapping[str, float | None]
    ) -> Turn | Uncommitted:
        """``scores`` may repeat any earlier answers. None is a skip."""
        row = self._found(_SESSION, client, section, id_)
        turn = Turn(*row.turn)
        had = {to_wire(item): score for item, score, _ in row.answers}
        if row.status in ("ended", "expired") or (
            row.status == "open" and row.touched < time.time() - self._idle
        ):
            raise Refusal(
                404, f"the session has {'been ended' if row.status == 'ended' else 'expired'}"
            )
        for item, score in scores.items():
            if item in had and had[item] != score:
                raise Refusal(400, f"item {item} has been answered already, with another score")
            if item not in had and item not in turn.items and item not in turn.lapsed:
                raise Refusal(400, f"item {item} has not been offered in this session")
        if not (answered := [item for item in turn.lapsed + turn.items if item in scores]):
            return turn
        _require_order([i for i in turn.items if from_wire(i) not in row.withdrawn], scores)
        engine, store = self._engine(row)
        session = engine.resume(row.state)
        for item in answered:
            if item not in turn.lapsed:
                _enter(session, from_wire(item), scores[item])
            elif scores[item] is not None:
                bank = engine.design.bank
                checked_score(bank, bank.places([from_wire(item)])[0], _whole(scores[item]))
        unanswered = [item for item in turn.lapsed + turn.items if item not in scores]
        turn = _turn(engine, session, id_, row.version + 1, unanswered)
        entered = [[from_wire(item), _whole(scores[item]), turn.time] for item in answered]
        values = _values(session, turn) | {"answers": [*row.answers, *entered]}
        return _uncommitted(turn, row, values, store)

    def end_session(self, client: str, section: str, id_: str) -> Uncommitted | None:
        row = self._found(_SESSION, client, section, id_)
        return self._closed(row, "ended") if row.status == "open" else None

    def commit(self, writes: Sequence[Write]) -> list[bool]:
        """Of one group. A write fails if another request has changed or locked its session."""
        single = len(writes) == 1 and not writes[0].store.changes
        with self._database.writing(single=single) as connection:
            saved = [connection.execute(_SAVE, write.values).rowcount == 1 for write in writes]
            changes = [change for own in compress(writes, saved) for change in own.store.changes]
            writes[0].store.apply(connection, changes)
        return saved

    def expire(self) -> None:
        """Close idle sessions, which keeps their answers and releases their items."""
        with self._database.writing() as connection:
            connection.execute(tokens.delete().where(tokens.c.expires < time.time()))
        self._close_all((sessions.c.touched < time.time() - self._idle) | sections.c.ended)
        release_failed_starts(self._database)

    def _close_all(self, which: Any) -> None:
        """What is left after a few passes falls to the next sweep."""
        # In random order, so that several processes share the work.
        query = _SESSIONS.where(sessions.c.status == "open", which).order_by(func.random())
        for _ in range(3):
            with self._database.reading() as connection:
                rows = connection.execute(query.limit(2000)).all()
            closed = []
            for row in rows:
                try:
                    own = self._closed(row, "ended" if row.ended else "expired")
                    closed += self.commit([own.write])
                except Exception:  # One design's missing plugin must not keep the others open.
                    logging.getLogger(__name__).exception("cannot close the session %s", row.id)
            if all(closed):
                return

    def _closed(self, row: Row[Any], status: str) -> Uncommitted:
        engine, store = self._engine(row)
        session = engine.resume(row.state)
        session.finish(status)
        values = {"status": status, "version": row.version + 1, "state": session.to_json()}
        return _uncommitted(None, row, values, store)

    def _found(self, query: Any, client: str, section: str, session: str = "") -> Row[Any]:
        keys = {"client": client, "section": known_form(section), "session": known_form(session)}
        with self._database.reading() as connection:
            row: Row[Any] | None = connection.execute(query, keys).first()
        if row is None:  # Another client's is not told from one that does not exist.
            raise Refusal(404, f"there is no such {'section or session' if session else 'section'}")
        return row

    def _engine(self, row: Row[Any]) -> tuple[Engine, RequestStore]:
        store = RequestStore(self._database, row.design, row.withdrawn)
        return self._catalogue.engine(row.design, row.owner).using(store), store


def _uncommitted(
    result: Turn | None, row: Row[Any], values: dict[str, Any], store: RequestStore
) -> Uncommitted:
    write = Write(values | {"session": row.id, "read": row.version}, store)
    # Tests that end may have to wait for their design's counts, so they are committed apart.
    return Uncommitted(result, write, row.design if store.changes else None)


def _require_order(awaited: list[str], scores: Mapping[str, float | None]) -> None:
    for item in awaited[: sum(item in scores for item in awaited)]:
        if item not in scores:
            raise Refusal(400, f"item {item} comes earlier in the stage, and has no score")


def _whole(score: float | None) -> Any:
    """A fraction stays as it is, for the session to refuse."""
    return int(score) if score is not None and score.is_integer() else score


def _enter(session: Session, item: str, score: float | None) -> None:
    if score is None:
        session.skip(item)
    else:
        session.answer(item, _whole(score))


def _turn(engine: Engine, session: Session, id_: str, step: int, unanswered: list[str]) -> Turn:
    if not (items := list(map(to_wire, session.next_stage()))):
        report = session.result.outcomes()
    else:
        names = engine.design.dimensions
        interim = by_dimension("estimate", names, session.estimate) | by_dimension(
            "se", names, session.se
        )
        report = {name: float(value) for name, value in interim.items()}
    lapsed = [item for item in unanswered if item not in items]
    return Turn(id_, step, time.time(), items, outcomes(report), lapsed)


def _values(session: Session, turn: Turn) -> dict[str, Any]:
    status = "open" if turn.items else "complete"
    return {
        "status": status,
        "version": turn.step,
        "touched": turn.time,
        "turn": turn,
        "state": session.to_json(),
    }
