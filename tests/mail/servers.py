"""Real mail servers on loopback: pymap, aiosmtpd and Dovecot, with certificates made here."""

import asyncio
import base64
import contextlib
import datetime
import email.policy
import grp
import ipaddress
import os
import pwd
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path

from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from proxyprotocol.reader import ProxyProtocolReader
from pymap.backend.dict import Config, Login
from pymap.imap import IMAPServer
from pymap.user import UserMetadata
from pysasl.hashing import Cleartext

PASSWORD = 'correct "horse" battery'
DOVECOT = shutil.which("dovecot", path=f"{os.environ.get('PATH', '')}:/usr/sbin")


class Certificate:
    """Self-signed, for 127.0.0.1 and no name."""

    def __init__(self, folder):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Lockgate test")])
        day = datetime.timedelta(days=1)
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        self.path, self.key = folder / "certificate.pem", folder / "key.pem"
        self.path.write_bytes(certificate.public_bytes(pem))
        self.key.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        self.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.context.load_cert_chain(self.path, self.key)


class Loop:
    """An asyncio loop in a thread, for the servers that need one."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(20)

    def port_of(self, starting):
        return self.run(starting).sockets[0].getsockname()[1]

    def close(self):
        self.run(self._end_tasks())
        self.loop.call_soon_threadsafe(self.loop.stop)

    async def _end_tasks(self):
        """The kernel keeps its connections, so conversations are still open."""
        self.loop.set_exception_handler(lambda loop, context: None)
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.1)


class _Config(Config):
    lacks = ()

    @property
    def login_capability(self):
        return [one for one in super().login_capability if one not in self.lacks]


class Pymap:
    """`port` offers STARTTLS, `tls_port` starts with TLS, and `bare_port` has no TLS, MOVE or UIDPLUS."""

    name = "pymap"

    def __init__(self, loop, certificate):
        self._loop, self._certificate = loop, certificate
        self.writers = []
        usual, bare = self._config(tls_enabled=True), self._config(tls_enabled=False)
        bare.lacks = (b"MOVE", b"UIDPLUS")
        self._login = Login(usual)
        self.port = loop.port_of(self._serve(usual))
        self.tls_port = loop.port_of(self._serve(usual, ssl=certificate.context))
        self.bare_port = loop.port_of(self._serve(bare))

    def add_user(self, user):
        self._login.users_dict[user] = UserMetadata(self._login.config, user, password=PASSWORD)

    def drop_connections(self):
        async def drop():
            while self.writers:
                self.writers.pop().transport.abort()

        self._loop.run(drop())

    def _config(self, **options):
        return _Config(
            Namespace(proxy_protocol=None),
            host=None,
            port=0,
            demo_data=False,
            demo_user="",
            demo_password="",
            ssl_context=self._certificate.context,
            hash_context=Cleartext(),
            invalid_user_sleep=0,
            **options,
        )

    async def _serve(self, config, **options):
        config.apply_context()
        converse = ProxyProtocolReader(config.proxy_protocol).get_callback(IMAPServer(self._login, config))

        async def accept(reader, writer):
            self.writers.append(writer)
            with contextlib.suppress(OSError):
                await converse(reader, writer)

        return await asyncio.start_server(accept, "127.0.0.1", 0, **options)


_DOVECOT_CONFIG = """
base_dir = {home}/run
state_dir = {home}/state
log_path = {home}/log
protocols = imap
listen = 127.0.0.1
ssl = required
ssl_cert = <{certificate.path}
ssl_key = <{certificate.key}
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
mail_location = maildir:{home}/mail/%n
mail_fsync = never
passdb {{
  driver = passwd-file
  args = {home}/users
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={home}/mail/%n
}}
namespace inbox {{
  inbox = yes
  mailbox Papierkorb {{
    auto = create
    special_use = \\Trash
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot:
    """Its trash has a German name, so that only the special-use flag finds it."""

    name = "dovecot"

    def __init__(self, certificate, capabilities=""):
        # Dovecot refuses to touch mail as root, and pytest's own folders are private.
        self.home = Path(tempfile.mkdtemp(prefix="dovecot-"))
        self.home.chmod(0o755)
        self.owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        (self.home / "mail").mkdir()
        os.chown(self.home / "mail", self.owner.pw_uid, self.owner.pw_gid)
        (self.home / "users").write_text("".join(f"user{n}@example.com:{{PLAIN}}{PASSWORD}\n" for n in range(500)))
        self.port, self.tls_port = unused_port(), unused_port()
        names = {"user": self.owner.pw_name, "group": grp.getgrgid(self.owner.pw_gid).gr_name}
        config = _DOVECOT_CONFIG.format(certificate=certificate, **names, **vars(self))
        (self.home / "dovecot.conf").write_text(f"{config}imap_capability = {capabilities}\n")
        self._process = subprocess.Popen([DOVECOT, "-F", "-c", self.home / "dovecot.conf"])
        while not _listens(self.port):
            assert self._process.poll() is None, "Dovecot did not start; its configuration here is for version 2.3"
            time.sleep(0.02)

    def close(self):
        self._process.terminate()
        self._process.wait()
        shutil.rmtree(self.home, ignore_errors=True)


class AsciiOnly:
    """Stands before Dovecot and misnames each search's charset, so that Dovecot itself answers BADCHARSET."""

    def __init__(self, loop, dovecot):
        self._behind, self.refusals = dovecot.port, 0
        self.port = loop.port_of(asyncio.start_server(self._accept, "127.0.0.1", 0))

    async def _accept(self, reader, writer):
        answers, commands = await asyncio.open_connection("127.0.0.1", self._behind)
        await asyncio.gather(self._relay(reader, commands), self._relay(answers, writer), return_exceptions=True)

    async def _relay(self, reader, writer):
        with contextlib.closing(writer):
            while data := await reader.read(65536):
                self.refusals += data.count(b"[BADCHARSET")
                writer.write(data.replace(b"CHARSET UTF-8", b"CHARSET X-NONE"))


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass(frozen=True)
class Delivered:
    sender: str
    recipients: list
    data: bytes
    tls: bool

    @property
    def message(self):
        return email.message_from_bytes(self.data, policy=email.policy.default)

    @property
    def text(self):
        return self.message.get_body(("plain",)).get_content().replace("\r\n", "\n")


@dataclass
class Post:
    """What the SMTP server has received, and how it is to misbehave."""

    received: list = field(default_factory=list)
    unknown: set = field(default_factory=set)
    """Recipients to refuse."""
    after_data: str = "250 OK"
    """The answer to a message, or "drop" to take it and hang up."""
    logins: list = field(default_factory=list)


class Aiosmtpd:
    """`port` offers STARTTLS, `tls_port` starts with TLS, and `bare_port` has no TLS. All require a login."""

    def __init__(self, loop, certificate):
        self.post = Post()
        self.port = loop.port_of(self._serve(tls_context=certificate.context))
        self.tls_port = loop.port_of(self._serve(ssl=certificate.context))
        self.bare_port = loop.port_of(self._serve())

    async def _serve(self, ssl=None, **options):
        options |= {"hostname": "mail.test", "authenticator": self._check, "auth_require_tls": False}
        loop = asyncio.get_running_loop()
        return await loop.create_server(lambda: SMTP(self, data_size_limit=2**26, **options), "127.0.0.1", 0, ssl=ssl)

    def _check(self, server, session, envelope, mechanism, given):
        self.post.logins.append(given.password.decode())
        return AuthResult(success=given.password.decode() == PASSWORD, handled=False)

    async def auth_XOAUTH2(self, server, words):
        token = base64.b64decode(words[1]).decode().split("\x01")[1].removeprefix("auth=Bearer ")
        self.post.logins.append(token)
        if token != PASSWORD:
            await server.challenge_auth('{"status": "401"}')
        return AuthResult(success=token == PASSWORD, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not session.authenticated:
            return "530 5.7.0 Authentication required"
        if address in self.post.unknown:
            return "550 5.1.1 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.post.after_data in ("250 OK", "drop"):
            tls = server.transport.get_extra_info("ssl_object") is not None
            self.post.received.append(Delivered(envelope.mail_from, envelope.rcpt_tos, envelope.original_content, tls))
        if self.post.after_data == "drop":
            server.transport.abort()
        return self.post.after_data
