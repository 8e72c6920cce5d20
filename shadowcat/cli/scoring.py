"""The commands that read recorded responses."""

from pathlib import Path
from typing import Annotated

import typer

import shadowcat as sc
from shadowcat.cli import options
from shadowcat.cli.options import load_design, shared
from shadowcat.cli.terminal import running

app = typer.Typer()
on_design = shared(running, design=load_design)


@app.command()
@on_design
def score(
    design: "sc.Design",
    responses: Annotated[Path, typer.Argument(help="A table of examinee, item and score.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The file for the estimates.")],
    examinees: options.Examinees = None,
    blank: Annotated[
        str | None, typer.Option(help="What a blank score is: wrong or skipped.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compute final estimates for recorded responses."""
    table = sc.score(
        design, responses, examinees=examinees, blank=blank, out=out, overwrite=overwrite
    )
    print(f"Scored {len(table):,} examinee(s).")
