"""Parts that are found by name through entry points, the built-in ones included."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import TypeVar

Part = TypeVar("Part")

_installed = cache(entry_points)


class PluginError(ImportError):
    """An installed part cannot be used."""


class Registry(Mapping[str, Part]):
    """A part is imported when it is first asked for, so one that is not used costs nothing."""

    def __init__(self, group: str) -> None:
        self.group, self._loaded = group, dict[str, Part]()

    @cached_property
    def _points(self) -> dict[str, list[EntryPoint]]:
        found: dict[str, list[EntryPoint]] = {}
        for point in sorted(_installed().select(group=self.group), key=lambda point: point.name):
            found.setdefault(point.name.lower(), []).append(point)
        return found

    def restrict(self, allowed: Collection[str]) -> None:
        """For the rest of this process, hide the parts of other packages but for these."""
        for name, points in list(self._points.items()):
            ours = all(
                point.dist is not None and point.dist.name == "shadowcat" for point in points
            )
            if not (ours or name in map(str.lower, allowed)):
                del self._points[name]

    def __getitem__(self, name: str) -> Part:
        if name not in self._loaded:
            point, *others = self._points[name]
            if others:
                raise PluginError(f"both {point.value} and {others[0].value} are called {name!r}")
            try:
                self._loaded[name] = point.load()
            except Exception as error:
                raise PluginError(f"{name!r} ({point.value}) failed to load: {error!r}") from error
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._points

    def __iter__(self) -> Iterator[str]:
        return iter(self._points)

    def __len__(self) -> int:
        return len(self._points)
