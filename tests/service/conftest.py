import pytest
from fastapi.testclient import TestClient

import shadowcat as sc
from shadowcat.service.app import create_app
from shadowcat.service.operator import Operator
from tests.service.clients import Platform
from tests.support import small_bank

BANK = small_bank(id=[f"{k:03}" for k in range(40)], K=range(40))
SMALL = sc.Design(BANK, [sc.Length(4), sc.Sum("K", max=999)], exposure={"max_rate": 0.25})


@pytest.fixture
def operator(database_url):
    operator = Operator(database_url)
    operator.publish(SMALL, "small")
    yield operator
    operator.database.engine.dispose()


@pytest.fixture
def http(database_url, operator):
    with TestClient(create_app(database_url)) as client:
        yield client


@pytest.fixture
def platform(http, operator):
    return Platform(http, operator.add_client("a"))
