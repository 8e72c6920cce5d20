"""The command for the technical report."""

import typer

app = typer.Typer()
