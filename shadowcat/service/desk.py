"""The protocol's six operations. Nothing is acknowledged before it is committed."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import Row, bindparam, func, select

from shadowcat.errors import InfeasibleError
from shadowcat.formats.qti.identifiers import from_wire, to_wire
from shadowcat.live.engine import Engine
from shadowcat.live.session import Session, checked_score
from shadowcat.live.store import Usage
from shadowcat.service.access import known_form
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.clock import NOW, Clock
from shadowcat.service.counts import RequestStore
from shadowcat.service.database import Database
from shadowcat.service.priors import start_arguments
from shadowcat.service.refusals import Refusal
from shadowcat.service.rota import Overtaken, Uncommitted
from shadowcat.service.schema import designs, sections, sessions, tokens
from shadowcat.service.sections import add_section, mark_ended, require_room, size_of
from shadowcat.service.starts import StartingStore, release_failed_starts
from shadowcat.service.turns import Turn, next_turn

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
_SAVE = (
    sessions.update()
    .values(touched=NOW)
    .where(
        sessions.c.id
        == select(_READ.c.id)
        .where(_READ.c.id == bindparam("session"), _READ.c.version == bindparam("read"))
        .with_for_update(skip_locked=True)
        .scalar_subquery()
    )
)


class Write(NamedTuple):
    """It stands only if the session is still as it was read."""

    values: dict[str, Any]
    store: RequestStore


class Desk:
    def __init__(
        self,
        database: Database,
        catalogue: Catalogue,
        idle_seconds: float,
        *,
        list_plan: bool = False,
    ) -> None:
        self._list_plan = list_plan
        self._database, self._catalogue, self._idle = database, catalogue, idle_seconds
        self.clock = Clock(database, idle_seconds)

    def create_section(self, client: str, configuration: bytes, request: dict[str, Any]) -> str:
        size = size_of(request)
        with self._database.reading() as connection:
            require_room(connection, client, size)  # Before an upload is tried and stored.
        design, owner = self._catalogue.design_for(client, configuration)
        self._catalogue.engine(design, owner)  # So that the first examinee does not wait for it.
        return add_section(self._database, client, design, request, size)

    def get_section(self, client: str, section: str) -> tuple[list[str], dict[str, Any]]:
        row = self._found(_SECTION.add_columns(sections.c.request), client, section)
        ids = self._catalogue.engine(row.design, row.owner).design.bank.ids
        gone = set(row.withdrawn)
        return [to_wire(id_) for id_ in ids if id_ not in gone], row.request

    def end_section(self, client: str, section: str) -> None:
        self._found(_SECTION, client, section)
        mark_ended(self._database, section)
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
        blank = Turn(store.session, 0, 0, [], [], [])
        turn = next_turn(
            blank, session, engine.design, owned=bool(row.owner), list_plan=self._list_plan
        )
        store.save(_values(session, turn))
        return turn

    def submit(
        self, client: str, section: str, id_: str, scores: Mapping[str, float | None]
    ) -> Turn | Uncommitted:
        """``scores`` may repeat any earlier answers. None is a skip."""
        row = self._found(_SESSION, client, section, id_)
        turn = Turn(*row.turn)
        had = {to_wire(item): score for item, score, _ in row.answers}
        if row.status in ("ended", "expired"):
            raise Refusal(
                404, f"the session has {'been ended' if row.status == 'ended' else 'expired'}"
            )
        for item, score in scores.items():
            if item in had and had[item] != score:
                raise Refusal(400, f"item {item} has been answered already, with another score")
        if not (new := [item for item in scores if item not in had]):
            return turn
        late = [item for item in new if item in turn.lapsed]
        answered = turn.in_order([item for item in new if item not in late], row.withdrawn)
        engine, store = self._engine(row)
        bank = engine.design.bank
        for item in late if answered == turn.items else new:  # A session checks those it awaits.
            if scores[item] is not None:
                checked_score(bank, bank.places([from_wire(item)])[0], _whole(scores[item]))
        turn = turn._replace(step=row.version + 1)
        if turn.items:
            session = engine.resume(row.state)
            awaited = not turn.earlier and set(answered) <= set(turn.items)
            for item in answered:
                _enter(session, from_wire(item), _whole(scores[item]), awaited=awaited)
            owned, list_plan = bool(row.owner), self._list_plan
            turn = next_turn(
                turn, session, engine.design, answered, late, owned=owned, list_plan=list_plan
            )
            values = _values(session, turn)
        else:  # The test is over, so these answers are kept, and change none of its figures.
            turn = turn.following(answered, late, [])
            values = {"version": turn.step, "turn": turn}
        entered = [[from_wire(item), _whole(scores[item]), turn.time] for item in late + answered]
        return _uncommitted(turn, row, values | {"answers": [*row.answers, *entered]}, store)

    def end_session(self, client: str, section: str, id_: str) -> Uncommitted | None:
        row = self._found(_SESSION, client, section, id_)
        return self._closed(row, "ended") if row.status == "open" else None

    def commit(self, writes: Sequence[Write]) -> list[bool]:
        """Of one group. A write fails if another request has changed or locked its session."""
        counted = any(write.store.changes for write in writes)
        with self._database.writing(single=len(writes) == 1 and not counted) as connection:
            if not counted:
                return [connection.execute(_SAVE, write.values).rowcount == 1 for write in writes]
            saved = [False] * len(writes)

            def with_each(usage: Usage) -> Usage:
                for k, write in enumerate(writes):
                    with suppress(Overtaken):
                        changed = write.store.changed(usage)
                        saved[k] = connection.execute(_SAVE, write.values).rowcount == 1
                        usage = changed if saved[k] else usage
                return usage

            writes[0].store.apply(connection, [with_each])
        return saved

    def expire(self) -> None:
        """Close idle sessions, which keeps their answers and releases their items."""
        # A session holds the clock's reading at the tick before its request, up to a step early.
        oldest = self.clock.tick() - self._idle - self.clock.step
        with self._database.writing() as connection:
            connection.execute(tokens.delete().where(tokens.c.expires < time.time()))
        self._close_all((sessions.c.touched <= oldest) | sections.c.ended)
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
        engine.resume(row.state).finish(status)
        # The state stays as it was, for reopening and the export, unless neither will read it.
        values = {"status": status, "version": row.version + 1}
        values |= {"state": ""} if status == "ended" and not row.answers else {}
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
    # A write that changes its design's counts may have to wait for them, so it is committed apart.
    return Uncommitted(result, write, row.design if store.changes else None)


def _whole(score: float | None) -> Any:
    """A fraction stays as it is, for the session to refuse."""
    return int(score) if score is not None and score.is_integer() else score


def _enter(session: Session, item: str, score: Any, *, awaited: bool) -> None:
    if not awaited:
        session.answer_planned(item, score)
    elif score is None:
        session.skip(item)
    else:
        session.answer(item, score)


def _values(session: Session, turn: Turn) -> dict[str, Any]:
    status = "open" if turn.items else "complete"
    return {
        "status": status,
        "version": turn.step,
        "turn": turn,
        "state": session.to_json(),
    }
