"""The 1EdTech CAT protocol, as a thin layer on ``Engine``. It needs the extra ``service``."""

from importlib.util import find_spec

from shadowcat.errors import InputError

if not all(map(find_spec, ["alembic", "fastapi", "oauthlib", "prometheus_client", "uvicorn"])):
    raise InputError('the service is an extra: in a clone, run pip install ".[service]"')
