"""The commands."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

import shadowcat as sc
from shadowcat.cli import options, service
from shadowcat.cli.terminal import (
    Commands,
    printable,
    progress_bars,
    quoted,
    running,
    show_summary,
    show_table,
)

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("shadowcat"))
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Heavily constrained adaptive tests."""


@app.command()
def check(
    design: options.DesignPath,
    sets: options.Sets = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Stop once it is known to be feasible.")
    ] = False,
    pool: Annotated[
        str | None, typer.Option(metavar="CONDITION", help="Use only these items.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what each rule matches, and whether a test can meet them all."""
    with running():
        try:
            found = sc.check(
                sc.Design.load(design, options.overrides(sets)), quick=quick, pool=pool
            )
        except sc.InfeasibleError as error:
            found = sc.Check.refused(error, error.blueprint)
    if as_json:
        print(json.dumps(found.to_dict(), indent=2))
    else:
        rows = [
            [
                r.id,
                r.meaning,
                f"{r.matches} {r.of}" + (f" in {len(r.groups)} groups" if r.groups else ""),
            ]
            for r in found.rules
        ]
        if rows:
            show_table(["Rule", "Meaning", "Matches"], rows, 2)
        print(printable(found.explanation), file=sys.stdout if found.feasible else sys.stderr)
    raise typer.Exit(0 if found.feasible else 1)


@app.command()
def simulate(
    design: options.DesignPath,
    out: options.OutFolder,
    sets: options.Sets = None,
    n: options.Number = None,
    seed: options.Seed = 0,
    workers: options.Workers = 1,
    cluster: options.Cluster = None,
    examinees: options.Examinees = None,
    answers: options.Answers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Give one design to many examinees."""
    with running(), progress_bars() as progress:
        result = sc.simulate(
            sc.Design.load(design, options.overrides(sets)),
            n,
            seed=seed,
            workers=workers,
            cluster=cluster,
            examinees=examinees,
            answers=answers,
            out=out,
            overwrite=overwrite,
            progress=progress,
        )
    show_summary(result.summary())


@app.command()
def compare(
    design: options.DesignPath,
    out: options.OutFolder,
    sets: options.Sets = None,
    methods: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Methods to compare.", show_default="shadow,wdm,mpi"),
    ] = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KEY=V1,V2", help="Values to compare; repeatable.")
    ] = None,
    n: options.Number = None,
    seed: options.Seed = 0,
    workers: options.Workers = 1,
    cluster: options.Cluster = None,
    examinees: options.Examinees = None,
    answers: options.Answers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Run several variants on the same examinees and responses."""
    with running(), progress_bars() as progress:
        study = sc.compare(
            sc.Design.load(design, options.overrides(sets)),
            n,
            methods=options.names(methods),
            vary=options.grid(vary),
            seed=seed,
            workers=workers,
            cluster=cluster,
            examinees=examinees,
            answers=answers,
            out=out,
            overwrite=overwrite,
            progress=progress,
        )
    show_summary(study.summary())


@app.command()
def tradeoff(
    design: options.DesignPath,
    out: options.OutFolder,
    sets: options.Sets = None,
    rules: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="Of fixed, se, reported_se, variance, variance_of_variances, "
            "information, change and reduction.",
            show_default="all",
        ),
    ] = None,
    n: options.Number = None,
    seed: options.Seed = 0,
    workers: options.Workers = 1,
    cluster: options.Cluster = None,
    examinees: options.Examinees = None,
    answers: options.Answers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Trace precision against length, for each stop rule."""
    with running(), progress_bars() as progress:
        from shadowcat.report.tradeoffs import cells, midway

        result = sc.tradeoff(
            sc.Design.load(design, options.overrides(sets)),
            n,
            rules=options.names(rules),
            seed=seed,
            workers=workers,
            cluster=cluster,
            examinees=examinees,
            answers=answers,
            out=out,
            overwrite=overwrite,
            progress=progress,
        )
    show_table(*cells(midway(result.table))[:3])


@app.command()
def assemble(
    design: options.DesignPath,
    out: options.OutFolder,
    forms: Annotated[int, typer.Option(metavar="N", help="How many.")] = 1,
    sets: options.Sets = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Assemble fixed forms from the same blueprint."""
    with running(), progress_bars() as progress:
        loaded = sc.Design.load(design, options.overrides(sets))
        result = sc.assemble(loaded, forms, out=out, overwrite=overwrite, progress=progress)
    print(printable("\n".join(result.findings())))


@app.command()
def split(
    design: options.DesignPath,
    out: options.OutFolder,
    pools: Annotated[int, typer.Option(metavar="N", help="How many.")] = 2,
    sets: options.Sets = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Split the bank into parallel pools, each of which can meet the blueprint."""
    with running(), progress_bars() as progress:
        loaded = sc.Design.load(design, options.overrides(sets))
        result = sc.split(loaded, pools, out=out, overwrite=overwrite, progress=progress)
    print(printable("\n".join(result.findings())))


@app.command()
def new(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")]) -> None:
    """Write a small, commented design to start from."""
    with running():
        path = sc.new(folder)
    print(printable(f"Wrote {path}, with a generated bank. Next: shadowcat check {quoted(path)}"))


@app.command("import")
def import_(
    source: Annotated[str, typer.Argument(help="A file; or with --query, a database's URL.")],
    out: options.OutFolder,
    layout: Annotated[str | None, typer.Option(metavar="NAME", help="The source's layout.")] = None,
    metric: Annotated[
        float | None, typer.Option("--D", help="1 if logistic, 1.7 if normal.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="[ID=]MODEL", help="Of polytomous items; repeatable."),
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="Whose parameters, if there are several.")
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="OURS=THEIRS", help="Rename a column; repeatable.")
    ] = None,
    dimensions: Annotated[
        str | None, typer.Option(metavar="A,B", help="The order of subtests.")
    ] = None,
    query: Annotated[
        str | None, typer.Option(metavar="SQL", help="The query for the items.")
    ] = None,
    attributes: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table, or a query.")
    ] = None,
    passages: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table, or a query.")
    ] = None,
    rules: Annotated[Path | None, typer.Option(metavar="FILE", help="A rules table.")] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of text that is not UTF-8, as cp1251.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Convert another program's item bank, and show what was understood."""
    with running():
        bank = sc.import_bank(
            source,
            layout,
            D=metric,
            model=options.pairs([m if "=" in m else f"*={m}" for m in model or []]),
            group=group,
            columns=options.pairs(column),
            dimensions=options.names(dimensions),
            query=query,
            attributes=attributes,
            passages=passages,
            rules=rules,
            encoding=encoding,
            out=out,
            overwrite=overwrite,
        )
    print(printable(bank.describe()))


@app.command()
def pack(
    design: options.DesignPath,
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The packed design.")],
    sets: options.Sets = None,
    text: Annotated[bool, typer.Option("--text", help="Write it as base64, for TAO.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Put a design and its tables into one file."""
    with running():
        loaded = sc.Design.load(design, options.overrides(sets))
        sc.pack(loaded, out, text=text, overwrite=overwrite)
    print(f"Packed the design {loaded.fingerprint}.")


@app.command()
def score(
    design: options.DesignPath,
    responses: Annotated[Path, typer.Argument(help="A table of examinee, item and score.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The file for the estimates.")],
    sets: options.Sets = None,
    examinees: options.Examinees = None,
    blank: Annotated[
        str | None, typer.Option(help="What a blank score is: wrong or skipped.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compute final estimates for recorded responses."""
    with running():
        loaded = sc.Design.load(design, options.overrides(sets))
        table = sc.score(
            loaded, responses, examinees=examinees, blank=blank, out=out, overwrite=overwrite
        )
    print(f"Scored {len(table):,} examinee(s).")


app.add_typer(service.app)
