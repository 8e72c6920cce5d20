"""A folder of results, which holds one run and is replaced by another only on request."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from shadowcat.errors import InputError
from shadowcat.formats.staging import clear_staging, replace_files, staged, writing
from shadowcat.formats.writing import write

FORMAT = 1  # Of a folder of results.
SUMMARY, REPORT = "summary.json", "report.html"
SCORING = "scoring.pack"  # Beside responses.csv: the part of the design that a report needs.
_PRIVATE = 0o700
_SIMULATED = (
    "responses examinees exposure violations passage_exposure sympson_hetter by_ability "
    "by_position exposure_by_ability shadow_tests sessions received"
)
# The tables that each kind of run may write.
SIMULATION = (*_SIMULATED.split(), "segments", "conditions")
STUDY, TRADEOFF = ("differences",), ("tradeoff", "tradeoff_quintiles")
FORMS = ("forms", "form_curves", "form_rules", "pools")
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|(com|lpt)[0-9¹²³])(\..*)?")


def variant_folder(label: str) -> str:
    """The label, changed as little as lets it name a folder on Linux, macOS and Windows."""
    # File systems count bytes, and Windows drops a final dot.
    name = label.encode()[:200].decode(errors="ignore").rstrip(".")
    if name.casefold() in (REPORT, SUMMARY, f"{STUDY[0]}.csv"):
        return f"{name}_"
    return f"_{name}" if _WINDOWS_DEVICE.fullmatch(name) else name


def summary_in(folder: Path) -> dict[str, Any]:
    """A folder's summary.json, or an empty dict if it has none that can be read."""
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(found := json.loads((folder / SUMMARY).read_bytes()), dict):
            return found
    return {}


def _names(summary: Mapping[str, Any], key: str, folder: Path) -> list[str]:
    """The names that a summary lists under a key and that are really in the folder."""
    listed = summary.get(key)
    return [
        path.name
        for path in folder.glob("*")
        if isinstance(listed, list | dict) and path.name in listed
    ]


def _files(tables: Sequence[str]) -> list[str]:
    return [*(f"{table}.csv" for table in tables), *([SCORING] if tables == SIMULATION else [])]


class Folder:
    """A results folder, locked by `claimed`. Earlier results stay until new ones are complete."""

    def __init__(
        self, path: Path, run: str, files: Sequence[str], variants: Sequence[str], mode: int
    ) -> None:
        self.path = path
        self._mode = mode
        self._run = run
        self._variants = list(variants)
        summary = summary_in(path)
        self._resuming = summary.get("run") == run and summary.get("finished") is False
        places = {path: files} | {path / name: () for name in _names(summary, "variants", path)}
        places |= {path / name: _files(SIMULATION) for name in variants}
        self.earlier: list[Path] = []  # What will be removed or replaced.
        self.foreign: list[Path] = []  # Those of them that this same run did not write.
        for place, own in places.items():
            found = summary_in(place)
            listed = [SUMMARY, *_names(found, "files", place)] if "run" in found else []
            expected = [*own, REPORT, SUMMARY]
            for name in dict.fromkeys(listed + expected):
                if (file := place / name).exists() and (own or name in listed):
                    self.earlier.append(file)
                    self.foreign += [] if name in listed and found["run"] == run else [file]
        self._resuming &= not self.foreign

    def has_finished(self, variant: str) -> bool:
        """Whether an interrupted attempt at this same run left that variant whole."""
        return self._resuming and (self.path / variant / SUMMARY).exists()

    @contextmanager
    def staging(self, variant: str = "") -> Iterator[Path]:
        """Yield a temporary folder, whose files move into place at the end, the summary last."""
        target = self.path / variant
        with (
            writing(target),
            staged(target if target.is_dir() else self.path, self._mode) as staging,
        ):
            yield staging
            names = sorted(file.name for file in staging.iterdir())
            write(staging / SUMMARY, summary_in(staging) | {"files": names})
            last = sorted(staging.iterdir(), key=lambda file: file.name == SUMMARY)
            new = {target / file.name: file for file in last}
            for file in last if self._mode == _PRIVATE else ():
                file.chmod(0o600)
            if variant and not self._resuming:
                marker = {"run": self._run, "finished": False, "variants": self._variants}
                write(staging / "unfinished", marker)
                new = {self.path / SUMMARY: staging / "unfinished", **new}
            obsolete = [] if self._resuming else self.earlier
            try:
                target.mkdir(exist_ok=True)
                replace_files(new, obsolete)
                self._resuming = True
            finally:
                for folder in {target, *(file.parent for file in obsolete)} - {self.path}:
                    with suppress(OSError):
                        folder.rmdir()  # It goes only if it is empty.

    def publish(self, files: Mapping[str, Any]) -> None:
        with self.staging() as staging:
            for name, content in files.items():
                write(staging / name, content)


@contextmanager
def claimed(
    path: str | Path,
    run: str,
    tables: Sequence[str],
    variants: Sequence[str] = (),
    inputs: Iterable[object] = (),
    *,
    overwrite: bool,
    private: bool = False,
    others: Sequence[str] = (),
) -> Iterator[Folder]:
    """Lock a folder for one run's results, refusing it if they would replace other files.

    Parameters
    ----------
    path
        The folder, which is made if need be.
    run
        What identifies this run, so that its own earlier files can be replaced.
    tables, variants
        The names of the tables that it may write, and of its subfolders.
    inputs
        The run's inputs. Those that are paths are never replaced.
    overwrite
        Whether the results of another run may be replaced.
    private
        Whether only the owner may read the results.
    others
        The names of any further files that it may write.
    """
    path, mode = Path(path), _PRIVATE if private else 0o777
    sources = [Path(i) for i in inputs if isinstance(i, str | Path) and Path(i).exists()]
    with writing(path):
        for place in (path, *(path / name for name in variants)):
            nearest = next(near for near in (place, *place.absolute().parents) if near.exists())
            if not nearest.is_dir():
                raise InputError(f"{nearest} is a file, where the results need a folder")
        is_new = not path.exists()
        lock = filelock.FileLock(path / ".lock")
        path.mkdir(mode, parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another run is writing into {path}") from None
    try:
        folder = Folder(path, run, [*_files(tables), *others], variants, mode)
        for file in folder.earlier:
            if file.is_dir() or any(map(file.samefile, sources)):
                raise InputError(f"the results would replace {file}; choose another output folder")
        if folder.foreign and not overwrite:
            raise InputError(
                f"{folder.foreign[0]} is not from this run. Choose another output folder, or "
                "replace the results in this one with --overwrite (overwrite=True in Python)."
            )
        for place in {path, *(path / name for name in variants)}:
            clear_staging(place)
        yield folder
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink(missing_ok=True)
            if is_new:
                path.rmdir()  # It goes only if nothing was written.
