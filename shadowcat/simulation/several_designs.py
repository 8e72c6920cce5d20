"""Several designs in one study: their names, and the one population that takes them all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from shadowcat.attributes import column_key
from shadowcat.design.design import Design
from shadowcat.errors import InputError, ShadowcatError, listing, warn

Designs = Design | Sequence[Design] | Mapping[str, Design]


def named(designs: Designs) -> dict[str, Design]:
    """The designs by name. One that comes alone, and without a name, has a blank one."""
    names: list[str] = []
    listed: list[Any] = list(designs) if isinstance(designs, Sequence) else [designs]
    if isinstance(designs, Mapping):
        names, listed = list(designs), list(designs.values())
    if not listed or not all(isinstance(design, Design) for design in listed):
        raise InputError(
            "the first argument must be a Design, a list of them, or a mapping from names to "
            "them; see Design.load"
        )
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError("a design's name must be text that is not blank")
    return dict(zip(names or _names([design.path for design in listed]), listed, strict=True))


def _names(paths: Sequence[Path | None]) -> list[str]:
    """The first of these that tells the files apart: their names, folders, paths or places."""
    if len(paths) == 1:
        return [""]
    files = [path.parent.resolve() / path.name for path in paths if path is not None]
    trials = [[file.stem for file in files], [file.parent.name for file in files]]
    for parts in ([file.with_suffix("").parts for file in files], [file.parts for file in files]):
        shared = set(parts[0]).intersection(*parts) if parts else set()
        trials.append(["-".join(part for part in own if part not in shared) for own in parts])
    for names in trials:
        if all(names) and len(set(map(str.casefold, names))) == len(paths):
            return names
    return [f"design{number + 1}" for number in range(len(paths))]


@contextmanager
def concerning(name: str) -> Iterator[None]:
    """Say which design an error is about, unless the name is blank or the message starts so."""
    try:
        yield
    except ShadowcatError as error:
        if name and not str(error).startswith(f"{name}: "):
            error.args = (f"{name}: {error}",)
        raise


def with_one_population(designs: Mapping[str, Design], *, drawn: bool) -> dict[str, Design]:
    """The designs with the first one's population, which gains any attributes that it lacks.

    Each keeps its own prior. If the examinees are ``drawn``, another population is warned of.
    """
    (leader, first), *_ = (designs := _with_same_dimensions(designs)).items()
    attributes: dict[str, tuple[str, dict[str, float]]] = {}
    for design in designs.values():
        for name, shares in (design.settings.population.attributes or {}).items():
            attributes.setdefault(column_key(name), (name, shares))
    found = {}
    for name, design in designs.items():
        order = dimension_order(first, design)
        mean = first.population.mean[order]
        covariance = first.population.covariance[np.ix_(order, order)]
        if design is not first and design.estimation.off_scale(mean):
            raise InputError(
                f"the population of {leader} lies far outside the prior of {name}, so their banks "
                "are on different scales; link the banks to one scale first"
            )
        changes: dict[str, Any] = {}
        if not (
            np.allclose(mean, design.population.mean)
            and np.allclose(covariance, design.population.covariance)
        ):
            changes = {"population.mean": mean, "population.covariance": covariance}
        stated = design.settings.population.attributes or {}
        if drawn and (changes or any(attributes[column_key(k)][1] != stated[k] for k in stated)):
            warn(f"{name} has another population, but is given the examinees of {leader}")
        if stated != (shared := dict(attributes.values())):
            changes["population.attributes"] = shared
        with concerning(name):
            found[name] = design.varied(changes) if changes else design
    return found


def dimension_order(first: Design, design: Design) -> list[int]:
    """The place, among the first design's dimensions, of each of this one's."""
    return [first.dimensions.index(name) for name in design.dimensions]


def _with_same_dimensions(designs: Mapping[str, Design]) -> dict[str, Design]:
    """Refuse designs that measure different things. One unnamed dimension takes another's name."""
    leader = next((name for name, own in designs.items() if own.dimensions != ["1"]), None)
    if leader is None:
        return dict(designs)
    found, dimensions = {}, designs[leader].dimensions
    for name, design in designs.items():
        if design.dimensions == ["1"] and len(dimensions) == 1:
            with concerning(name):
                design = design.varied({"prior.dimensions": dimensions})
        if sorted(design.dimensions) != sorted(dimensions):
            same_size = len(design.dimensions) == len(dimensions)
            raise InputError(
                "the same examinees cannot take designs with different dimensions: "
                f"{leader} has {_described(dimensions)}, and {name} has "
                f"{_described(design.dimensions)}"
                + "; if they are the same, name them alike under prior.dimensions"
                * same_size
            )
        found[name] = design
    return found


def _described(dimensions: Sequence[str]) -> str:
    return f"{len(dimensions)} ({listing(dimensions)})"


def differing_keys(designs: Sequence[Design]) -> list[str]:
    """The dotted keys of the design file that do not have one value in all these designs."""
    settings = [_dotted(design.resolved()) for design in designs]
    keys = dict.fromkeys(key for own in settings for key in own)
    return [key for key in keys if any(own.get(key) != settings[0].get(key) for own in settings)]


def _dotted(sections: Mapping[str, Any]) -> dict[str, Any]:
    parts = {name: own for name, own in sections.items() if name != "segments"}
    for segment in sections.get("segments", ()):
        parts[f"segments.{segment['name']}"] = {k: v for k, v in segment.items() if k != "name"}
    return {f"{name}.{key}": value for name, own in parts.items() for key, value in own.items()}
