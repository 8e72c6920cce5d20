"""The commands of the service and its operator."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import shadowcat as sc
from shadowcat.cli import options
from shadowcat.cli.options import load_design, shared
from shadowcat.cli.terminal import printable, reporting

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
AnyStored = Annotated[
    str | None,
    typer.Argument(metavar="[NAME]", help="Only this published name, design's number or section."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Client = Annotated[str, typer.Argument(metavar="CLIENT", help="Its id or its name.")]


def _operator(database: str, *, create: bool) -> "Operator":
    from shadowcat.service.operator import Operator

    return Operator(database, create=create)


def _existing(database: Url = _DEFAULT) -> "Operator":
    return _operator(database, create=False)


@dataclass
class Filter:
    """The options that choose sessions, named as the arguments of `Operator.export`."""

    section: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this section; repeatable.")
    ] = None
    since: Annotated[
        str | None,
        typer.Option("--since", "--from", metavar="DATE", help="Only tests begun then or later."),
    ] = None
    until: Annotated[
        str | None,
        typer.Option("--until", "--to", metavar="DATE", help="Only tests begun then or earlier."),
    ] = None
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="Of those dates, as America/Chicago.")
    ] = "UTC"


on_database = shared(reporting, operator=_existing)
on_sessions = shared(reporting, which=Filter, operator=_existing)


def _show(table: "pd.DataFrame", *, as_json: bool = False) -> None:
    """Print a line for each row, however wide, so that an id can be copied or searched for."""

    def text(cell: object) -> str:
        if isinstance(cell, float):
            return f"{cell:.3f}"
        words = [] if cell is None else cell if isinstance(cell, list) else [str(cell)]
        return printable(" ".join(words)).replace("\n", " ")

    table = table.astype(object).where(table.notna(), None)
    if as_json:
        print(json.dumps(table.to_dict("records"), indent=2))
        return
    columns = [[str(name), *map(text, cells)] for name, cells in table.items()]
    widths = [max(map(len, cells)) for cells in columns]
    for row in zip(*columns, strict=True):
        print("  ".join(map(str.ljust, row, widths)).rstrip())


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
@shared(reporting)
def add(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What to call the platform.")],
    database: Url = _DEFAULT,
) -> None:
    """Print a new client's id and secret."""
    print(json.dumps(_operator(database, create=True).add_client(name)))


@client.command("list")
@on_database
def list_(operator: "Operator") -> None:
    """List the clients."""
    _show(operator.clients())


@client.command()
@on_database
def revoke(name: Client, operator: "Operator") -> None:
    """Shut a client out at once."""
    operator.revoke(name)


@client.command()
@on_database
def renew(name: Client, operator: "Operator") -> None:
    """Replace a client's secret, and cancel its tokens."""
    print(json.dumps(operator.renew_secret(name)))


@app.command()
@shared(reporting, design=load_design)
def publish(
    design: "sc.Design",
    name: Annotated[str, typer.Option("--name", help="What clients call it.")],
    database: Url = _DEFAULT,
) -> None:
    """Offer a design to the service's clients."""
    number = _operator(database, create=True).publish(design, name)
    print(f"Published {name} as design {number}.")


@app.command()
@on_database
def designs(operator: "Operator") -> None:
    """List the service's designs."""
    _show(operator.designs())


@app.command()
@on_database
def withdraw(
    design: Stored,
    item: Annotated[str, typer.Argument(metavar="ITEM", help="The item's id.")],
    operator: "Operator",
    restore: Annotated[
        bool, typer.Option("--restore", help="Undo it, in that one version of the design.")
    ] = False,
) -> None:
    """Take an item out of the service's running and future tests."""
    operator.withdraw(design, item, restore=restore)


@app.command()
@on_database
def reopen(
    session: Annotated[str, typer.Argument(metavar="SESSION", help="The session's id.")],
    operator: "Operator",
) -> None:
    """Let an expired test go on, with its answers."""
    operator.reopen(session)
    print(f"Reopened {session}.")


@app.command()
@on_sessions
def status(
    *, design: AnyStored = None, which: Filter, operator: "Operator", as_json: AsJson = False
) -> None:
    """Show each section's open, finished and expired tests, and its exposure."""
    _show(operator.status(design, **vars(which)), as_json=as_json)


@app.command()
@on_sessions
def sessions(
    *,
    design: AnyStored = None,
    examinee: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Only those with this label.")
    ] = None,
    which: Filter,
    operator: "Operator",
    as_json: AsJson = False,
) -> None:
    """List the service's sessions, or find one examinee's."""
    _show(operator.sessions(design, examinee=examinee, **vars(which)), as_json=as_json)


@app.command()
@on_database
def erase(
    ids: Annotated[
        list[str], typer.Argument(metavar="SESSION...", help="The session's id, or several.")
    ],
    operator: "Operator",
) -> None:
    """Remove all that the service holds of a session, for good."""
    operator.erase(ids)
    print(f"Erased {', '.join(dict.fromkeys(ids))}. Earlier exports and backups are unchanged.")


@app.command()
@on_sessions
def export(
    design: Stored,
    out: options.OutFolder,
    which: Filter,
    operator: "Operator",
    overwrite: options.Overwrite = False,
) -> None:
    """Write the service's responses and exposure, as a simulation does."""
    result = operator.export(design, out, overwrite=overwrite, **vars(which))
    print(f"Exported {len(result.examinees):,} session(s) of {result.name}.")
