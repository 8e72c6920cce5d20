"""How functions are compiled with numba, and the array types that they take."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

from shadowcat_solvers.compiler.linking import as_a_whole
from shadowcat_solvers.compiler.lowering import Compiler
from shadowcat_solvers.compiler.sharing import in_one_process
from shadowcat_solvers.interrupts import in_background

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
# Unsigned, so that numba leaves the test for a negative index out of inner loops.
Indices = NDArray[np.uint32]

F = TypeVar("F", bound=Callable[..., Any])

UNCACHED: list[str] = []  # The kernels that each process has to compile for itself.
_OPTIONS = {
    "error_model": "numpy",
    # Enough freedom to vectorise sums, while infinities and NaN keep their meaning.
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
    "pipeline_class": Compiler,
}


def kernel(function: F) -> F:
    """Compile an entry point and cache it on disk. It may call into its own folder only."""
    # numba notices edits to the kernel's own file but not to those that it calls, so an upgrade
    # could run stale code. The qualified name is part of the cache file's name.
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
    try:
        compiled = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable.
        compiled = numba.njit(nogil=True, **_OPTIONS)(function)
        UNCACHED.append(function.__qualname__)
    compile_now = as_a_whole()(in_one_process(compiled))
    # The compiler stays in native code for seconds, and can swallow an interrupt.
    compiled.compile = lambda signature: in_background(lambda: compile_now(signature))
    return cast(F, compiled)


def routine(function: F) -> F:
    """A piece of a kernel that allocates nothing; called from Python, it runs as Python."""
    # With the runtime on, each call would count references to every array in its arguments. So a
    # hot loop that calls other pieces belongs in one of these.
    return _piece(function, _nrt=False)


def inlined(function: F) -> F:
    """A routine so small that passing its arguments would cost more than its work."""
    return _piece(function, _nrt=False, forceinline=True)


def allocating(function: F) -> F:
    """A piece of a kernel that creates arrays."""
    return _piece(function, _nrt=True)


def _piece(function: F, **options: bool) -> F:
    # `_nrt` and `_numba_type_` are private to numba, so pyproject.toml bounds its version.
    # Without wrappers for Python a piece compiles much faster. `register_jitable` would do the
    # same, but compiles it again for each caller whose options differ.
    compiled = numba.njit(no_cpython_wrapper=True, **options, **_OPTIONS)(function)
    # numba would compile it again for each constant that it is called with.
    typed_for = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: typed_for(
        tuple(map(numba.types.unliteral, kinds)), named
    )
    vars(function).update(_numba_type_=numba.typeof(compiled), compiled=compiled)
    return function


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call ``notify`` once if any kernel turns out not to be cached."""
    once = cache(notify)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            once()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


@cache
def _digest(folder: Path) -> str:
    sources = [path.read_bytes() for path in sorted(folder.glob("*.py"))]
    marks = (b"@kernel", b"@routine", b"@inlined", b"@allocating")
    compiled = [source for source in sources if any(mark in source for mark in marks)]
    compiler = [Path(__file__), *sorted(Path(__file__).with_name("compiler").glob("*.py"))]
    return hashlib.sha256(b"".join([*compiled, *map(Path.read_bytes, compiler)])).hexdigest()[:12]
