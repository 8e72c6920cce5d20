"""What a client can store, and the forms in which it can send a design."""

import base64
import gzip
from pathlib import Path

import pytest

import shadowcat as sc
from shadowcat.service import designs, schema, sections
from tests.service.clients import Platform, named
from tests.service.conftest import SMALL, on_sqlite


def request(size):
    configuration = base64.b64encode(named("small")).decode()
    return {
        "sectionConfiguration": configuration,
        "qtiUsagedata": "u" * size,
        "qtiMetadata": "m" * size,
    }


def test_an_ended_section_keeps_nothing_of_its_request(operator, platform):
    made = [platform.call("POST", "", request(10**6))["sectionIdentifier"] for _ in range(3)]
    assert platform.call("GET", f"/{made[0]}", expect=200)["section"] == request(10**6)
    for section in made:
        platform.call("DELETE", f"/{section}", expect=204)
    with operator.database.reading() as connection:
        assert [row.request for row in connection.execute(schema.sections.select())] == [{}] * 3
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
            assert Path(connection.engine.url.database).stat().st_size < 500_000


def test_what_a_client_stores_is_limited_for_a_section_and_in_all(
    http, operator, platform, monkeypatch
):
    refusal = platform.call("POST", "", request(sections.MOST_UNREAD_BYTES // 2), expect=413)
    assert "limit of 10 MB" in refusal["imsx_description"]
    monkeypatch.setattr(sections, "MOST_KEPT_BYTES", 5000)
    first, _ = (platform.call("POST", "", request(1000))["sectionIdentifier"] for _ in range(2))
    platform.call("POST", "", request(1000), expect=403)
    Platform(http, operator.add_client("b")).call("POST", "", request(1000))
    platform.call("DELETE", f"/{first}", expect=204)
    platform.call("POST", "", request(1000))


@pytest.fixture
def untried(monkeypatch):
    monkeypatch.setattr(designs.Designs, "_checked", lambda _, data: data)


def test_a_clients_uploads_are_limited_in_bytes(platform, untried, monkeypatch):
    monkeypatch.setattr(designs, "MOST_UPLOADED_BYTES", 1.5 * len(data := sc.pack(SMALL)))
    for _ in range(2):
        platform.section(data)
    assert "in all" in platform.section(sc.pack(SMALL.varied({"prior.mean": 1})), expect=403)


@on_sqlite
def test_a_pack_is_one_design_as_bytes_as_text_and_trimmed(operator, platform, untried, tmp_path):
    data, text = sc.pack(SMALL), sc.pack(SMALL, tmp_path / "pack.txt", text=True)
    assert gzip.decompress(base64.b64decode(text.decode("ascii"))) == gzip.decompress(data)
    assert sc.Design.load(tmp_path / "pack.txt").fingerprint == SMALL.fingerprint
    trimmed = data.strip(b" \t\n\r\0\v")
    assert len(trimmed) < len(data)
    from_notepad = text.decode().replace("\n", "\r\n").encode("utf-8-sig")
    for form in (trimmed, data, text.strip(), from_notepad, base64.b64encode(data)):
        assert len(platform.sit(platform.section(form))[0]) == 4
    assert operator.designs()["sessions"].tolist() == [0, 5]
    wrong_checksum = trimmed[:-4] + bytes([trimmed[-4] ^ 1]) + trimmed[-3:]
    for damaged in (trimmed[:-1], data[:-8], data[:200], wrong_checksum, text[:-30], text + b"?"):
        assert "damaged" in platform.section(damaged, expect=400)
