"""A createSession that is repeated with its Idempotency-Key."""

import threading
from concurrent.futures import ThreadPoolExecutor

from fastapi.testclient import TestClient

from shadowcat.service.app import create_app
from shadowcat.service.starts import StartingStore
from tests.service.clients import SECTIONS, Platform, named, offered
from tests.service.conftest import expire_all, on_sqlite, usage_of

ANN = {"priorData": [{"key": "examinee", "value": "Ann"}, {"key": "prior_mean", "value": "1"}]}


def create(platform, section, *keys, body=ANN, expect=201, http=None):
    headers = [*platform.headers.items(), *(("Idempotency-Key", key) for key in keys)]
    reply = (http or platform.http).post(
        f"{SECTIONS}{section}/sessions", json=body, headers=headers
    )
    assert reply.status_code == expect, reply.text
    return reply.json()


def test_a_repeat_gets_the_same_session_as_it_now_stands(http, operator, platform):
    section = platform.section(named("small"))
    first = create(platform, section, 'k"1')
    reordered = {"priorData": [{"value": 1, "key": "prior_mean"}, ANN["priorData"][0]]}
    assert create(platform, section, r'"k\"1"', body=reordered) == first
    session = f"{section}/sessions/{first['sessionIdentifier']}"
    later = platform.answer(session, offered(first), [1])
    again = create(platform, section, 'k"1')
    assert again == first | {key: later[key] for key in ("nextItems", "sessionState")}
    platform.answer(session, offered(again), [1, 0, 1])
    ended = create(platform, section, 'k"1')
    assert (ended["sessionIdentifier"], offered(ended)) == (first["sessionIdentifier"], None)
    assert usage_of(operator).begun == len(operator.sessions()) == 1

    other = Platform(http, operator.add_client("b"))
    create(other, other.section(named("small")), 'k"1')
    create(platform, section, "k2")
    create(platform, section)
    create(platform, section)
    assert len(operator.sessions()) == 5


@on_sqlite
def test_a_key_gives_no_second_test_until_its_session_is_erased(operator, platform):
    section = platform.section(named("small"))
    first = create(platform, section, "k", body=None)
    expire_all(operator)
    assert create(platform, section, "k", body={}) == first
    operator.erase(first["sessionIdentifier"])
    assert create(platform, section, "k")["sessionIdentifier"] != first["sessionIdentifier"]
    platform.call("DELETE", section, expect=204)
    create(platform, section, "k", expect=404)


@on_sqlite
def test_a_key_that_is_misused_or_malformed_starts_nothing(http, operator, platform):
    section = platform.section(named("small"))
    create(platform, section, "k", body={"priorData": [{"key": "prior_x", "value": 0}]}, expect=400)
    create(platform, section, "k")  # A request that was refused has not used its key.
    for body in ({}, ANN | {"demographics": "e30="}):
        assert (
            "Idempotency-Key"
            in create(platform, section, "k", body=body, expect=422)["imsx_description"]
        )
    create(platform, platform.section(named("small")), "k", expect=422)
    for keys in (["k" * 256], [""], ['""'], ["é".encode()], ["a", "b"]):
        create(platform, section, *keys, expect=400)
    create(platform, section, "k" * 255)
    assert usage_of(operator).begun == len(operator.sessions()) == 2
    paths = http.get("/openapi.json").json()["paths"]
    described = paths[SECTIONS + "/{sectionIdentifier}/sessions"]["post"]["parameters"]
    assert [own["name"] for own in described] == ["sectionIdentifier", "Idempotency-Key"]


def test_two_servers_that_start_one_key_together_keep_one_session(
    database_url, operator, platform, monkeypatch
):
    section, save, both = platform.section(named("small")), StartingStore.save, threading.Barrier(2)
    monkeypatch.setattr(StartingStore, "save", lambda *own: (both.wait(30), save(*own)))
    with TestClient(create_app(database_url)) as second, ThreadPoolExecutor() as threads:
        one, other = threads.map(
            lambda http: create(platform, section, "k", http=http), [platform.http, second]
        )
    usage = usage_of(operator)
    assert one == other and (usage.begun, usage.waiting) == (1, 1)
    platform.answer(f"{section}/sessions/{one['sessionIdentifier']}", offered(one), [1] * 4)
    usage = usage_of(operator)
    assert (usage.begun, usage.ledger.counts.sum(), usage.claims.sum()) == (1, 4, 0)
    assert operator.designs()["sessions"].tolist() == [1]


@on_sqlite
def test_a_start_that_fails_does_not_hold_its_key(platform, monkeypatch):
    section = platform.section(named("small"))
    with monkeypatch.context() as patched:
        patched.setattr(StartingStore, "save", lambda *_: 1 / 0)
        create(platform, section, "k", expect=500)
    assert offered(create(platform, section, "k"))
