"""Connects to a mail server and logs in. Its words about a login go no further: they may quote the credential."""

import base64
import contextlib
import os
import ssl
from collections.abc import Iterator
from typing import Literal

import trio

from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.fields import CHUNK
from lockgate.capabilities.policy import Login
from lockgate.kernel.brokers.dial import Connection, dial_account
from lockgate.kernel.brokers.http import Http
from lockgate.kernel.permit import Permit
from lockgate.kernel.secrets import Secrets

SECONDS = 25
"""The longest that a server may keep silent."""
LONGEST_LINE = 65_536

Protocol = Literal["imap", "smtp"]


class Server:
    """A connection that is read in lines."""

    def __init__(self, connection: Connection, login: Login) -> None:
        self.connection, self.login, self.name = connection, login, login.authority
        self.unread, self.authenticated = b"", False
        self.extensions: dict[str, str] = {}

    async def send(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK):
            with self._in_time():
                await self.connection.send(data[start : start + CHUNK])

    async def receive(self) -> None:
        with self._in_time():
            if not (data := await self.connection.receive()):
                raise Refuse("unreachable", "it hung up")
        self.unread += data

    async def imap(self, command: str, *continuations: str) -> str | None:
        """The last untagged line, or None unless the answer is OK."""
        tag, rest, untagged = os.urandom(8).hex(), iter(continuations), ""
        await self.send(f"{tag} {command}\r\n".encode())
        while not (line := (await self.line()).upper()).startswith(tag.upper()):
            if line.startswith("+"):
                await self.send(f"{next(rest, '')}\r\n".encode())
            untagged = line
        return untagged if line.startswith(f"{tag.upper()} OK") else None

    async def smtp(self, command: str | None) -> tuple[int, list[str]]:
        """The code of the answer, and its lines. With no command, of the answer that is due."""
        await self.send(b"" if command is None else f"{command}\r\n".encode())
        lines = [await self.line()]
        while lines[-1][3:4] == "-":
            lines = [*lines[:100], await self.line()]
        return int(lines[-1][:3]) if lines[-1][:3].isdecimal() else 0, [line[4:] for line in lines]

    async def line(self) -> str:
        while b"\n" not in self.unread[:LONGEST_LINE]:
            if len(self.unread) >= LONGEST_LINE:
                raise Refuse("failed", f"The answer of {self.name} could not be understood.")
            await self.receive()
        line, _, self.unread = self.unread.partition(b"\n")
        return line.decode(errors="replace").rstrip("\r")

    @contextlib.contextmanager
    def _in_time(self) -> Iterator[None]:
        try:
            with trio.fail_after(SECONDS):
                yield
        except trio.TooSlowError:
            raise Refuse("unreachable", f"{self.name} did not answer within {SECONDS} s.") from None
        except Refuse:
            raise Refuse("unreachable", f"The connection to {self.name} was lost.") from None


async def log_in(permit: Permit, secrets: Secrets, protocol: Protocol) -> Server:
    """A token may have expired since it was fetched, so a rejected one is fetched once more."""
    table, section, credential = permit.grant.table, f"[mail.{permit.name}]", None
    if (login := permit.resource.logins.get(protocol)) is None:
        raise Refuse("denied", f"The policy has no {protocol} under {section}.")
    if login.key is None and protocol == "imap":
        raise Refuse("failed", f"{login.authority} needs a password or token under {section}.")
    for _ in range(2 if login.oauth else 1):
        with contextlib.ExitStack() as unless_accepted:
            try:
                if login.key is not None and login.key.login is not None:
                    credential = await Http(secrets).token(permit, login.key, rejected=credential)
                else:
                    credential = await secrets.get(login.key, table.folder) if login.key else None
                server = Server(await dial_account(permit, secrets, protocol), login)
            except Failure as error:
                raise Refuse("failed", f"There is no credential for {section}: {error}.") from None
            except Refuse as error:
                raise Refuse(error.cause, f"No connection for {section}: {error}.") from None
            unless_accepted.callback(server.connection.close)
            await _greet(server, protocol, section)
            if credential is None or await _authenticate(server, protocol, credential, secrets):
                unless_accepted.pop_all()
                return server
        assert login.key is not None
        secrets.expire(login.key)
    what, advice = ("token", "") if login.oauth else ("password", " Many providers accept only an app password.")
    advice = f" Run {login.key.origin}." if login.key and login.key.login else advice
    raise Refuse("failed", f"{login.authority} rejected the user name or {what} under {section}.{advice}")


async def _greet(server: Server, protocol: Protocol, section: str) -> None:
    if server.login.security == "TLS":
        await _start_tls(server, section)
    if not ((await server.smtp(None))[0] == 220 if protocol == "smtp" else (await server.line())[:4].upper() == "* OK"):
        raise Refuse("failed", f"{server.name} is not ready to speak {protocol.upper()}.")
    await _ehlo(server, protocol)
    if server.login.security == "STARTTLS":
        if (await server.smtp("STARTTLS"))[0] != 220 if protocol == "smtp" else await server.imap("STARTTLS") is None:
            raise Refuse("failed", f"{server.name} does not offer STARTTLS, so no credential or mail was sent to it.")
        await _start_tls(server, section)
        await _ehlo(server, protocol)


async def _ehlo(server: Server, protocol: Protocol) -> None:
    """Not with this machine's name, which would go into every message."""
    if protocol == "smtp":
        code, lines = await server.smtp("ehlo [127.0.0.1]")
        if code != 250 and (await server.smtp("helo [127.0.0.1]"))[0] != 250:
            raise Refuse("failed", f"{server.name} refused the greeting ({code}).")
        offers = (line.upper().replace("=", " ").partition(" ") for line in lines[1:] if code == 250)
        server.extensions = {name: details for name, _, details in offers}


async def _start_tls(server: Server, section: str) -> None:
    server.unread = b""  # Anyone on the way could have written it.
    try:
        with trio.fail_after(SECONDS):
            await server.connection.start_tls(ssl.create_default_context(cafile=server.login.ca_file))
    except OSError:
        raise Refuse("failed", f"ca_file under {section} is not a readable file of certificates.") from None
    except (Refuse, trio.TooSlowError) as error:
        untrusted = isinstance(error.__cause__, ssl.SSLCertVerificationError)
        advice = "for a private authority, set ca_file" if untrusted else "check the URL"
        raise Refuse("failed", f"TLS failed: {str(error) or 'no answer'}; {advice} under {section}.") from None


async def _authenticate(server: Server, protocol: Protocol, credential: str, secrets: Secrets) -> bool:
    """Whether the server is content. It is tried once, by one mechanism."""
    user, oauth = server.login.user, server.login.oauth
    sasl = _base64(f"user={user}\1auth=Bearer {credential}\1\1" if oauth else f"\0{user}\0{credential}")
    secrets.strike_also(sasl)
    mechanism = "XOAUTH2" if oauth else "PLAIN"
    if protocol == "imap":
        lines = [f"AUTHENTICATE {mechanism}", sasl]
        if not oauth and "AUTH=PLAIN" not in (await server.imap("CAPABILITY") or "").split():
            lines = [f"LOGIN {{{len(user.encode())}}}", f"{user} {{{len(credential.encode())}}}", credential]
        server.authenticated = await server.imap(*lines) is not None
        return server.authenticated
    if "AUTH" not in server.extensions:
        return True
    by_sasl = oauth or "PLAIN" in server.extensions["AUTH"].split()
    for line in [f"AUTH {mechanism} {sasl}", ""] if by_sasl else ["AUTH LOGIN", _base64(user), _base64(credential)]:
        if (code := (await server.smtp(line))[0]) != 334:
            break
    if 400 <= code < 500:
        raise Refuse("unreachable", f"{server.name} cannot check a login just now ({code}).")
    server.authenticated = code == 235
    return server.authenticated


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
