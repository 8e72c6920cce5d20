"""Races, failures and floods."""

import asyncio
import json
import time

import pytest
from sqlalchemy.exc import DBAPIError

from shadowcat.delivery.stepper import Stepper
from shadowcat.errors import LimitError
from shadowcat.formats.qti.identifiers import to_wire
from shadowcat.service import authentication, bodies, database, routing, schema, starts
from shadowcat.service.app import create_app
from shadowcat.service.designs import Designs
from shadowcat.service.errors import Refusal
from shadowcat.service.scheduler import Scheduler
from shadowcat.service.sessions import Sessions
from tests.service.clients import (
    SECTIONS,
    Platform,
    named,
    offered,
    standard_result,
)
from tests.service.conftest import BANK, on_postgresql, on_sqlite, usage_of


def test_of_two_rival_answers_in_one_commit_the_first_stands(operator, platform, tmp_path):
    (client,) = operator.clients()["id"]
    section = platform.section(named("small"))
    sessions = Sessions(operator.database, Designs(operator.database), float("inf"))
    one, other = sorted(platform.begin(section) for _ in range(2))
    writes = [
        sessions.submit(client, section[1:], session.rpartition("/")[2], {item: score}).write
        for (session, item), score in [(other, 1.0), (other, 0.0), (one, 0.0)]
    ]
    assert sessions.commit(writes) == [True, False, True]
    assert sessions.commit(writes[:1]) == [False]
    received = operator.export("small", tmp_path / "out").tables["received"]
    assert received.sort_values("examinee")["score"].tolist() == [0, 1]


def test_tests_that_end_in_one_commit_are_each_counted_once(operator, platform):
    (client,) = operator.clients()["id"]
    section = platform.section(named("small"))
    sessions = Sessions(operator.database, Designs(operator.database), float("inf"))
    ends, given = [], []
    for session, item in [platform.begin(section) for _ in range(3)]:
        for _ in range(3):
            given.append(item)
            item = offered(platform.submit(session, standard_result(item, 1)))
        given.append(item)
        ends += [sessions.submit(client, section[1:], session.rpartition("/")[2], {item: 1.0})] * 2
    assert {end.group for end in ends} == set(operator.designs()["id"])
    assert sessions.commit([end.write for end in ends]) == [True, False] * 3
    _, ledger, claims, *_ = usage_of(operator)
    assert ledger.counts.tolist() == [given.count(to_wire(item)) for item in BANK.ids]
    assert (ledger.examinees, claims.sum()) == (3, 0)


@on_sqlite
def test_a_cached_grant_ends_with_its_token(http, operator, monkeypatch):
    monkeypatch.setattr(authentication, "CACHE_SECONDS", 1e6)
    platform, own = Platform(http, operator.add_client("a")), http.app.state.authenticator
    platform.call("GET", "/none", expect=404)
    grant = own.cached(platform.headers["Authorization"])
    assert 0 < grant.until - time.monotonic() <= authentication.TOKEN_SECONDS


@on_postgresql
def test_a_host_that_falls_silent_loses_its_locks(operator, monkeypatch):
    monkeypatch.setattr(database, "_MOST_IDLE", "300ms")
    store, count = operator.database, schema.usage.update()
    with pytest.raises(DBAPIError), store.writing() as silent:
        silent.execute(count.values(begun=1))
        with store.writing(single=True) as other:
            other.exec_driver_sql("SET lock_timeout = '60s'")
            other.execute(count.values(begun=schema.usage.c.begun + 2))
    with store.reading() as connection:
        assert connection.execute(schema.usage.select()).one().begun == 2


@on_sqlite
def test_a_body_is_read_as_json_or_refused_with_its_fault(http, platform):
    session, item = platform.begin(platform.section(named("small")))

    def post(content):
        return http.post(f"{SECTIONS}{session}/results", content=content, headers=platform.headers)

    for content, told in [
        (b"", "body: Input should be"),
        (b"{", "not JSON"),
        (b"\xff{}", "not JSON"),
        (b"[" * 150_000, "not JSON"),
        (b'{"assessmentResult": {"itemResult": [{}]}}', "itemResult.0.identifier: Field required"),
    ]:
        assert (reply := post(content)).status_code == 400
        assert told in reply.json()["imsx_description"]
    text = json.dumps({"assessmentResult": {"itemResult": [standard_result(item, 1)]}})
    assert post(text.encode("utf-8-sig")).json()["sessionState"] == "step-1"


@on_sqlite
def test_bodies_are_limited_in_values_and_in_bytes_held(http, platform, monkeypatch):
    many = {"sectionConfiguration": "", "qtiMetadata": {"a": [0] * bodies.MOST_VALUES}}
    assert "commas" in platform.call("POST", "", many, expect=413)["imsx_description"]
    assert http.post("/oauth/token", content=b" " * 100_001).status_code == 413
    monkeypatch.setattr(bodies, "MOST_HELD", 1100)
    monkeypatch.setattr(bodies, "SMALL", 900)
    body = {"sectionConfiguration": "", "qtiUsagedata": "x" * 1000}

    def meanwhile(*_):
        platform.call("POST", "/x/sessions", body, expect=429)
        platform.call("POST", "/x/sessions", {"demographics": "x" * 800}, expect=404)
        raise Refusal(400, "held")

    monkeypatch.setattr(Designs, "design_for", meanwhile)
    assert platform.call("POST", "", body, expect=400)["imsx_description"] == "held"
    platform.call("POST", "/x/sessions", body, expect=404)


def test_a_request_that_was_waiting_when_its_client_was_revoked_is_refused(
    operator, platform, monkeypatch
):
    session, item = platform.begin(platform.section(named("small")))
    add = Scheduler.add
    monkeypatch.setattr(Scheduler, "add", lambda *own: operator.revoke("a") or add(*own))
    platform.submit(session, standard_result(item, 1), expect=401)


@on_postgresql
def test_a_locked_session_holds_up_no_other(operator, platform, monkeypatch):
    monkeypatch.setattr(routing, "_PAUSES", [0, 0])
    section = platform.section(named("small"))
    (locked, item), (free, other) = platform.begin(section), platform.begin(section)
    own = schema.sessions.c.id == locked.rpartition("/")[2]
    with operator.database.writing() as connection:
        connection.execute(schema.sessions.select().where(own).with_for_update())
        platform.submit(locked, standard_result(item, 1), expect=503)
        platform.call("DELETE", locked, expect=503)
        platform.submit(free, standard_result(other, 1))
    assert platform.submit(locked, standard_result(item, 0))["sessionState"] == "step-1"


def claims_of(operator):
    usage = usage_of(operator)
    return usage.begun, usage.claims.tolist()


@pytest.mark.parametrize("failing", [(Stepper, "start"), (starts.StartingStore, "save")])
def test_a_start_that_fails_gives_its_items_back(operator, platform, monkeypatch, failing):
    section = platform.section(named("small"))
    platform.begin(section)
    before = claims_of(operator)

    def fail(*_):
        raise LimitError("out of time")

    monkeypatch.setattr(*failing, fail)
    for _ in range(5):
        platform.call("POST", f"{section}/sessions", expect=503)
    assert operator.designs()["sessions"].tolist() == [1]
    sessions = Sessions(operator.database, Designs(operator.database), float("inf"))
    sessions.expire()
    assert (claims_of(operator) == before) == (failing[0] is Stepper)
    monkeypatch.setattr(starts, "LONGEST_START", -1)
    for _ in range(2):
        sessions.expire()
        assert claims_of(operator) == before


def test_a_start_that_outlasts_its_claim_is_refused(operator, platform, monkeypatch):
    section = platform.section(named("small"))
    platform.begin(section)
    before, save = claims_of(operator), starts.StartingStore.save
    monkeypatch.setattr(starts, "LONGEST_START", -1)
    monkeypatch.setattr(
        starts.StartingStore,
        "save",
        lambda *own: starts.release_failed_starts(operator.database) or save(*own),
    )
    platform.call("POST", f"{section}/sessions", expect=503)
    assert claims_of(operator) == before


@on_sqlite
@pytest.mark.parametrize(("silence", "status"), [(0.01, 408), (60, 503)])
def test_a_half_sent_request_is_answered_when_time_or_the_server_ends(
    database_url, monkeypatch, silence, status
):
    monkeypatch.setattr(bodies, "LONGEST_SILENCE", silence)
    app, sent = create_app(database_url), []
    scope = {"type": "http", "method": "POST", "path": "/oauth/token", "headers": []}

    async def receive():
        if status == 503:
            asyncio.current_task().cancel()
        await asyncio.Event().wait()

    async def send(message):
        sent.append(message)

    asyncio.run(app(scope | {"query_string": b""}, receive, send))
    assert sent[0]["status"] == status


def test_ending_a_section_closes_a_session_that_is_answered_meanwhile(
    operator, platform, monkeypatch
):
    (client,) = operator.clients()["id"]
    section = platform.section(named("small"))
    session, item = platform.begin(section)
    sessions = Sessions(operator.database, Designs(operator.database), float("inf"))
    late = sessions.submit(client, section[1:], session.rpartition("/")[2], {item: 1.0}).write
    commit, results = sessions.commit, []
    monkeypatch.setattr(
        sessions, "commit", lambda own: results.extend(commit([late])) or commit(own)
    )
    sessions.end_section(client, section[1:])
    assert results == [True, False] and not any(claims_of(operator)[1])
