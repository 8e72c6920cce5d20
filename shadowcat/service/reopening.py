"""Lets an expired test go on."""

import time
from contextlib import suppress

from sqlalchemy import select

from shadowcat.errors import InputError
from shadowcat.live.engine import Engine
from shadowcat.live.saved import Saved
from shadowcat.live.session import Session
from shadowcat.service.authentication import safe_id
from shadowcat.service.clock import NOW
from shadowcat.service.counts import RequestStore
from shadowcat.service.database import Database
from shadowcat.service.designs import stored_design
from shadowcat.service.errors import WriteConflict
from shadowcat.service.replies import Reply
from shadowcat.service.schema import sections, sessions

_MOST_TRIES = 10


def reopen(database: Database, id_: str) -> None:
    """Open the session again, and put it back among the running tests in the exposure counts."""
    own = sessions.c.id == safe_id(id_)
    query = select(sessions, sections.c.design, sections.c.ended).join(sections).where(own)
    if (row := database.first(query)) is None:
        raise InputError(f"there is no session {id_!r}")
    if row.status != "expired":
        raise InputError(
            f"the session {id_} is {row.status}; only one that has expired is reopened"
        )
    if row.ended:
        raise InputError(f"the client has ended the section of {id_}, so it takes no more answers")
    engine, reply = Engine(stored_design(database, row.design)), Reply(*row.turn)
    # The platform still shows these, whatever the reopened test would choose.
    reply = reply._replace(earlier=reply.lists(), time=time.time())
    unchanged = sessions.update().where(own, sessions.c.version == row.version)
    unchanged = unchanged.values(status="open", version=row.version + 1, touched=NOW, turn=reply)
    for _ in range(_MOST_TRIES):
        store = RequestStore(database, row.design, ())
        with suppress(WriteConflict):
            state = _reopened(engine.using(store), row.state)
            with database.writing() as connection:
                store.apply(connection, store.changes)
                if not connection.execute(unchanged.values(state=state)).rowcount:
                    raise InputError(f"the session {id_} has been reopened meanwhile")
            return
    raise InputError("the exposure counts kept changing; repeat the command")


def _reopened(engine: Engine, saved: str) -> str:
    header, state, omitted = engine.load(saved)
    claims = engine.claims_of(header)
    header, state = claims.reopen(header, state)
    if state.item is None:  # Format 1 dropped the plan of a test that expired.
        replanned = claims.prepared.stepper.replanned
        header, state = claims.step(header, state.handing_out(()), replanned, response=False)
    if state.item is None:
        raise InputError("no item can follow those of that session; its result is in the export")
    return Session(claims, Saved(header, state, omitted)).to_json()
