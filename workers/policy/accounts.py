"""The policy's tables for mail accounts. No error here repeats a URL, which may hold a password."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Annotated, Literal, Self
from urllib.parse import unquote

from pydantic import PlainValidator, model_validator

from lockgate.capabilities.urls import parse_host
from lockgate.workers.policy.oauth import AccountOAuth
from lockgate.workers.policy.parts import Address, Declared, Level, Location, Secret, Section

_PORTS = {"imap": 143, "imaps": 993, "smtp": 587, "smtps": 465}
_URL = r"(?P<scheme>[a-z]+)://(?:(?P<user>.+)@)?(?P<host>\[[0-9a-f:.]+\]|[^\s:/@\[\]]+)(?::(?P<port>[0-9]{1,5}))?/?"


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    user: str | None
    implicit_tls: bool

    @classmethod
    def parse(cls, value: object, protocol: str) -> Self:
        match = re.fullmatch(_URL, value.strip(), re.IGNORECASE) if isinstance(value, str) else None
        if match is None or (scheme := match["scheme"].lower()) not in (protocol, f"{protocol}s"):
            raise ValueError(f"should look like {protocol}s://USER@HOST or {protocol}://USER@HOST:PORT")
        if ":" in (match["user"] or ""):
            raise ValueError('a password may not be in the URL; give it as password = { env = "NAME" }')
        user, port = unquote(match["user"] or ""), int(match["port"] or _PORTS[scheme])
        if not user.isprintable():
            raise ValueError("the user name holds a control character")
        if not 0 < port < 65_536:
            raise ValueError("the port should be from 1 to 65535")
        return cls(parse_host(match["host"].strip("[]")), port, user or None, scheme != protocol)

    @property
    def loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Mail(Section):
    address: Address
    imap: Annotated[Server, PlainValidator(lambda value: Server.parse(value, "imap"))] | None = None
    smtp: Annotated[Server, PlainValidator(lambda value: Server.parse(value, "smtp"))] | None = None
    password: Secret | None = None
    token: Secret | None = None
    """An OAuth access token, for XOAUTH2."""
    oauth: AccountOAuth | None = None
    ca_file: Location | None = None
    """The certificates to trust in place of the system's."""
    label: Declared | None = None
    clearance: Level | None = None

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        if self.password and self.token:
            raise ValueError("give password or token, not both")
        if self.oauth and (self.password or self.token):
            raise ValueError("oauth takes the place of password and token")
        return self

    def secrets(self) -> list[Secret]:
        return [secret for secret in (self.password, self.token) if secret]

    def security(self, server: Server) -> Literal["TLS", "STARTTLS", "no TLS"]:
        """Only loopback goes without, and only while there is no `ca_file` to check it against."""
        if server.implicit_tls:
            return "TLS"
        return "no TLS" if server.loopback and self.ca_file is None else "STARTTLS"
