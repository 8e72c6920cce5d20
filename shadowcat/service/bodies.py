"""Requests' bodies, within limits that keep one client from stalling or filling a process."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Request
from pydantic import TypeAdapter, ValidationError

from shadowcat.service.errors import Refusal

MOST_BYTES = {"createSection": 30_000_000, "token": 100_000}
USUALLY_MOST_BYTES = 2_000_000
MOST_HELD = 100_000_000  # Bytes of one client's unanswered requests.
SMALL = 100_000  # Such a request is taken even then, so that uploads cannot stop examinees.
LONGEST_SILENCE = 60  # Seconds.
MOST_VALUES = 200_000  # Nothing else runs while JSON is parsed.


class Bodies:
    """Reads bodies, and counts the bytes that each client's unanswered requests hold."""

    def __init__(self) -> None:
        self._held = Counter[str | None]()

    @asynccontextmanager
    async def read(
        self, request: Request, operation: str, client: str | None
    ) -> AsyncIterator[bytearray]:
        """Give a request's body, which counts against its client until the context ends."""
        data, most = bytearray(), MOST_BYTES.get(operation, USUALLY_MOST_BYTES)
        try:
            async with asyncio.timeout(LONGEST_SILENCE) as silence:
                async for chunk in request.stream():
                    if data and chunk:
                        silence.reschedule(asyncio.get_running_loop().time() + LONGEST_SILENCE)
                    data += chunk
                    self._held[client] += len(chunk)
                    if len(data) > most:
                        raise Refusal(413, f"the request is over the limit of {most / 10**6:g} MB")
                    if len(data) > SMALL and self._held[client] > MOST_HELD:
                        raise Refusal(429, "too many bytes of this client's requests are waiting")
            yield data
        except TimeoutError:
            if not silence.expired():
                raise
            raise Refusal(408, f"no more of the body came for {LONGEST_SILENCE} s") from None
        finally:
            self._held[client] -= len(data)


def validated(adapter: TypeAdapter[Any], data: bytearray) -> Any:
    """Parse a body as JSON of the adapter's type, or refuse with its faults."""
    if len(data) > MOST_VALUES and sum(map(data.count, b",[{")) > MOST_VALUES:
        raise Refusal(413, f"the request has over {MOST_VALUES:,} commas and opening brackets")
    try:
        return adapter.validate_python(json.loads(data) if data else None)
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, ('body', *fault['loc'])))}: {fault['msg']}"
            for fault in error.errors()[:10]
        )
        raise Refusal(400, "; ".join(faults)) from None
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None
