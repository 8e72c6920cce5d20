"""Options that several commands share, and the reading of KEY=VALUE."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from shadowcat.errors import InputError

DesignPath = Annotated[
    Path, Argument(metavar="DESIGN", help="The design file.", show_default=False)
]
Sets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a key of the design; repeatable."),
]
OutFolder = Annotated[Path, Option("--out", metavar="DIR", help="The folder for the results.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace results of another run.")]
Number = Annotated[int | None, Option("-n", help="Examinees to draw.", show_default="1000")]
Seed = Annotated[int, Option(help="Fixes every result, whatever the number of workers.")]
Workers = Annotated[int, Option(help="Processes to run on.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]
Examinees = Annotated[
    Path | None, Option(metavar="FILE", help="Given people: examinee, true_DIM, prior_DIM.")
]
Answers = Annotated[
    Path | None, Option(metavar="FILE", help="Answers to replay: examinee, then a column per item.")
]


def overrides(settings: list[str] | None) -> dict[str, Any]:
    return {key: _value(text) for key, text in map(_split, settings or [])}


def pairs(settings: list[str] | None) -> dict[str, str] | None:
    return {key: text.strip() for key, text in map(_split, settings or [])} or None


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def grid(settings: list[str] | None) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for key, text in map(_split, settings or []):
        listed = _value(f"[{text}]")
        values = listed if isinstance(listed, list) else [_value(part) for part in text.split(",")]
        found.setdefault(key, []).extend(values)
    return found


def _split(setting: str) -> tuple[str, str]:
    key, equals, text = setting.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"{setting!r} is not KEY=VALUE, as in selection.method=wdm")
    return key.strip(), text


def _value(text: str) -> Any:
    """TOML, or else text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text.strip()
