"""A server process, and clients in both dialects."""

import base64
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

import httpx

SECTIONS = "/ims/cat/v1p0/sections"
STAMP = "2026-01-01T10:00:00.000000Z"


class Server:
    def __init__(self, database, *options, env=None):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = str(probe.getsockname()[1])
        self.url, self._env = f"http://127.0.0.1:{port}", os.environ | (env or {})
        self._command = [
            sys.executable,
            "-m",
            "shadowcat",
            "serve",
            "--database",
            database,
            "--port",
            port,
            *options,
        ]

    def __enter__(self):
        self.process = subprocess.Popen(self._command, env=self._env, start_new_session=True)
        with self.http() as http:
            while self.process.poll() is None:
                try:
                    http.get("/health").raise_for_status()
                    return self
                except httpx.TransportError:
                    time.sleep(0.1)
        raise RuntimeError("the server did not start")

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def http(self):
        return httpx.Client(base_url=self.url, trust_env=False, timeout=200)


def named(name):
    return json.dumps({"design": name}).encode()


def standard_result(item, score, status="final"):
    outcome = {
        "identifier": "SCORE",
        "cardinality": "single",
        "baseType": "float",
        "value": [{"value": str(score)}],
    }
    return {
        "identifier": item,
        "datestamp": STAMP,
        "sessionStatus": status,
        "sequenceIndex": 1,
        "outcomeVariables": [outcome],
    }


def tao_result(item, score):
    outcome = {
        "identifier": "SCORE",
        "cardinality": 0,
        "value": [{"baseType": "FLOAT", "value": score}],
    }
    return {
        "identifier": item,
        "datestamp": STAMP,
        "sessionStatus": "FINAL",
        "outcomeVariables": [outcome],
    }


def skipped_result(item):
    outcome = {"identifier": "SKIPPED", "value": [{"value": "true"}]}
    return standard_result(item, 0) | {"outcomeVariables": [outcome]}


def listed(reply):
    return reply.get("nextItems", {}).get("itemIdentifiers", [])


def offered(reply):
    ids = reply.get("nextItems", {}).get("itemIdentifiers")
    assert all(re.fullmatch(r"[A-Za-z_][\w.-]*", id_) for id_ in ids or [])
    return ids[0] if ids else None


def outcomes(reply):
    variables = reply["assessmentResult"]["testResult"]["outcomeVariables"]
    return {variable["identifier"]: variable["value"][0]["value"] for variable in variables}


class Platform:
    def __init__(self, http, credentials, **form):
        reply = http.post(
            "/oauth/token",
            data={"grant_type": "client_credentials", **form},
            auth=tuple(credentials.values()),
        )
        self.http, self.headers = http, {"Authorization": f"Bearer {reply.json()['access_token']}"}

    def call(self, verb, path, body=None, expect=201):
        reply = self.http.request(verb, SECTIONS + path, json=body, headers=self.headers)
        assert reply.status_code == expect, reply.text
        return reply.json() if reply.content else None

    def section(self, configuration, expect=201):
        reply = self.call(
            "POST", "", {"sectionConfiguration": base64.b64encode(configuration).decode()}, expect
        )
        return f"/{reply['sectionIdentifier']}" if expect == 201 else reply["imsx_description"]

    def begin(self, section, **prior):
        data = [{"key": key, "value": value} for key, value in prior.items()]
        reply = self.call("POST", f"{section}/sessions", {"priorData": data})
        return f"{section}/sessions/{reply['sessionIdentifier']}", offered(reply)

    def submit(self, session, *results, expect=201):
        return self.call(
            "POST", f"{session}/results", {"assessmentResult": {"itemResult": results}}, expect
        )

    def answer(self, session, item, scores):
        """Give these scores in turn, from ``item`` on; return the last reply."""
        for score in scores:
            item = offered(reply := self.submit(session, standard_result(item, score)))
        return reply

    def sit(self, section, **prior):
        (session, item), items = self.begin(section, **prior), []
        while item:
            items.append(item)
            item = offered(reply := self.submit(session, standard_result(item, len(items) % 2)))
        return items, reply
