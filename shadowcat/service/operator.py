"""What the operator does, on the database itself and whether or not a server is running."""

import hashlib
import secrets
import time
from pathlib import Path
from typing import Any

import pandas as pd
from sqlalchemy import Connection, func, select

from shadowcat.delivery.design import Design, require_design
from shadowcat.delivery.restrictions import items_where, require_test
from shadowcat.delivery.stepper import Stepper
from shadowcat.errors import InfeasibleError, InputError, listing, warn
from shadowcat.formats.qti.identifiers import from_wire
from shadowcat.service.access import LEASE_SECONDS, hashed, known_form, new_id
from shadowcat.service.catalogue import add_design, stored_design
from shadowcat.service.database import DEFAULT_URL, Database
from shadowcat.service.export import exported
from shadowcat.service.schema import clients, designs, sections, sessions
from shadowcat.service.starts import STARTING
from shadowcat.service.trial import ready
from shadowcat.simulation.results import Simulation


class Operator:
    """A ``design`` is a published name, a number from ``designs()``, or a section's id."""

    def __init__(self, database: str = DEFAULT_URL, *, create: bool = True) -> None:
        self.database = Database(database, create=create)

    def add_client(self, name: str) -> dict[str, str]:
        """The secret is shown this once; only its hash is kept."""
        if not (name.strip() and name.isprintable()):
            raise InputError("a client needs a name")
        id_, secret = new_id("client"), secrets.token_urlsafe(32)
        with self.database.writing() as connection:
            connection.execute(
                clients.insert().values(
                    id=id_, name=name, secret_hash=hashed(secret), revoked=False
                )
            )
        return {"client_id": id_, "client_secret": secret}

    def clients(self) -> pd.DataFrame:
        return self._frame(select(*clients.c["id", "name", "revoked"]).order_by(clients.c.name))

    def revoke(self, client: str) -> None:
        """By id or by name. From its return, no server takes up a request. Answers remain."""
        self._change_client(client, revoked=True)
        time.sleep(LEASE_SECONDS)

    def renew_secret(self, client: str) -> dict[str, str]:
        """The client keeps its sections, and its tokens last out their hour."""
        secret = secrets.token_urlsafe(32)
        return {
            "client_id": self._change_client(client, secret_hash=hashed(secret)),
            "client_secret": secret,
        }

    def publish(self, design: Design, name: str) -> int:
        """New sections get this design; those that exist keep theirs. Returns its number."""
        if not (known_form(name) and name[0].isalpha()):
            raise InputError("a design's name is a letter, then up to 99 letters, digits, _ . or -")
        data = ready(require_design(design))
        named = designs.c.name == name
        digest = hashlib.sha256(data).hexdigest()
        with self.database.writing(alone=True) as connection:
            earlier = connection.execute(
                select(*designs.c["id", "digest", "withdrawn"]).where(named)
            ).all()
            gone = sorted({i for row in earlier for i in row.withdrawn} & set(design.bank.ids))
            for row in earlier:
                if row.digest == digest:  # So it keeps its counts.
                    values = {"offered": time.time(), "withdrawn": gone}
                    connection.execute(
                        designs.update().where(designs.c.id == row.id).values(values)
                    )
                    return int(row.id)
            return add_design(connection, name=name, digest=digest, pack=data, withdrawn=gone)

    def designs(self) -> pd.DataFrame:
        count = (
            select(func.count())
            .select_from(sessions.join(sections))
            .where(sessions.c.status != STARTING)
            .where(sections.c.design == designs.c.id)
        )
        columns = (
            *designs.c["id", "name", "owner", "withdrawn"],
            count.scalar_subquery().label("sessions"),
        )
        return self._frame(select(*columns).order_by(designs.c.id))

    def withdraw(self, design: str | int, item: str, *, restore: bool = False) -> None:
        """From running and future tests, in every version of a name. ``restore`` undoes it."""
        with self.database.reading() as connection:
            ids = self._ids(connection, design)
            name = select(designs.c.name).where(designs.c.id == ids[0]).scalar_subquery()
            ids += connection.scalars(select(designs.c.id).where(designs.c.name == name))
        found = {id_: stored_design(self.database, id_) for id_ in dict.fromkeys(ids)}
        if not any(item in own.bank.attributes.index for own in found.values()):
            item = from_wire(item)
        if not (having := [id_ for id_, own in found.items() if item in own.bank.attributes.index]):
            raise InputError(f"the bank has no item {item!r}")
        for id_ in having:
            with self.database.writing(alone=True) as connection:
                own = designs.c.id == id_
                gone = set(connection.execute(select(designs.c.withdrawn).where(own)).scalar_one())
                listed = sorted(gone - {item} if restore else gone | {item})
                connection.execute(designs.update().where(own).values(withdrawn=listed))
            try:
                outside = {"withdrawn": items_where("withdrawn", listed, found[id_].bank)}
                require_test(Stepper(found[id_]).prober, outside, found[id_].bank.places([]))
            except InfeasibleError as error:
                warn(f"design {id_} can now start no session. {error}")

    def export(self, design: str | int, out: str | Path, *, overwrite: bool = False) -> Simulation:
        """Its sessions so far, in the files of a simulation."""
        with self.database.reading() as connection:
            latest, *others = self._ids(connection, design)
        if others:
            warn(
                f"this is design {latest}; export the name's other versions by number: "
                f"{listing(list(map(str, others)))}"
            )
        return exported(self.database, latest, Path(out), overwrite=overwrite)

    def _ids(self, connection: Connection, design: str | int) -> list[int]:
        text = known_form(str(design))
        which = designs.c.name == text
        which |= designs.c.id.in_(select(sections.c.design).where(sections.c.id == text))
        if text.isdecimal() and len(text) < 10:
            which = designs.c.id == int(text)
        if not (
            ids := list(
                connection.scalars(
                    select(designs.c.id).where(which).order_by(designs.c.offered.desc())
                )
            )
        ):
            raise InputError(f"there is no design {design!r}; `shadowcat designs` lists them")
        return ids

    def _change_client(self, client: str, **values: Any) -> str:
        table = self.clients()
        ids = table["id"][
            ((table["id"] == client) | (table["name"] == client)) & ~table["revoked"].astype(bool)
        ]
        if len(ids) != 1:
            raise InputError(
                f"{len(ids) or 'no'} active clients are called {client!r}; `shadowcat client list` "
                "has their ids"
            )
        with self.database.writing() as connection:
            connection.execute(clients.update().where(clients.c.id == ids.iloc[0]).values(values))
        return str(ids.iloc[0])

    def _frame(self, query: Any) -> pd.DataFrame:
        with self.database.reading() as connection:
            result = connection.execute(query)
            return pd.DataFrame(list(map(tuple, result)), columns=list(result.keys()), dtype=object)
