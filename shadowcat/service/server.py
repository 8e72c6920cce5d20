"""Runs the application under uvicorn."""

import gc
import json
import os
import ssl
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import uvicorn

from shadowcat.errors import DesignWarning, InputError, warn, whole
from shadowcat.service.database import DEFAULT_URL, Database

_SETTINGS = "SHADOWCAT_SERVICE"  # How each of the server's processes learns them.


def serve(
    database: str = DEFAULT_URL,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    workers: int = 1,
    idle_hours: float = 24,
    plugins: Sequence[str] = (),
    list_plan: bool = False,
    certificate: str | Path | None = None,
    key: str | Path | None = None,
) -> None:
    """Run the service until it is interrupted.

    Parameters
    ----------
    database
        The URL of a SQLite or PostgreSQL database.
    host, port
        Where to listen.
    workers
        The number of processes.
    idle_hours
        How long a session may go without an answer while the service is up.
    plugins
        The installed parts that uploaded designs may name.
    list_plan
        Whether each reply lists the rest of the planned test after the next item, so that a
        platform such as TAO can go on with it when a request fails.
    certificate, key
        PEM files, which switch TLS on. The key is not needed if the certificate's file holds it.

    Raises
    ------
    InputError
        If an argument is out of range, or the database, certificate or port cannot be used.
    """
    if not idle_hours > 0:
        raise InputError("the idle time must be above 0")
    if certificate or key:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate or "", key)
        except OSError as error:
            raise InputError(
                f"cannot use the TLS certificate {certificate} and key {key}: {error}"
            ) from None
    elif host not in ("127.0.0.1", "::1", "localhost"):
        warn("without TLS, here or in a proxy, secrets and answers cross the network as plain text")
    Database(database).engine.dispose()
    with tempfile.TemporaryDirectory(prefix="shadowcat-metrics-") as metrics:
        os.environ[_SETTINGS] = json.dumps([database, idle_hours, list(plugins), list_plan])
        if whole("workers", workers, 1, 1024) > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        try:
            uvicorn.run(
                f"{__name__}:configured",
                factory=True,
                host=host,
                port=whole("the port", port, 0, 65535),
                workers=workers,
                ssl_certfile=certificate,
                ssl_keyfile=key,
                access_log=False,
                timeout_keep_alive=75,  # Longer than a proxy's usual minute.
                timeout_graceful_shutdown=10,  # Or one half-sent request would keep it running.
                timeout_worker_healthcheck=120,  # Compiling holds a new process up.
            )
        except SystemExit as stop:
            if stop.code:
                raise InputError(f"cannot serve on {host}, port {port}") from None


def configured() -> Any:
    """Make the application in one of uvicorn's processes, with the settings that `serve` left."""
    from shadowcat.service.app import create_app

    warnings.simplefilter("ignore", DesignWarning)  # They would quote what clients send.
    app = create_app(*json.loads(os.environ[_SETTINGS]))
    gc.freeze()  # A full collection would otherwise stop all requests to go through the libraries.
    return app
