"""The ``Idempotency-Key`` of a createSession, by which a repeat of it gets the same session.

It follows the IETF's draft-ietf-httpapi-idempotency-key-header. A key is stored in its session's
row, so the two are saved and erased together, and a unique index decides between two servers.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select

from shadowcat.service.authentication import hashed
from shadowcat.service.database import Database
from shadowcat.service.errors import Refusal
from shadowcat.service.messages import NewSession
from shadowcat.service.replies import Reply
from shadowcat.service.schema import sessions

HEADER = "Idempotency-Key"
LONGEST_KEY = 255
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')  # A string of RFC 8941.
_KEYED = select(*sessions.c["request_hash", "turn"]).where(sessions.c.key_hash == bindparam("own"))


class KeyedRequest(NamedTuple):
    """The hashes of a client's key and of what it asked for, named as the session's columns."""

    key_hash: str
    request_hash: str


def keyed_request(
    headers: Sequence[str], client: str, section: str, body: NewSession
) -> KeyedRequest | None:
    """Read the values of a request's `HEADER`; None if it has none."""
    if not headers:
        return None
    key = headers[0]
    if quoted := _QUOTED.fullmatch(key):  # The draft asks for quotes, and most clients send none.
        key = re.sub(r"\\(.)", r"\1", quoted[1])
    if len(headers) > 1 or not re.fullmatch(f"[ -~]{{1,{LONGEST_KEY}}}", key):
        raise Refusal(400, f"send one {HEADER}, of 1 to {LONGEST_KEY} printable ASCII characters")
    # A client that builds its request again may put the same data in another order.
    asked = section, sorted(body.prior_data()), body.demographics, body.personalNeedsAndPreferences
    return KeyedRequest(hashed(f"{client} {key}"), hashed(json.dumps(asked)))


def earlier_reply(database: Database, request: KeyedRequest) -> Reply | None:
    """Return the latest reply of the session that this key began, if it began one.

    The first reply would have the platform show an item that may have been answered since.
    """
    if (row := database.first(_KEYED, {"own": request.key_hash})) is None:
        return None
    if row.request_hash != request.request_hash:
        raise Refusal(422, f"this {HEADER} has been used for another section or other data")
    return Reply(*row.turn)
