"""Authentication by OAuth 2 client credentials.

Secrets and tokens are 256 random bits, so a fast hash is safe.
"""

import base64
import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from oauthlib.oauth2 import (
    BackendApplicationServer,
    InvalidClientError,
    InvalidRequestError,
    OAuth2Error,
    RequestValidator,
)
from sqlalchemy import bindparam, select

from shadowcat.service.database import Database
from shadowcat.service.errors import Refusal
from shadowcat.service.schema import clients, tokens

SCOPE = "https://purl.imsglobal.org/cat/v1p0/scope/"
SCOPES = ("api", "configure", "deliver")
TOKEN_SECONDS = 3600
# A checked token is trusted for this long, so a revocation waits for as long before it returns.
CACHE_SECONDS = 0.5
_MOST_CACHED = 10_000

_BEARER = (
    select(tokens.c.client, tokens.c.scopes, tokens.c.expires)
    .join(clients)
    .where(tokens.c.hash == bindparam("hash"))
    .where(tokens.c.expires > bindparam("now"), ~clients.c.revoked)
)


def hashed(secret: str) -> str:
    """Hash a secret or a token, for storing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def new_id(prefix: str) -> str:
    """Make a random id for a client, a section or a session."""
    return f"{prefix}-{secrets.token_hex(12)}"


def safe_id(id_: str) -> str:
    """Return the text if it could be an id, and otherwise "", which any database can look up."""
    return id_ if re.fullmatch(r"[\w.-]{1,100}", id_, re.ASCII) else ""


class Grant(NamedTuple):
    """What a valid token allows: its client and scopes, and until when that may be cached."""

    client: str
    scopes: list[str]
    until: float  # On the monotonic clock.

    def require(self, scope: str) -> None:
        """Refuse with 403 unless the token has this scope."""
        if scope not in self.scopes and "api" not in self.scopes:
            raise Refusal(403, f"this operation needs the scope {SCOPE}{scope}")


class Authenticator(RequestValidator):  # type: ignore[misc]
    """Issues bearer tokens, and checks them against the database through a short-lived cache."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: dict[str, Grant] = {}
        self._server = BackendApplicationServer(
            self, lambda _: secrets.token_urlsafe(32), TOKEN_SECONDS
        )

    def issue(self, body: bytes, headers: Mapping[str, str]) -> tuple[dict[str, str], str, int]:
        """Answer a token request with the response's headers, body and status."""
        try:
            # oauthlib would take a body that it cannot decode for an empty one.
            reply: tuple[dict[str, str], str, int] = self._server.create_token_response(
                "/oauth/token", "POST", body.decode(), dict(headers)
            )
        except (OAuth2Error, ValueError) as caught:
            error = caught if isinstance(caught, OAuth2Error) else InvalidRequestError()
            reply = {"Content-Type": "application/json"}, error.json, error.status_code
        return reply

    def cached(self, authorization: str) -> Grant | None:
        """Return the grant for an Authorization header, if it was checked a moment ago."""
        grant = self._cache.get(hashed(authorization))
        return grant if grant is not None and time.monotonic() < grant.until else None

    def check(self, authorization: str) -> Grant:
        """Check an Authorization header in the database, and refuse with 401 if it is invalid."""
        scheme, _, token = authorization.partition(" ")
        asked, now = time.monotonic(), time.time()
        row = self._database.first(_BEARER, {"hash": hashed(token.strip()), "now": now})
        if scheme.lower() != "bearer" or row is None:
            raise Refusal(401, "a valid bearer token is needed; get one at /oauth/token")
        if len(self._cache) >= _MOST_CACHED:
            self._cache = {}
        grant = Grant(row.client, row.scopes, asked + min(CACHE_SECONDS, row.expires - now))
        self._cache[hashed(authorization)] = grant
        return grant

    # The methods of RequestValidator that oauthlib calls.

    def authenticate_client(self, request: Any, *args: Any, **kwargs: Any) -> bool:
        id_, secret = request.client_id or "", request.client_secret or ""
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                pair = base64.b64decode(encoded).decode()
                id_, _, secret = map(unquote_plus, pair.partition(":"))
        row = self._database.first(select(clients).filter_by(id=safe_id(id_), revoked=False))
        if row is None or not hmac.compare_digest(row.secret_hash, hashed(secret)):
            return False
        request.client = SimpleNamespace(client_id=row.id, secret_hash=row.secret_hash)
        request.client_id = row.id
        return True

    def validate_grant_type(self, *_: Any, **__: Any) -> bool:
        return True  # The server has only the one.

    def get_default_scopes(self, *_: Any, **__: Any) -> list[str]:
        return [SCOPE + "api"]

    def validate_scopes(self, client_id: str, scopes: list[str], *_: Any, **__: Any) -> bool:
        return all(scope.removeprefix(SCOPE) in (*SCOPES, "") for scope in scopes)

    def save_bearer_token(self, token: dict[str, Any], request: Any, *_: Any, **__: Any) -> None:
        scopes = sorted({scope.removeprefix(SCOPE) for scope in request.scopes if scope}) or ["api"]
        unchanged = select(clients.c.id).where(
            clients.c.id == request.client_id, clients.c.secret_hash == request.client.secret_hash
        )
        with self._database.writing() as connection:
            # A renewal since the secret was checked would have missed this token.
            if connection.scalar(unchanged.with_for_update(read=True)) is None:
                raise InvalidClientError()
            row = {"hash": hashed(token["access_token"]), "expires": time.time() + TOKEN_SECONDS}
            connection.execute(tokens.insert().values(client=request.client_id, scopes=scopes), row)
