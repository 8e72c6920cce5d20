"""A folder of results. It never mixes two runs, and gives way to another only on request."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from shadowcat.errors import InputError
from shadowcat.formats.writing import STAGING, write, writing

SUMMARY, REPORT = "summary.json", "report.html"
_TABLES = (
    "responses examinees exposure violations passage_exposure sympson_hetter by_ability "
    "by_position exposure_by_ability shadow_tests differences tradeoff tradeoff_quintiles forms "
    "form_curves form_rules pools"
)
OURS = (*(f"{name}.csv" for name in _TABLES.split()), REPORT, SUMMARY)


def summary_in(folder: Path) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(found := json.loads((folder / SUMMARY).read_bytes()), dict):
            return found
    return {}


class Folder:
    """Made by ``claimed``. Earlier results stay until the first new ones are complete."""

    def __init__(self, path: Path, run: str, variants: Sequence[str]) -> None:
        self.path, self._run, self._variants = path, run, list(variants)
        summary = summary_in(path)
        self.same_run = summary.get("run") == run
        self._going_on = self.same_run and summary.get("finished") is False
        listed = summary.get("variants")
        names = [*variants, *(listed if isinstance(listed, list | dict) else ())]
        places = [path, *(inner for inner in path.glob("*/") if inner.name in names)]
        self.earlier = [
            file for place in places for name in OURS if (file := place / name).exists()
        ]

    def has_finished(self, variant: str) -> bool:
        """Whether an interrupted attempt at this same run left that variant whole."""
        return self._going_on and (self.path / variant / SUMMARY).exists()

    @contextmanager
    def staging(self, variant: str = "") -> Iterator[Path]:
        """What is written in the folder given moves into place at the end, the summary last."""
        with writing(self.path), tempfile.TemporaryDirectory(dir=self.path, prefix=STAGING) as name:
            yield Path(name)
            if not self._going_on:
                for file in self.earlier:
                    file.unlink()
                    if file.parent != self.path and not any(file.parent.iterdir()):
                        file.parent.rmdir()
                marker = {"run": self._run, "finished": False, "variants": self._variants}
                write(self.path / SUMMARY, marker)
                self._going_on = True
            (self.path / variant).mkdir(exist_ok=True)
            for file in sorted(Path(name).iterdir(), key=lambda file: file.name == SUMMARY):
                file.replace(self.path / variant / file.name)

    def publish(self, files: Mapping[str, Any]) -> None:
        with self.staging() as staging:
            for name, content in files.items():
                write(staging / name, content)


@contextmanager
def claimed(
    path: str | Path,
    run: str,
    variants: Sequence[str] = (),
    inputs: Iterable[object] = (),
    *,
    overwrite: bool,
) -> Iterator[Folder]:
    """``inputs`` that are paths are never replaced."""
    path, sources = Path(path), [Path(i) for i in inputs if isinstance(i, str | Path)]
    with writing(path):
        for place in (path, *(path / name for name in variants)):
            nearest = next(near for near in (place, *place.absolute().parents) if near.exists())
            if not nearest.is_dir():
                raise InputError(f"{nearest} is a file, where the results need a folder")
        is_new, lock = not path.exists(), filelock.FileLock(path / ".lock")
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another run is writing into {path}") from None
    try:
        folder = Folder(path, run, variants)
        for file in folder.earlier:
            if file.is_dir() or any(map(file.samefile, sources)):
                raise InputError(f"the results would replace {file}; choose another output folder")
        if folder.earlier and not (folder.same_run or overwrite):
            raise InputError(
                f"{folder.earlier[0]} is not from this run. Choose another output folder, or "
                "replace the results in this one with --overwrite (overwrite=True in Python)."
            )
        for left in path.glob(f"{STAGING}*/"):  # By a run that was killed.
            shutil.rmtree(left, ignore_errors=True)
        yield folder
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink(missing_ok=True)
            if is_new:
                path.rmdir()  # It goes only if nothing was written.
