"""What a client's sections may take of the database."""

import json
from typing import Any

from sqlalchemy import Connection, func, select

from shadowcat.service.access import new_id
from shadowcat.service.database import Database
from shadowcat.service.refusals import Refusal
from shadowcat.service.schema import clients, sections

MOST_SECTIONS = 100_000  # That one client has not ended.
MOST_UNREAD_BYTES = 10_000_000  # Of one section's qtiUsagedata and qtiMetadata together.
MOST_KEPT_BYTES = 1_000_000_000  # Of the requests that made a client's sections, until they end.


def size_of(request: dict[str, Any]) -> int:
    """The bytes that a createSection request takes when stored; refused if they are too many."""
    size = len(json.dumps(request))
    if size - len(request.get("sectionConfiguration", "")) > MOST_UNREAD_BYTES:
        raise Refusal(
            413,
            f"qtiUsagedata and qtiMetadata are over the limit of {MOST_UNREAD_BYTES / 10**6:g} MB "
            "together; the service does not need them",
        )
    return size


def require_room(connection: Connection, client: str, size: int) -> None:
    """Refuse one more section of this size, if it would take the client over a limit."""
    totals = select(func.count(), func.coalesce(func.sum(sections.c.size), 0))
    own = totals.where(sections.c.client == client, ~sections.c.ended)
    count, kept = connection.execute(own).one()
    if count >= MOST_SECTIONS:
        raise Refusal(403, f"a client can have {MOST_SECTIONS:,} sections; end some first")
    if kept + size > MOST_KEPT_BYTES:
        raise Refusal(
            403, f"a client's sections can hold {MOST_KEPT_BYTES / 10**6:,g} MB; end some first"
        )


def add_section(
    database: Database, client: str, design: int, request: dict[str, Any], size: int
) -> str:
    """Store a section, and return its id."""
    id_ = new_id("sec")
    with database.writing() as connection:
        # So that a client's other requests cannot take the same room meanwhile.
        own = select(clients.c.id).where(clients.c.id == client)
        connection.execute(own.with_for_update(key_share=True))
        require_room(connection, client, size)
        connection.execute(
            sections.insert().values(
                id=id_, client=client, design=design, ended=False, request=request, size=size
            )
        )
    return id_


def mark_ended(database: Database, section: str) -> None:
    """End a section, and drop the request that made it, which nothing can ask for again."""
    with database.writing() as connection:
        own = sections.update().where(sections.c.id == section)
        connection.execute(own.values(ended=True, request={}, size=0))
    database.shrink()
