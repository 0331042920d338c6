"""What IMAP and SMTP connections share: threads, time-outs, verified TLS, credentials and errors.

Both libraries block, so each step runs in a thread. Cancelling a step shuts its socket, which ends the
thread. A server's words about a login are never repeated, since they may quote the credential.
"""

import abc
import contextlib
import imaplib
import smtplib
import socket
import ssl
import threading
from collections.abc import Callable
from typing import TypeVar

import trio

from lockgate.kernel.brokers.mail.account import Account
from lockgate.kernel.errors import Failure, Refuse
from lockgate.workers.policy.accounts import Server

SECONDS = 25
"""The longest that a server may keep silent."""

Outcome = TypeVar("Outcome")
Kind = TypeVar("Kind", bound="Connection")


class Rejected(Exception):
    """The server did not accept the credential."""


class Connection(abc.ABC):
    def __init__(self, account: Account, server: Server) -> None:
        self.entry = account.entry
        self.server = server
        self.user = server.user or account.entry.address
        self.security = account.entry.security(server)
        self.closed = False
        self._table = f"[mail.{account.name}]"
        self._twin: socket.socket | None = None
        self._close_client: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._stepping = threading.Lock()

    @abc.abstractmethod
    def log_in(self, credential: str | None) -> None:
        """Connects too. It blocks, so it is run as a step."""

    async def run(self, step: Callable[[], Outcome]) -> Outcome:
        """A step that raises `Refuse` itself leaves the connection open. Any other failure closes it."""
        try:
            return await trio.to_thread.run_sync(self._step, step, abandon_on_cancel=True)
        except Refuse:
            raise
        except BaseException as error:
            self.close()
            if isinstance(error, Rejected) or not isinstance(error, Exception):
                raise
            raise self._refusal(error) from None

    def watch(self, connected: socket.socket, close_client: Callable[[], None]) -> None:
        """Keep a descriptor of our own, since the library replaces its socket at STARTTLS and may close it."""
        self._close_client = close_client
        with self._lock:
            if self.closed:
                raise ConnectionAbortedError
            self._twin = socket.fromfd(connected.fileno(), connected.family, connected.type)

    def close(self) -> None:
        with self._lock:
            twin, self._twin, self.closed = self._twin, None, True
        if twin is not None:
            with twin, contextlib.suppress(OSError):
                twin.shutdown(socket.SHUT_RDWR)
        self._release()

    def tls(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.entry.ca_file)
        except OSError:
            raise Refuse("failed", f"ca_file under {self._table} is not a readable file of certificates.") from None

    def no_starttls(self) -> Refuse:
        return Refuse("failed", f"{self.server} does not offer STARTTLS, so no credential or mail was sent to it.")

    def _step(self, step: Callable[[], Outcome]) -> Outcome:
        try:
            with self._stepping:
                return step()
        finally:
            self._release()

    def _release(self) -> None:
        """Closes the library's socket, but never under a step, which might then use its number's next owner."""
        if self.closed and self._stepping.acquire(blocking=False):
            try:
                with contextlib.suppress(OSError):
                    self._close_client()
            finally:
                self._stepping.release()

    def _refusal(self, error: Exception) -> Refuse:
        match error:
            case ssl.SSLCertVerificationError():
                fault = f"The certificate of {self.server} is not trusted ({error.verify_message.rstrip('.')})"
                return Refuse("failed", f"{fault}; for a private authority, set ca_file under {self._table}.")
            case ssl.SSLError(reason="WRONG_VERSION_NUMBER" | "RECORD_LAYER_FAILURE"):
                return Refuse("failed", f"{self.server} does not speak TLS; check the URL under {self._table}.")
            case TimeoutError():
                return Refuse("unreachable", f"{self.server} did not answer within {SECONDS} s.")
            case imaplib.IMAP4.abort() | smtplib.SMTPServerDisconnected() | ssl.SSLEOFError():
                return Refuse("unreachable", f"The connection to {self.server} was lost.")
            case smtplib.SMTPResponseException():
                return Refuse("failed", f"{self.server} answered {error.smtp_code} {quoted(error.smtp_error)}.")
            case imaplib.IMAP4.error() | smtplib.SMTPException():
                return Refuse("failed", f"{self.server} refused: {quoted(str(error))}.")
            case OSError():
                return Refuse("unreachable", f"The connection to {self.server} failed: {error.strerror or error}.")
        return Refuse("failed", f"The answer of {self.server} could not be understood ({type(error).__name__}).")


async def logged_in(kind: type[Kind], account: Account, server: Server) -> Kind:
    """A token may have expired since it was fetched, so a rejected one is fetched once more."""
    secrets, entry = account.kernel.secrets, account.entry
    secret = entry.token or entry.password
    for _ in range(2 if entry.token else 1):
        try:
            credential = await secrets.get(secret, account.kernel.policy.folder) if secret else None
            return await _attempt(kind(account, server), credential)
        except Failure as error:
            raise Refuse("failed", f"There is no credential for [mail.{account.name}]: {error}.") from None
        except Rejected:
            if secret is None:
                raise Refuse("failed", f"{server} needs a password or token under [mail.{account.name}].") from None
            secrets.expire(secret)
    what = "token" if entry.token else "password"
    advice = "" if entry.token else " Many providers accept only an app password."
    raise Refuse("failed", f"{server} rejected the user name or {what} under [mail.{account.name}].{advice}")


async def _attempt(connection: Kind, credential: str | None) -> Kind:
    try:
        await connection.run(lambda: connection.log_in(credential))
    except Refuse:
        connection.close()
        raise
    return connection


def quoted(words: bytes | str) -> str:
    """A server's words as part of one line."""
    text = words.decode(errors="replace") if isinstance(words, bytes) else words
    return "".join(filter(str.isprintable, " ".join(text.split())))[:300].rstrip(".")
