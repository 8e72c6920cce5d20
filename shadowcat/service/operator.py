"""What the operator does, on the database itself and whether or not a server is running."""

import hashlib
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from sqlalchemy import Connection, Row, func, select

from shadowcat.delivery.restrictions import items_where, require_test
from shadowcat.design.design import Design, require_design
from shadowcat.design.packing import holds
from shadowcat.design.preparation import setting_of
from shadowcat.errors import InfeasibleError, InputError, ShadowcatError, listing, warn
from shadowcat.formats.qti.identifiers import from_wire
from shadowcat.service.authentication import CACHE_SECONDS, hashed, new_id, safe_id
from shadowcat.service.database import DEFAULT_URL, Database
from shadowcat.service.designs import add_design, stored_design
from shadowcat.service.dry_run import ready_to_serve
from shadowcat.service.erasure import erase
from shadowcat.service.export import exported
from shadowcat.service.filters import Sections, session_filter, versions_of
from shadowcat.service.periods import When
from shadowcat.service.reopening import reopen
from shadowcat.service.schema import clients, designs, sections, sessions, tokens
from shadowcat.service.starts import STARTING
from shadowcat.service.status import listed_sessions, status
from shadowcat.service.withdrawals import inherited
from shadowcat.simulation.results import Simulation


class Operator:
    """Manages the service's clients, designs and sessions, whether or not a server is running.

    Every method raises `InputError` if the database fails.

    Parameters
    ----------
    database
        The URL of a SQLite or PostgreSQL database. It is migrated to the latest format.
    create
        Whether to create a SQLite file that does not exist.

    Raises
    ------
    InputError
        If the database cannot be opened, or a later version of shadowcat wrote it.
    """

    def __init__(self, database: str = DEFAULT_URL, *, create: bool = True) -> None:
        self.database = Database(database, create=create)

    def add_client(self, name: str) -> dict[str, str]:
        """Register a platform that may call the service.

        Parameters
        ----------
        name
            What to call it.

        Returns
        -------
        dict
            ``client_id`` and ``client_secret``. The secret is shown once; only its hash is kept.

        Raises
        ------
        InputError
            If the name is blank or not printable.
        """
        if not (name.strip() and name.isprintable()):
            raise InputError("a client needs a name")
        id_, secret = new_id("client"), secrets.token_urlsafe(32)
        row = {"id": id_, "name": name, "secret_hash": hashed(secret), "revoked": False}
        with self._writing() as connection:
            connection.execute(clients.insert(), row)
        return {"client_id": id_, "client_secret": secret}

    def clients(self) -> pd.DataFrame:
        """List the clients.

        Returns
        -------
        DataFrame
            ``id``, ``name`` and ``revoked``, in order of name.
        """
        return self._frame(select(*clients.c["id", "name", "revoked"]).order_by(clients.c.name))

    def revoke(self, client: str) -> None:
        """Shut a client out. From then on, no server starts any of its requests.

        Its sessions and their answers remain.

        Parameters
        ----------
        client
            Its id or its name.

        Raises
        ------
        InputError
            Unless exactly one active client has that id or name.
        """
        self._change_client(client, revoked=True)

    def renew_secret(self, client: str) -> dict[str, str]:
        """Replace a client's secret, and cancel its tokens. It keeps its sections.

        Parameters
        ----------
        client
            Its id or its name.

        Returns
        -------
        dict
            ``client_id`` and the new ``client_secret``.

        Raises
        ------
        InputError
            Unless exactly one active client has that id or name.
        """
        secret = secrets.token_urlsafe(32)
        id_ = self._change_client(client, secret_hash=hashed(secret))
        return {"client_id": id_, "client_secret": secret}

    def publish(self, design: Design, name: str) -> int:
        """Offer a design to all clients. New sections get it, and existing ones keep theirs.

        A changed design is a new version, with new exposure counts. One that was published under
        this name before keeps its number, counts and withdrawals.

        Parameters
        ----------
        design
            The bank, rules and settings.
        name
            What clients call it: a letter, then up to 99 letters, digits, ``_``, ``.`` or ``-``.

        Returns
        -------
        int
            The version's number.

        Raises
        ------
        InputError
            If the name is not of that form.
        InfeasibleError
            If no test meets the blueprint.
        """
        if not (safe_id(name) and name[0].isalpha()):
            raise InputError("a design's name is a letter, then up to 99 letters, digits, _ . or -")
        data = ready_to_serve(require_design(design))
        digest = hashlib.sha256(data).hexdigest()
        named = select(*designs.c["id", "digest", "offered", "withdrawn"])
        named = named.where(designs.c.name == name).order_by(designs.c.offered.desc())
        # Loading takes seconds, for which a transaction would hold up every answer.
        stored = self._versions(named, loadable=True)
        # Packed again, since a later release may write the same design with more keys.
        same = [id_ for id_, own in stored.items() if holds(data, own)]
        with self._writing() as connection:
            earlier = connection.execute(named).all()
            # After every other version, even if the clock has been set back.
            offered = max([time.time(), *(row.offered + 0.001 for row in earlier)])
            for row in earlier:
                if row.digest == digest or row.id in same:  # It keeps its counts and withdrawals.
                    own = designs.update().where(designs.c.id == row.id)
                    connection.execute(own.values(offered=offered, pack=data))
                    return int(row.id)
            stored |= self._versions(named.where(designs.c.id.not_in(stored)), loadable=True)
            banks = {id_: own.bank for id_, own in stored.items()}
            gone = inherited(design.bank, [(banks.get(row.id), row.withdrawn) for row in earlier])
            return add_design(
                connection, name=name, digest=digest, pack=data, offered=offered, withdrawn=gone
            )

    def designs(self) -> pd.DataFrame:
        """List the published and the uploaded designs.

        Returns
        -------
        DataFrame
            For each version: its number ``id``, its ``name`` if published or ``owner`` if uploaded,
            its ``withdrawn`` items, and its number of ``sessions``.
        """
        begun = (sessions.c.status != STARTING) & (sections.c.design == designs.c.id)
        count = select(func.count()).select_from(sessions.join(sections)).where(begun)
        columns = *designs.c["id", "name", "owner", "withdrawn"], count.label("sessions")
        return self._frame(select(*columns).order_by(designs.c.id))

    def withdraw(self, design: str | int, item: str, *, restore: bool = False) -> None:
        """Take an item out of running and future tests, in every version of the design's name.

        It warns of each version that is left with no valid test.

        Parameters
        ----------
        design
            A published name, a number from `designs`, or a section's id.
        item
            Its id, as in the bank or as the protocol spells it.
        restore
            Whether to bring it back instead. That applies only to the version meant, which for a
            name is the latest, since the others may still hold the fault.

        Raises
        ------
        InputError
            If there is no such design or item.
        """
        with self.database.explaining():
            meant = versions_of(self.database, design)[0]
        every_version = meant.name is not None and not restore
        which = designs.c.name == meant.name if every_version else designs.c.id == meant.id
        found = self._versions(select(designs.c.id).where(which))
        if not any(item in own.bank.attributes.index for own in found.values()):
            item = from_wire(item)
        if not (having := [id_ for id_, own in found.items() if item in own.bank.attributes.index]):
            raise InputError(f"the bank has no item {item!r}")
        listed = {}
        with self._writing() as connection:
            for id_ in having:
                own = designs.c.id == id_
                gone = set(connection.execute(select(designs.c.withdrawn).where(own)).scalar_one())
                spelt = {found[id_].bank.attributes.own_spelling(item)}
                listed[id_] = sorted(gone - spelt if restore else gone | spelt)
                connection.execute(designs.update().where(own).values(withdrawn=listed[id_]))
        for id_ in having:
            try:
                outside = {"withdrawn": items_where("withdrawn", listed[id_], found[id_].bank)}
                require_test(setting_of(found[id_])[1], outside, found[id_].bank.places([]))
            except InfeasibleError as error:
                warn(f"design {id_} can now start no session. {error}")

    def reopen(self, session: str) -> None:
        """Let an expired test go on from the item that was on show, with its answers.

        Parameters
        ----------
        session
            The session's id.

        Raises
        ------
        InputError
            Unless the session has expired, its section is open, and an item can follow.
        """
        with self.database.explaining():
            reopen(self.database, session)

    def status(
        self,
        design: str | int | None = None,
        *,
        section: Sections = None,
        since: When = None,
        until: When = None,
        timezone: str = "UTC",
    ) -> pd.DataFrame:
        """Count each section's tests, and measure its exposure.

        Parameters
        ----------
        design
            A published name, a number from `designs`, or a section's id; by default, all.
        section
            A section's id, or several, to which to keep.
        since, until
            Keep to the sessions that began in this period, which includes both: the whole of a
            day or a month, or of a time's last digit. Each is a date, a datetime, or text such as
            ``"2026-03-02"``, ``"2 March 2026 14:30"`` or ``"today"``.
        timezone
            That of those dates, unless they state one: a name such as ``"America/Chicago"``, or an
            offset such as ``"-05:00"``.

        Returns
        -------
        DataFrame
            A row for each ``section``, with its ``client``, the number and ``name`` of its
            ``design``, and whether it is still ``active``. Its sessions are ``open``,
            ``finished``, ``ended`` by the client or ``expired``, and ``answered`` counts those with
            an answer. Among these, ``top_item`` is the most used scored item that no rule
            forces, and has the rate ``top_exposure`` and that ``limit``. ``pool_use`` and
            ``overlap`` are as in a simulation. An item counts once it is answered or skipped.

        Raises
        ------
        InputError
            If there is no such design, section or time zone, or a date is not certain.
        """
        with self.database.explaining():
            which = session_filter(self.database, design, section, since, until, timezone)
            return status(self.database, which)

    def sessions(
        self,
        design: str | int | None = None,
        *,
        examinee: str | None = None,
        section: Sections = None,
        since: When = None,
        until: When = None,
        timezone: str = "UTC",
    ) -> pd.DataFrame:
        """List sessions, to find those to `erase` or `reopen`.

        Parameters
        ----------
        design
            A published name, a number from `designs`, or a section's id; by default, all.
        examinee
            Keep to the sessions with this label, in any letter case.
        section
            A section's id, or several, to which to keep.
        since, until
            Keep to the sessions that began in this period, which includes both: the whole of a
            day or a month, or of a time's last digit. Each is a date, a datetime, or text such as
            ``"2026-03-02"``, ``"2 March 2026 14:30"`` or ``"today"``.
        timezone
            That of those dates, unless they state one: a name such as ``"America/Chicago"``, or an
            offset such as ``"-05:00"``.

        Returns
        -------
        DataFrame
            Each ``session``, the oldest first, with the label ``examinee``, its ``client``,
            ``section`` and ``status``, and the time at which it ``began``.

        Raises
        ------
        InputError
            If there is no such design, section or time zone, or a date is not certain.
        """
        with self.database.explaining():
            which = session_filter(self.database, design, section, since, until, timezone)
            return listed_sessions(
                self.database, which, None if examinee is None else str(examinee)
            )

    def erase(self, session: str | Sequence[str]) -> None:
        """Remove all that is stored of a session, and take it out of the exposure counts.

        A SQLite file is written anew, so that no copy stays in it or its log, and a server's
        answers wait meanwhile. It warns if the client has other sessions with the same label.

        Parameters
        ----------
        session
            The session's id, or several, for which the file is then written only once.

        Raises
        ------
        InputError
            If a session is unknown; none is erased then.
        """
        with self.database.explaining():
            erase(self.database, [session] if isinstance(session, str) else session)

    def export(
        self,
        design: str | int,
        out: str | Path,
        *,
        section: Sections = None,
        since: When = None,
        until: When = None,
        timezone: str = "UTC",
        overwrite: bool = False,
    ) -> Simulation:
        """Write the sessions so far as the files of a simulation, readable only by their owner.

        Parameters
        ----------
        design
            A published name, a number from `designs`, or a section's id. A name exports its
            latest version, and a section's id that section alone.
        out
            The folder for the files.
        section
            A section's id, or several, to which to keep.
        since, until
            Keep to the sessions that began in this period, which includes both: the whole of a
            day or a month, or of a time's last digit. Each is a date, a datetime, or text such as
            ``"2026-03-02"``, ``"2 March 2026 14:30"`` or ``"today"``.
        timezone
            That of those dates, unless they state one: a name such as ``"America/Chicago"``, or an
            offset such as ``"-05:00"``.
        overwrite
            Whether to replace the results of another run. An earlier export of the same sessions
            is replaced without it.

        Returns
        -------
        Simulation
            The sessions that have an answer, with the further tables ``sessions`` and ``received``.

        Raises
        ------
        InputError
            If there is no such design, section or time zone, a date is not certain, no such session
            has an answer, or the folder holds another run.
        """
        with self.database.explaining():
            which = session_filter(self.database, design, section, since, until, timezone)
            latest, *others = which.designs
            if others and which.sections:
                raise InputError(
                    f"these sections are of the designs {listing(list(map(str, which.designs)))}, "
                    "and an export holds one; `shadowcat status` shows which is of which"
                )
            if others:
                warn(
                    f"this is design {latest}; export the name's other versions by number: "
                    f"{listing(list(map(str, others)))}"
                )
            which = which._replace(designs=[latest])
            return exported(self.database, which, Path(out), overwrite=overwrite)

    def _versions(self, query: Any, *, loadable: bool = False) -> dict[int, Design]:
        """Load the designs whose numbers a query gives; if ``loadable``, skip those that fail."""
        found = {}
        for id_, *_ in self._rows(query):
            with self.database.explaining(), suppress(*[ShadowcatError] * loadable):
                found[id_] = stored_design(self.database, id_)
        return found

    def _rows(self, query: Any) -> Sequence[Row[Any]]:
        with self.database.explaining():
            return self.database.rows(query)

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self.database.explaining(), self.database.writing(alone=True) as connection:
            yield connection

    def _change_client(self, client: str, **values: Any) -> str:
        active = self._rows(select(*clients.c["id", "name"]).where(~clients.c.revoked))
        ids: list[str] = [row.id for row in active if client in (row.id, row.name)]
        if len(ids) != 1:
            raise InputError(
                f"{len(ids) or 'no'} active clients are called {client!r}; `shadowcat client list` "
                "has their ids"
            )
        with self._writing() as connection:
            connection.execute(clients.update().where(clients.c.id == ids[0]).values(values))
            connection.execute(tokens.delete().where(tokens.c.client == ids[0]))
        time.sleep(CACHE_SECONDS)  # A server trusts a token that it has checked for so long.
        return ids[0]

    def _frame(self, query: Any) -> pd.DataFrame:
        rows = list(map(tuple, self._rows(query)))
        return pd.DataFrame(rows, columns=query.selected_columns.keys(), dtype=object)
