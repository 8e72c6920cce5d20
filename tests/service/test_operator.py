"""Withdrawals across versions, secrets, and what publishing prepares."""

import subprocess
import sys
import time

import pytest

import shadowcat as sc
from shadowcat.service import schema
from shadowcat.service.authentication import Authenticator
from tests.service.clients import Platform, named
from tests.service.conftest import SMALL, on_sqlite
from tests.support import ROOT, small_bank

FAULTY, CORRECTED = (
    sc.Design(small_bank(a1=[slope] + [1] * 9, d=[0] * 10), [sc.Length(3)]) for slope in (3, 2)
)


@pytest.mark.parametrize("meant_by", ["name", "number", "section"])
def test_an_item_is_restored_only_in_the_version_meant(operator, platform, meant_by):
    def first_item(section):
        return platform.begin(section)[1]

    def published(design):
        return operator.publish(design, "d"), platform.section(named("d"))

    _, old = published(FAULTY)
    operator.withdraw("d", "I0")
    number, new = published(CORRECTED)
    assert first_item(new) != "I0"
    meant = {"name": "d", "number": number, "section": new[1:]}[meant_by]
    operator.withdraw(meant, "I0", restore=True)
    assert first_item(new) == "I0" != first_item(old)

    for design, is_in in [(CORRECTED, True), (FAULTY, False)]:
        for version in (design.varied({"prior.mean": 0.1}), design):
            assert (first_item(published(version)[1]) == "I0") == is_in
    operator.withdraw(number, "I0")
    assert "I0" not in (first_item(new), first_item(old))


@on_sqlite
def test_the_design_published_last_is_the_latest_whatever_the_clock_says(
    operator, platform, monkeypatch
):
    operator.publish(FAULTY, "d")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: 1.0)
        operator.publish(SMALL, "d")
    assert len(platform.sit(platform.section(named("d")))[0]) == 4


def test_renewing_a_secret_cancels_its_tokens(http, operator, platform):
    session, _ = platform.begin(section := platform.section(named("small")))
    bystander = Platform(http, operator.add_client("b"))
    renewed = operator.renew_secret("a")
    platform.call("POST", f"{section}/sessions", expect=401)
    Platform(http, renewed).submit(session)
    bystander.section(named("small"))


def test_a_token_that_is_being_issued_during_a_renewal_is_refused(http, operator, monkeypatch):
    form = {"grant_type": "client_credentials", **operator.add_client("a")}
    save = Authenticator.save_bearer_token
    monkeypatch.setattr(
        Authenticator, "save_bearer_token", lambda *own: operator.renew_secret("a") and save(*own)
    )
    assert http.post("/oauth/token", data=form).status_code == 401
    with operator.database.reading() as connection:
        assert not connection.execute(schema.tokens.select()).all()


_REQUESTS = """
import gc, sys
from fastapi.testclient import TestClient
from numba.core.registry import CPUDispatcher
from shadowcat.service.app import create_app
from shadowcat.service.operator import Operator
from tests.service.clients import *
from tests.service.conftest import EXAM, expire_all, id_of

def loaded():
    kernels = [own for own in gc.get_objects() if type(own) is CPUDispatcher]
    return {(own.__name__, signature) for own in kernels for signature in own.signatures}

operator = Operator(sys.argv[1])
heuristic = {"selection.method": "mpi", "estimation.final": "wle"}
for changes in ({"exposure.max_rate": 0.25}, heuristic):
    operator.publish(EXAM.varied(changes), "d")
    before = loaded()
    with TestClient(create_app(sys.argv[1], list_plan=True)) as http:
        platform = Platform(http, operator.add_client("a"))
        section = platform.section(named("d"))
        for data in ({}, {"prior_1": "1", "avoid": "I0"}, {"pool": 'AREA != "x"'}):
            platform.sit(section, **data)
        too_few = {"priorData": [{"key": "pool", "value": "I0"}]}
        platform.call("POST", f"{section}/sessions", too_few, 400)
        session, item = platform.begin(section, pool="I0 I1 I2 I3 I4 I6 I7 I9")
        while item:
            item = offered(platform.submit(session, skipped_result(item)))
        session, item = platform.begin(section)
        platform.submit(session, *(tao_result(i, 1) for i in listed(platform.submit(session))[:3]))
        platform.call("DELETE", section, expect=204)
    assert before and loaded() == before, loaded() - before
"""


@on_sqlite
def test_after_publishing_no_request_needs_another_kernel(database_url):
    """In a new process, a kernel gains a signature on its first use, cached or not."""
    done = subprocess.run(
        [sys.executable, "-c", _REQUESTS, database_url], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
