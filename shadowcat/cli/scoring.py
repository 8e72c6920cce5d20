"""The commands that read recorded responses."""

from pathlib import Path
from typing import Annotated

import typer

import shadowcat as sc
from shadowcat.cli import options
from shadowcat.cli.options import load_design, shared
from shadowcat.cli.terminal import printable, running, show_table

app = typer.Typer()
on_design = shared(running, design=load_design)
Responses = Annotated[Path, typer.Argument(help="A table of examinee, item and score.")]
Blank = Annotated[str | None, typer.Option(help="What a blank score is: wrong or skipped.")]


@app.command()
@on_design
def score(
    design: "sc.Design",
    responses: Responses,
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The file for the estimates.")],
    examinees: options.Examinees = None,
    blank: Blank = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="ITEM", help="Leave out a faulty item; repeatable."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compute final estimates for recorded responses."""
    table = sc.score(
        design,
        responses,
        examinees=examinees,
        blank=blank,
        drop=drop or (),
        out=out,
        overwrite=overwrite,
    )
    print(f"Scored {len(table):,} examinee(s).")
    if drop:
        from shadowcat.report.appeals import changes

        print(*map(printable, changes(table)), sep="\n")


@app.command()
@on_design
def monitor(
    design: "sc.Design",
    responses: Responses,
    out: options.OutFolder,
    examinees: options.Examinees = None,
    false_discovery_rate: Annotated[
        float, typer.Option(help="The expected share of flags that are false.")
    ] = 0.05,
    min_shift: Annotated[
        float, typer.Option(help="The least shift of an item that is flagged, in logits.")
    ] = 0.2,
    blank: Blank = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find items that have drifted, and examinees who do not fit."""
    found = sc.monitor(
        design,
        responses,
        examinees=examinees,
        false_discovery_rate=false_discovery_rate,
        min_shift=min_shift,
        blank=blank,
        out=out,
        overwrite=overwrite,
    )
    print(*map(printable, found.findings()), sep="\n")
    print(printable(f"The report is {out / 'report.html'}"))


@app.command()
@on_design
def explain(
    design: "sc.Design",
    responses: Responses,
    examinee: Annotated[str, typer.Option(metavar="ID", help="Whose test to show.")],
    examinees: options.Examinees = None,
    blank: Blank = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder for a page that can be printed.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show one test item by item, with its rules, its result and why it stopped."""
    from shadowcat.report.appeals import sections

    found = sc.explain(
        design, responses, examinee, examinees=examinees, blank=blank, out=out, overwrite=overwrite
    )
    print(*map(printable, found.findings()), sep="\n")
    for section in sections(found.facts, found.tables):
        print(f"\n{section.title}")
        for table in section.tables:
            print()
            show_table(table.headings, table.rows, table.text_columns)
