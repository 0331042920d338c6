import contextlib
import json
import os
from pathlib import Path
from unittest import mock

import httpx2
import pytest

from lockgate.client.login import Login
from tests.cli.conftest import cli, person  # noqa: F401
from tests.login.servers import Issuer, Wiki, dovecot_asking
from tests.mail.fixtures import certificate, mail_loop, smtpd  # noqa: F401
from tests.mail.servers import DOVECOT


@pytest.fixture(scope="package")
def _issuer():
    with mock.patch.dict(os.environ, AUTHLIB_INSECURE_TRANSPORT="1"), contextlib.closing(Issuer()) as server:
        yield server


@pytest.fixture
def issuer(_issuer):
    _issuer.reset()
    return _issuer


@pytest.fixture(scope="package")
def wiki(_issuer):
    with contextlib.closing(Wiki(_issuer)) as server:
        yield server


@pytest.fixture(scope="package")
def dovecot(_issuer, certificate, tmp_path_factory):  # noqa: F811
    if DOVECOT is None:
        (pytest.fail if os.environ.get("REQUIRE_DOVECOT") else pytest.skip)("Dovecot is not installed")
    with contextlib.closing(dovecot_asking(_issuer, certificate, tmp_path_factory.mktemp("dovecot"))) as server:
        yield server


@pytest.fixture
def name():
    """Tokens are kept by name in the shared kernel, so each test has a name of its own."""
    return f"n{os.urandom(4).hex()}"


class Stored:
    def __init__(self, state, name):
        self.path = Path(state, "logins", f"{name}.json")

    def read(self):
        return json.loads(self.path.read_text())

    def age(self):
        self.path.write_text(json.dumps(self.read() | {"refresh_at": 0.0}))


@pytest.fixture
def log_in(name):
    """Logs in as a person who allows it. `alter` changes the address that their browser is sent to."""

    async def log_in(kernel, secret=None, alter=str):
        async def browse(pending):
            return alter(httpx2.get(pending.url, trust_env=False).headers["location"])

        await (await Login.named(kernel._connection, kernel.state, name)).make(1, secret, browse)
        return Stored(kernel.state, name)

    return log_in
