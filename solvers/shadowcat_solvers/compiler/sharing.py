"""Lets processes share the work of compiling: each kernel is compiled by the first to need it."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

_LONGEST_WAIT = 60  # Seconds. A process that takes longer has probably been suspended.


def in_one_process(kernel: Any) -> Callable[[Any], Any]:
    """The kernel's ``compile``, which waits for another process that is at the same work."""
    cache, compile_now, locks = kernel._cache, kernel.compile, ExitStack()
    load = cache.load_overload

    def load_or_lock(*signature: Any) -> Any:
        if (found := load(*signature)) is not None or cache.cache_path is None:
            return found
        from filelock import FileLock  # Slow to load, and needed only once.

        path = Path(cache.cache_path, f"{kernel.__module__}.{kernel.__name__}.lock")
        # Without the lock, the kernel is only compiled twice.
        with suppress(OSError, NotImplementedError):
            locks.enter_context(FileLock(path, timeout=_LONGEST_WAIT))
        return load(*signature)

    def compile_and_unlock(signature: Any) -> Any:
        with locks:
            return compile_now(signature)

    cache.load_overload = load_or_lock
    return compile_and_unlock
