"""The service's tables. A change here needs a migration. Times are seconds since 1970."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

# It has one row.
service = Table(
    "cat_service",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("clock", Double, nullable=False),  # Seconds served; see clock.py.
    Column("probe", LargeBinary),  # What the health check last wrote.
    # The sessions that have been deleted, and may still lie in the database's files.
    Column("erased", Integer, nullable=False, server_default="0"),
)

clients = Table(
    "cat_clients",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("secret_hash", Text, nullable=False),
    Column("revoked", Boolean, nullable=False),
)

tokens = Table(
    "cat_tokens",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("client", Text, ForeignKey("cat_clients.id"), nullable=False),
    Column("scopes", JSON, nullable=False),
    Column("expires", Double, nullable=False),
)

# A published design has a name, and an uploaded one an owner. Its sections share its counts.
designs = Table(
    "cat_designs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text),
    Column("owner", Text, ForeignKey("cat_clients.id")),
    Column("digest", Text, nullable=False),
    Column("offered", Double, nullable=False),  # A name stands for its latest.
    Column("pack", LargeBinary, nullable=False),
    Column("withdrawn", JSON, nullable=False),
)

# Apart from the design, which is large and would be written again with each count.
usage = Table(
    "cat_usage",
    metadata,
    Column("design", Integer, ForeignKey("cat_designs.id"), primary_key=True, autoincrement=False),
    Column("begun", Integer, nullable=False),
    Column("ledger", LargeBinary),
)

sections = Table(
    "cat_sections",
    metadata,
    Column("id", Text, primary_key=True),
    Column("client", Text, ForeignKey("cat_clients.id"), nullable=False),
    Column("design", Integer, ForeignKey("cat_designs.id"), nullable=False),
    Column("ended", Boolean, nullable=False),
    Column("request", JSON, nullable=False),  # For getSection; empty once the section has ended.
    Column("size", Integer, nullable=False, server_default="0"),  # Of the request, in bytes.
    Index("ix_cat_sections_client", "client", "ended", "size"),
)

sessions = Table(
    "cat_sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("section", Text, ForeignKey("cat_sections.id"), nullable=False, index=True),
    Column("status", Text, nullable=False),  # starting, open, complete, ended or expired
    Column("version", Integer, nullable=False),
    Column("began", Double, nullable=False),
    Column("touched", Double, nullable=False),  # By the service's clock, while starting or open.
    Column("answers", JSON, nullable=False),  # As acknowledged: item, score or null, and time.
    Column("turn", JSON, nullable=False),  # The last `Reply`.
    Column("state", Text, nullable=False),
    Column("label", Text, nullable=False, server_default=""),  # The examinee's, to find them by.
    Column("key_hash", Text),  # Of the client and any Idempotency-Key; see idempotency.py.
    Column("request_hash", Text),
    Index("ix_cat_sessions_status", "status"),
    Index("ix_cat_sessions_label", "label", "id"),
    Index("ix_cat_sessions_key_hash", "key_hash", unique=True),
)
