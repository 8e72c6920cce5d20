"""The protocol's operations on sections, and the limits on what a client's sections store."""

import json
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from shadowcat.formats.qti.identifiers import to_wire
from shadowcat.service.authentication import new_id, safe_id
from shadowcat.service.database import Database
from shadowcat.service.designs import Designs
from shadowcat.service.errors import Refusal
from shadowcat.service.schema import clients, designs, sections

MOST_SECTIONS = 100_000  # That one client has not ended.
MOST_UNREAD_BYTES = 10_000_000  # Of one section's qtiUsagedata and qtiMetadata together.
MOST_KEPT_BYTES = 1_000_000_000  # Of the requests that made a client's sections, until they end.

_NAMED = (sections.c.id == bindparam("section")) & (sections.c.client == bindparam("client"))
REQUESTED = _NAMED & ~sections.c.ended
DESIGN_COLUMNS = sections.c.design, designs.c.withdrawn, designs.c.owner
SECTION = select(*DESIGN_COLUMNS).join(designs).where(REQUESTED)


def find(database: Database, query: Any, client: str, section: str, session: str = "") -> Any:
    """Return the row of a client's section or session, or refuse with 404."""
    keys = {"client": client, "section": safe_id(section), "session": safe_id(session)}
    if (row := database.first(query, keys)) is None:  # Also if it is another client's.
        raise Refusal(404, f"there is no such {'section or session' if session else 'section'}")
    return row


def create_section(
    database: Database, stored: Designs, client: str, configuration: bytes, request: dict[str, Any]
) -> str:
    """Store a section for the design that ``configuration`` holds or names, and return its id."""
    id_, size = new_id("sec"), len(json.dumps(request))
    if size - len(request["sectionConfiguration"]) > MOST_UNREAD_BYTES:
        raise Refusal(
            413,
            f"qtiUsagedata and qtiMetadata are over the limit of {MOST_UNREAD_BYTES / 10**6:g} MB "
            "together; the service does not need them",
        )
    with database.reading() as connection:
        _require_room(connection, client, size)  # Before an upload is checked and stored.
    design, owner = stored.design_for(client, configuration)
    stored.engine(design, owner)  # So that the first examinee does not wait for it.
    with database.writing() as connection:
        # So that a client's other requests cannot take the same room meanwhile.
        own = select(clients.c.id).where(clients.c.id == client)
        connection.execute(own.with_for_update(key_share=True))
        _require_room(connection, client, size)
        row = {"id": id_, "client": client, "design": design, "request": request, "size": size}
        connection.execute(sections.insert().values(ended=False), row)
    return id_


def get_section(database: Database, stored: Designs, client: str, section: str) -> dict[str, Any]:
    """Return the body for getSection: the items in use, and the request that made the section."""
    row = find(database, SECTION.add_columns(sections.c.request), client, section)
    ids, gone = stored.engine(row.design, row.owner).design.bank.ids, set(row.withdrawn)
    items = [to_wire(id_) for id_ in ids if id_ not in gone]
    return {"items": {"itemIdentifiers": items}, "section": row.request}


def _require_room(connection: Connection, client: str, size: int) -> None:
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
