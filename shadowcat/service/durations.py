"""How long each answer took: by the standard's ``duration``, or else by the service's clock."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter

from shadowcat.delivery.scores import checked_seconds
from shadowcat.errors import InputError

_ISO_8601 = TypeAdapter(timedelta)


def seconds_of(
    items: Sequence[str], durations: Mapping[str, Any], elapsed: Callable[[], float]
) -> dict[str, float]:
    """Return each item's time. Those with no duration share the rest of the time ``elapsed``."""
    stated = {item: _seconds(item, durations.get(item)) for item in items}
    found = {item: seconds for item, seconds in stated.items() if seconds is not None}
    if untimed := [item for item in items if item not in found]:
        found |= dict.fromkeys(untimed, max(elapsed() - sum(found.values()), 0) / len(untimed))
    return found


def _seconds(item: str, response: Any) -> float | None:
    """QTI has a number of seconds, and some platforms write that as PT41.5S."""
    try:
        if response is None or not response.get("value"):
            return None
        (value,) = (each["value"] for each in response["value"])
        if isinstance(value, str):
            is_iso = value.upper().startswith("P")
            value = _ISO_8601.validate_python(value).total_seconds() if is_iso else float(value)
        return checked_seconds(value)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        raise InputError(f"item {item} needs one number of seconds as its duration") from None
