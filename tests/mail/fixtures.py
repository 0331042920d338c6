"""Fixtures for tests with mail. Any folder's conftest can take them with `from tests.mail.fixtures import *`.

`home` is a fresh account on pymap and aiosmtpd. `each_home` runs a test on Dovecot too, where that is installed.
"""

import contextlib
import itertools
import json
import os
import re
import ssl
from email.message import EmailMessage

import pytest
from imapclient import IMAPClient

from tests.mail.servers import DOVECOT, PASSWORD, Aiosmtpd, Certificate, Dovecot, Loop, Post, Pymap

__all__ = [
    "certificate",
    "dovecot",
    "dovecot_home",
    "each_home",
    "home",
    "mail_loop",
    "plain_dovecot",
    "pymap",
    "smtpd",
]

ME, ANN, BOB, EVE = "me@example.com", "ann@example.com", "bob@example.com", "eve@outside.example"

_numbers = itertools.count()


def letter(sender=ANN, subject="Hello", body="How are you?", to=ME, **headers):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = sender, to, subject
    message["Message-ID"] = f"<{os.urandom(8).hex()}@example.com>"
    for name, value in headers.items():
        message[name.replace("_", "-")] = value
    message.set_content(body)
    return message


def ids_in(text):
    return re.findall(r"^Id: (\S+)$", text, re.MULTILINE)


class Home:
    """One account, as its owner's own mail program sees it."""

    def __init__(self, imap, smtp, certificate, password_file):
        self.imap, self.smtp, self.certificate, self.password_file = imap, smtp, certificate, password_file
        self.user = f"user{next(_numbers)}@example.com"
        self.post = smtp.post = Post()
        password_file.write_text(PASSWORD + "\n")
        if isinstance(imap, Pymap):
            imap.add_user(self.user)
        context = ssl.create_default_context(cafile=certificate.path)
        self.client = IMAPClient("127.0.0.1", imap.tls_port, ssl_context=context, timeout=20)
        self.client.plain_login(self.user, PASSWORD)

    def policy(self, name="home", **changes):
        """Its table in a policy, over TLS. A change of None leaves that key out."""
        keys = {
            "address": ME,
            "imap": f"imaps://{self.user}@127.0.0.1:{self.imap.tls_port}",
            "smtp": f"smtps://{self.user}@127.0.0.1:{self.smtp.tls_port}",
            "ca_file": str(self.certificate.path),
            "password": {"file": str(self.password_file)},
        }
        lines = (f"{key} = {_toml(value)}\n" for key, value in (keys | changes).items() if value is not None)
        return f"\n[mail.{name}]\n" + "".join(lines)

    def deliver(self, *messages, folder="INBOX", **options):
        if not self.client.folder_exists(folder):
            self.client.create_folder(folder)
        for message in messages:
            data = message if isinstance(message, bytes) else message.as_bytes()
            self.client.append(folder, re.sub(rb"\r?\n", b"\r\n", data), **options)

    def messages(self, folder="INBOX"):
        """Each as its raw bytes and its flags, those marked as deleted included."""
        self.client.select_folder(folder, readonly=True)
        fetched = self.client.fetch(self.client.search(), ["BODY.PEEK[]", "FLAGS"])
        return [(one[b"BODY[]"], set(one[b"FLAGS"]) - {rb"\Recent"}) for _, one in sorted(fetched.items())]

    def subjects(self, folder="INBOX"):
        kept = (data for data, flags in self.messages(folder) if rb"\Deleted" not in flags)
        return sorted(re.search(rb"Subject: (.*)\r", data)[1].decode() for data in kept)

    @property
    def trash(self):
        return "Papierkorb" if isinstance(self.imap, Dovecot) else "Trash"

    def close(self):
        with contextlib.suppress(OSError):
            self.client.shutdown()


def _toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(value)


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("certificate"))


@pytest.fixture(scope="session")
def mail_loop():
    with contextlib.closing(Loop()) as loop:
        yield loop


@pytest.fixture(scope="session")
def pymap(mail_loop, certificate):
    return Pymap(mail_loop, certificate)


@pytest.fixture(scope="session")
def smtpd(mail_loop, certificate):
    return Aiosmtpd(mail_loop, certificate)


@pytest.fixture(scope="session")
def dovecot(certificate):
    if DOVECOT is None:
        (pytest.fail if os.environ.get("REQUIRE_DOVECOT") else pytest.skip)("Dovecot is not installed")
    with contextlib.closing(Dovecot(certificate)) as server:
        yield server


@pytest.fixture(scope="session")
def plain_dovecot(dovecot, certificate):
    """It offers UIDPLUS, and neither MOVE nor LITERAL+."""
    with contextlib.closing(Dovecot(certificate, "IMAP4rev1 SASL-IR NAMESPACE UIDPLUS")) as server:
        yield server


@pytest.fixture
def home(pymap, smtpd, certificate, tmp_path):
    with contextlib.closing(Home(pymap, smtpd, certificate, tmp_path / "password")) as account:
        yield account


@pytest.fixture
def dovecot_home(request, smtpd, certificate, tmp_path):
    """Its parameter, if any, names the server's fixture."""
    imap = request.getfixturevalue(getattr(request, "param", "dovecot"))
    with contextlib.closing(Home(imap, smtpd, certificate, tmp_path / "password")) as account:
        yield account


@pytest.fixture(params=["pymap", "dovecot"])
def each_home(request, smtpd, certificate, tmp_path):
    imap = request.getfixturevalue(request.param)
    with contextlib.closing(Home(imap, smtpd, certificate, tmp_path / "password")) as account:
        yield account
