"""Writes results whole or not at all, and never over other results unasked."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from shadowcat.delivery.design import Design
from shadowcat.delivery.parts import name_of
from shadowcat.errors import InputError
from shadowcat.formats.cells import as_text
from shadowcat.formats.people import People

SUMMARY = "summary.json"
TABLES = ("responses", "examinees", "exposure", "violations", "passage_exposure", "sympson_hetter")
_OURS = (*(f"{name}.csv" for name in TABLES), SUMMARY)


def fingerprint(designs: Iterable[Design], people: People, seed: int) -> str:
    """The same for two runs that give the same results."""
    digest = hashlib.sha256(
        repr(([design.fingerprint for design in designs], seed, list(people.labels))).encode()
    )
    for array in (people.abilities, people.prior_means, people.prior_sds, people.answers):
        digest.update(b"none" if array is None else array.tobytes())
    for sets in (people.pools, people.avoids):
        for items in () if sets is None else sets:
            digest.update(b"none" if items is None else items.tobytes())
    return digest.hexdigest()[:16]


def claim(
    folder: Path, run: str, subfolders: Iterable[str], inputs: Iterable[Path], *, overwrite: bool
) -> list[Path]:
    """The earlier results in the folder, if this run may replace them."""
    earlier_run, names = None, set(subfolders)
    with _writing(folder):
        for place in (folder, *(folder / name for name in names)):
            nearest = next(path for path in (place, *place.absolute().parents) if path.exists())
            if not nearest.is_dir():
                raise InputError(f"{nearest} is a file, where the results need a folder")
            tempfile.TemporaryFile(dir=nearest).close()
        with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
            summary = json.loads((folder / SUMMARY).read_bytes())
            earlier_run = summary["run"]
            names |= set(summary["variants"])
    places = [folder, *(path for path in folder.glob("*/") if path.name in names)]
    found = [path for place in places for name in _OURS if (path := place / name).exists()]
    for path in found:
        if path.is_dir() or any(map(path.samefile, inputs)):
            raise InputError(f"the results would replace {path}; choose another output folder")
    if found and earlier_run != run and not overwrite:
        raise InputError(
            f"{found[0]} is not from this run. Choose another output folder, or replace the "
            "results in this one with --overwrite (overwrite=True in Python)."
        )
    return found


def publish(folder: Path, files: Mapping[str, Any], *, overwrite: bool) -> None:
    subfolders = [name.partition("/")[0] for name in files if "/" in name]
    earlier = claim(folder, files[SUMMARY]["run"], subfolders, [], overwrite=overwrite)
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
            staged = {name: Path(staging, str(number)) for number, name in enumerate(files)}
            for name, content in files.items():
                if isinstance(content, pd.DataFrame):
                    write_csv(content, staged[name])
                else:
                    staged[name].write_text(
                        json.dumps(content, indent=2, default=name_of) + "\n", "utf-8"
                    )
            for path in earlier:
                path.unlink()
                if path.parent != folder and not any(path.parent.iterdir()):
                    path.parent.rmdir()
            for name, path in staged.items():
                (folder / name).parent.mkdir(exist_ok=True)
                path.replace(folder / name)


def publish_table(
    path: Path, table: pd.DataFrame, inputs: Iterable[Path], *, overwrite: bool
) -> None:
    """It replaces, unasked, only an empty file or one that begins with the same columns."""
    with _writing(path):
        if path.exists() and not path.is_file():  # A pipe or a device; a folder fails.
            write_csv(table, path)
            return
        path = path.resolve()
        if path.exists():
            with path.open("rb") as file:
                start = file.readline(1000)
            if any(map(path.samefile, inputs)):
                raise InputError(f"{path} is an input of this command; choose another output")
            ours = start.startswith(",".join(table.columns[:2]).encode())
            if start and not (ours or overwrite):
                raise InputError(f"{path} holds something else; to replace it, add --overwrite")
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as staging:
            write_csv(table, Path(staging, "table"))
            Path(staging, "table").replace(path)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    texts = {
        str(name): column.map({cell: as_text(cell) for cell in column.dropna().unique()})
        for name, column in table.items()
        if pd.api.types.is_string_dtype(column.dtype)
    }
    table.assign(**texts).to_csv(path, index=False, float_format="%.8g", lineterminator="\n")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write there: {error.strerror}") from None
