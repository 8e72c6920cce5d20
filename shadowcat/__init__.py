"""Heavily constrained adaptive tests. The public names are listed in __init__.pyi."""

import lazy_loader

# Each is loaded on first use, so that `shadowcat --help` does not wait for numba and pandas.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("shadowcat")
    return _load(name)
