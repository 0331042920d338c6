"""A real Synapse on loopback. It has no federation, no key server and no previews, so it dials nothing."""

import itertools
import json
import socket
import subprocess
import time

import httpx2
import pytest

from tests.manual import ROOT

PYTHON = ROOT / ".venv-synapse/bin/python"
_NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def synapse(tmp_path_factory):
    assert PYTHON.exists(), "run these with `make test-channels`"
    home = tmp_path_factory.mktemp("synapse")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    plenty = {"per_second": 1_000, "burst_count": 1_000}
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{"names": ["client"]}]}
    settings = {
        "server_name": "localhost",
        "listeners": [listener],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": str(home / "media"),
        "signing_key_path": str(home / "signing.key"),
        "macaroon_secret_key": "only for this test",
        "report_stats": False,
        "federation_domain_whitelist": [],
        "send_federation": False,
        "trusted_key_servers": [],
        "url_preview_enabled": False,
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        **dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), plenty),
    }
    (home / "homeserver.yaml").write_text(json.dumps(settings))
    command = [PYTHON, "-m", "synapse.app.homeserver", "--config-path", "homeserver.yaml"]
    subprocess.run([*command, "--generate-keys"], cwd=home, check=True)
    with open(home / "log", "w") as log, subprocess.Popen(command, cwd=home, stdout=log, stderr=log) as server:
        try:
            while not _is_up(port):
                assert server.poll() is None, (home / "log").read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def _is_up(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Account:
    """A new account, as its own client would use it."""

    def __init__(self, url):
        self.http = httpx2.Client(base_url=f"{url}/_matrix", trust_env=False, timeout=60)
        wanted = {"username": f"user{next(_NUMBERS)}", "password": "a password", "auth": {"type": "m.login.dummy"}}
        made = self.call("POST", "register", wanted)
        self.id, self.token = made["user_id"], made["access_token"]
        self.http.headers["authorization"] = f"Bearer {self.token}"

    def call(self, method, path, body=None):
        return self.http.request(method, f"/client/v3/{path}", json=body).raise_for_status().json()

    def say(self, room, body, **content):
        path = f"rooms/{room}/send/m.room.message/{next(_NUMBERS)}"
        return self.call("PUT", path, {"msgtype": "m.text", "body": body} | content)["event_id"]

    def messages(self, room, sender):
        return [one["content"] for one in self._events(room) if one["sender"] == sender]

    def find(self, room, words):
        return next(one["event_id"] for one in self._events(room) if words in one["content"]["body"])

    def _events(self, room):
        events = self.call("GET", f"rooms/{room}/messages?dir=f&limit=1000")["chunk"]
        return [one for one in events if one["type"] == "m.room.message"]


@pytest.fixture
def account(synapse):
    made = []
    yield lambda: made.append(Account(synapse)) or made[-1]
    for one in made:
        one.http.close()
