"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision, down_revision = "1", None


def _required(**columns: Any) -> list[Any]:
    return [sa.Column(name, kind, nullable=False) for name, kind in columns.items()]


def _link(name: str, table: str, kind: Any = sa.Text, **options: Any) -> Any:
    options.setdefault("nullable", False)
    return sa.Column(name, kind, sa.ForeignKey(f"cat_{table}.id"), **options)


def upgrade() -> None:
    text, json, time = sa.Text, sa.JSON, sa.Double
    tables = {
        "clients": [
            sa.Column("id", text, primary_key=True),
            *_required(name=text, secret_hash=text, revoked=sa.Boolean),
        ],
        "tokens": [
            sa.Column("hash", text, primary_key=True),
            _link("client", "clients"),
            *_required(scopes=json, expires=time),
        ],
        "designs": [
            sa.Column("id", sa.Integer, primary_key=True),
            sa.Column("name", text),
            _link("owner", "clients", nullable=True),
            *_required(digest=text, offered=time, withdrawn=json, pack=sa.LargeBinary),
        ],
        "usage": [
            _link("design", "designs", sa.Integer, primary_key=True, autoincrement=False),
            *_required(begun=sa.Integer),
            sa.Column("ledger", sa.LargeBinary),
        ],
        "sections": [
            sa.Column("id", text, primary_key=True),
            _link("client", "clients"),
            _link("design", "designs", sa.Integer),
            *_required(ended=sa.Boolean, request=json),
        ],
        "sessions": [
            sa.Column("id", text, primary_key=True),
            _link("section", "sections", index=True),
            sa.Column("status", text, nullable=False, index=True),
            *_required(
                version=sa.Integer, began=time, touched=time, answers=json, turn=json, state=text
            ),
        ],
    }
    for name, columns in tables.items():
        op.create_table(f"cat_{name}", *columns)
