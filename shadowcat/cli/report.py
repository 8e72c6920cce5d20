"""The command for the technical report."""

from pathlib import Path
from typing import Annotated

import typer

import shadowcat as sc
from shadowcat.cli import options
from shadowcat.cli.terminal import printable, running

app = typer.Typer()


@app.command()
def report(
    results: Annotated[
        Path, typer.Argument(metavar="DIR", help="What simulate or export wrote, or one variant.")
    ],
    out: options.OutFolder,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Report again for each of its values.")
    ] = None,
    examinees: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of examinee and that column.")
    ] = None,
    design: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only for results with no scoring.pack.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a technical report from a simulation or an export."""
    with running():
        stated = None if design is None else sc.Design.load(design)
        found = sc.technical_report(
            results, by=by, examinees=examinees, design=stated, out=out, overwrite=overwrite
        )
    print(printable("\n".join([*found.findings(), f"The report is {out / 'report.html'}."])))
