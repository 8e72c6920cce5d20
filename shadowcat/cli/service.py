"""The commands of the service and its operator."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import shadowcat as sc
from shadowcat.cli import options
from shadowcat.cli.terminal import reporting, show_table

if TYPE_CHECKING:
    import pandas as pd

    from shadowcat.service.operator import Operator

app = typer.Typer()
client = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(client, name="client", help="Manage the platforms that may call the service.")

_DEFAULT = "sqlite:///shadowcat.db"
Url = Annotated[
    str,
    typer.Option(
        "--database", metavar="URL", envvar="SHADOWCAT_DATABASE", help="SQLite or PostgreSQL."
    ),
]
Stored = Annotated[
    str,
    typer.Argument(metavar="NAME", help="A published name, a design's number or a section's id."),
]
Client = Annotated[str, typer.Argument(metavar="CLIENT", help="Its id or its name.")]


@contextmanager
def _operator(url: str, *, create: bool = False) -> Iterator[Operator]:
    with reporting():
        from shadowcat.service.operator import Operator

        yield Operator(url, create=create)


def _show(table: pd.DataFrame) -> None:
    rows = [
        [
            "" if cell is None else " ".join(cell) if isinstance(cell, list) else str(cell)
            for cell in row
        ]
        for row in table.itertuples(index=False)
    ]
    show_table(list(table.columns), rows, len(table.columns))


@app.command()
def serve(
    database: Url = _DEFAULT,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="The port to listen on.")] = 8000,
    workers: options.Workers = 1,
    idle_hours: Annotated[float, typer.Option(help="After which a session expires.")] = 24,
    allow_plugin: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A part that uploads may name; repeatable."),
    ] = None,
    list_plan: Annotated[
        bool, typer.Option("--list-plan", help="List the rest of the planned test, for TAO.")
    ] = False,
    tls_certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A PEM chain, which switches TLS on.")
    ] = None,
    tls_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its key, unless that file holds it.")
    ] = None,
) -> None:
    """Serve adaptive tests by the 1EdTech CAT protocol."""
    with reporting():
        from shadowcat.service.server import serve

        serve(
            database,
            host,
            port,
            workers=workers,
            idle_hours=idle_hours,
            plugins=allow_plugin or (),
            list_plan=list_plan,
            certificate=tls_certificate,
            key=tls_key,
        )


@client.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What to call the platform.")],
    database: Url = _DEFAULT,
) -> None:
    """Print a new client's id and secret."""
    with _operator(database, create=True) as operator:
        print(json.dumps(operator.add_client(name)))


@client.command("list")
def list_(database: Url = _DEFAULT) -> None:
    """List the clients."""
    with _operator(database) as operator:
        _show(operator.clients())


@client.command()
def revoke(name: Client, database: Url = _DEFAULT) -> None:
    """Shut a client out at once."""
    with _operator(database) as operator:
        operator.revoke(name)


@client.command()
def renew(name: Client, database: Url = _DEFAULT) -> None:
    """Replace a client's secret, and cancel its tokens."""
    with _operator(database) as operator:
        print(json.dumps(operator.renew_secret(name)))


@app.command()
def publish(
    design: options.DesignPath,
    name: Annotated[str, typer.Option("--name", help="What clients call it.")],
    sets: options.Sets = None,
    database: Url = _DEFAULT,
) -> None:
    """Offer a design to the service's clients."""
    with _operator(database, create=True) as operator:
        number = operator.publish(sc.Design.load(design, options.overrides(sets)), name)
    print(f"Published {name} as design {number}.")


@app.command()
def designs(database: Url = _DEFAULT) -> None:
    """List the service's designs."""
    with _operator(database) as operator:
        _show(operator.designs())


@app.command()
def withdraw(
    design: Stored,
    item: Annotated[str, typer.Argument(metavar="ITEM", help="The item's id.")],
    restore: Annotated[
        bool, typer.Option("--restore", help="Undo it, in that one version of the design.")
    ] = False,
    database: Url = _DEFAULT,
) -> None:
    """Take an item out of the service's running and future tests."""
    with _operator(database) as operator:
        operator.withdraw(design, item, restore=restore)


@app.command()
def reopen(
    session: Annotated[str, typer.Argument(metavar="SESSION", help="The session's id.")],
    database: Url = _DEFAULT,
) -> None:
    """Let an expired test go on, with its answers."""
    with _operator(database) as operator:
        operator.reopen(session)
    print(f"Reopened {session}.")


@app.command()
def export(
    design: Stored,
    out: options.OutFolder,
    overwrite: options.Overwrite = False,
    database: Url = _DEFAULT,
) -> None:
    """Write the service's responses and exposure, as a simulation does."""
    with _operator(database) as operator:
        result = operator.export(design, out, overwrite=overwrite)
    print(f"Exported {len(result.examinees):,} session(s).")
