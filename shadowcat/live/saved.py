"""A session as JSON. Floats are kept bit for bit, since the last digit can break a tie."""

import base64
import hashlib
import json
import zlib
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadowcat.delivery.design import Design
from shadowcat.delivery.field_test import Trials
from shadowcat.delivery.format_1 import format_1_design
from shadowcat.delivery.guards import GuardedMethod
from shadowcat.delivery.state import State, Unscored
from shadowcat.delivery.stepper import Stepper
from shadowcat.errors import InputError
from shadowcat.exposure.control import Control
from shadowcat.exposure.offer import Offer, Rank, Steering
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.likelihood import Responses
from shadowcat.irt.prior import Prior
from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice
from shadowcat.simulation.cohort import EXPOSURE, stream

FORMAT = 2
MOST_CHARACTERS = 50_000_000


class Header(NamedTuple):
    """What a session holds besides the state of its test."""

    id: str
    label: str
    seed: int
    number: int = 0
    memory: str = ""  # The exposure method's when the session began, packed.
    waiting: bool = False  # Whether the store counts it among those with no response yet.
    format_1_rules: bool = False  # Whether it began under the rules of `format_1_design`.


def pack(array: NDArray[Any]) -> str:
    data = array.astype("<f8").tobytes()
    return base64.b64encode(zlib.compress(data, 1 if len(data) > 4000 else 0)).decode()


def unpack(text: str, *shape: int) -> NDArray[np.float64]:
    data = zlib.decompressobj().decompress(base64.b64decode(text), 8 * int(np.prod(shape)) + 1)
    array = np.frombuffer(data, "<f8").astype(float).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError("a number is not finite")
    return array


def dump(
    stepper: Stepper,
    fingerprint: str,
    header: Header,
    state: State,
    omitted: list[int],
    shown: list[int],
) -> str:
    (items, scores), prior, path = state.standing
    offer, choice = state.offer, state.choice
    encode = getattr(stepper.method, "dump", lambda memo: memo)
    chosen = None
    if choice is not None:
        memo = encode(choice.memo)
        planned = list(map(int, choice.planned))
        if isinstance(stepper.method, GuardedMethod):
            _require_plain(memo)
        chosen = [choice.item, memo, choice.engine, planned, list(map(int, choice.stage))]
    body = {
        "header": header,
        "items": items.tolist(),
        "scores": scores.tolist(),
        "omitted": omitted,
        "shown": shown,
        "unscored": state.unscored,
        "prior": pack(np.vstack(prior)),
        "estimates": pack(np.array([estimate.theta for estimate in path])),
        "covariances": pack(np.array([estimate.covariance for estimate in path])),
        "flags": [int(estimate.flagged) for estimate in path],
        "pool": None if offer.pool is None else pack(offer.pool),
        "barred": {rank.name.lower(): pack(weights) for rank, weights in offer.ranked.items()},
        "known": offer.known,
        "choice": chosen,
        "trials": state.trials,
        "trial": state.trial,
        "stop_reason": state.stop_reason,
    }
    saved = {"format": FORMAT, "design": fingerprint, "checksum": _checksum(body)}
    return json.dumps(saved | {"session": body}, separators=(",", ":"))


def load(
    stepper: Stepper, control: Control | None, fingerprints: tuple[str, str], text: str | bytes
) -> tuple[Header, State, list[int], list[int]]:
    """``fingerprints`` are the design's in this format, and in format 1."""
    try:
        if len(text) > MOST_CHARACTERS:
            raise ValueError(f"it is over the limit of {MOST_CHARACTERS:,} characters")
        saved = json.loads(text)
        if saved["format"] not in (1, FORMAT):
            raise InputError(
                f"the session has format {saved['format']}, and this version reads 1 and {FORMAT}"
            )
        if saved["design"] != (own := fingerprints[saved["format"] == 1]):
            raise InputError(
                f"the session began under the design {saved['design']}, and this engine's is "
                f"{own}: the bank, the rules or a setting has changed"
            )
        if saved["checksum"] != _checksum(body := saved["session"]):
            raise ValueError("its checksum does not match")
        if saved["format"] == 1:
            body = _from_format_1(body, stepper.design)
        return _restored(stepper, control, body)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, zlib.error) as error:
        raise InputError(f"the saved session is damaged: {type(error).__name__}: {error}") from None


def _from_format_1(body: dict[str, Any], design: Design) -> dict[str, Any]:
    """Format 1 summed all ranks into one weight, and held the session's claim apart."""
    *header, claim = body["header"]
    n, size = len(design.bank), len(design.bank) + design.bank.passage_count
    summed = np.zeros(size) if body["barred"] is None else unpack(body["barred"], size)
    limit = unpack(claim, size) == 0 if claim else np.zeros(size, bool)
    avoid = (summed >= 50) & (np.arange(size) < n)
    ranked = {"avoid": avoid, "limit": limit, "enemy": ~limit & (summed - 50 * avoid >= 1)}
    return body | {
        "header": [*header, False, format_1_design(design) is not design],
        "barred": {name: pack(weights) for name, weights in ranked.items() if weights.any()},
    }


def _require_plain(memo: Any) -> None:
    with suppress(TypeError, ValueError):
        if json.loads(json.dumps(memo)) == memo:
            return
    raise InputError(
        "the method's memo would not come back from JSON as it is; give it dump and load"
    )


def _checksum(body: Any) -> str:
    text = json.dumps(body, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _restored(
    stepper: Stepper, control: Control | None, body: dict[str, Any]
) -> tuple[Header, State, list[int], list[int]]:
    bank, header = stepper.design.bank, Header(*body["header"])
    n, size = len(bank), bank.dimensions
    items, scores = (np.array(body[key], np.int64).reshape(-1) for key in ("items", "scores"))
    unscored = tuple(Unscored(*extra) for extra in body["unscored"])
    choice = None
    if body["choice"] is not None:
        item, memo, engine, planned, stage = body["choice"]
        decode = getattr(stepper.method, "load", lambda memo: memo)
        choice = Choice(item, decode(memo), engine, planned, stage=stage)
    # Compiled code does not check its indices.
    named = [*items.tolist(), *(extra.item for extra in unscored), body["trial"] or 0]
    named += [] if choice is None else [choice.item, *choice.planned, *choice.stage]
    if not (0 <= min(named) <= max(named) < n and len(scores) == len(items) <= stepper.lengths[-1]):
        raise ValueError("it names an item that the bank does not have")
    if ((scores < 0) | (scores >= bank.items.categories[items])).any():
        raise ValueError("a score is outside its item's range")

    rows = unpack(body["prior"], 2 * size + 1, size)
    steps = len(items) + 1
    prior = Prior(rows[0], rows[1 : size + 1], rows[size + 1 :])
    if np.array_equal(rows, np.vstack(stepper.design.prior)):
        prior = stepper.design.prior
    moments = unpack(body["estimates"], steps, size), unpack(body["covariances"], steps, size, size)
    path = tuple(Estimate(*step) for step in zip(*moments, map(bool, body["flags"]), strict=True))
    steering = Steering()
    if control is not None:
        memory = unpack(header.memory, *control.method.blank().shape)
        steering = control.offer(
            memory, None, stream(header.seed, EXPOSURE, header.number)
        ).steering
    columns = n + bank.passage_count
    offer = Offer(
        None if body["pool"] is None else unpack(body["pool"], n) > 0,
        {Rank[name.upper()]: unpack(own, columns) for name, own in dict(body["barred"]).items()},
        steering,
        min(max(int(body["known"]), 0), len(items)),
    )
    trials = body["trials"] and Trials(tuple(body["trials"][0]), body["trials"][1])
    standing = Standing(Responses(items, scores), prior, path)
    state = State(standing, offer, choice, body["stop_reason"], unscored, trials, body["trial"])
    return header, state, list(body["omitted"]), list(body["shown"])
