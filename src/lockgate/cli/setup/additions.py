"""What `lockgate init` can add to a policy, or mend in it. A table says how to fetch a secret, and never holds one."""

import os
import re
import shlex
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from lockgate.capabilities.addresses import parse_address
from lockgate.client import UsageError

Source = dict[str, str | list[str]]
"""A secret's place, as the policy spells it: one of `env`, `file` and `command`."""
Table = dict[str, str | int | list[str] | Source]

SOURCES = "command:COMMAND, env:NAME or file:PATH"


_LOGINS = ("user", "password", "token", "oauth")


@dataclass
class Additions:
    tables: dict[tuple[str, ...], Table] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """Secrets that were typed, by the path of the private file that is to hold each."""
    present: dict[str, Any] = field(default_factory=dict, repr=False)
    """The policy as it is, which may not be valid."""
    mended: dict[tuple[str, ...], tuple[str, ...]] = field(default_factory=dict)
    """The `tables` that change an entry of `present`, each with the keys that the entry loses."""
    folders: list[str] = field(default_factory=list)
    """To be made, if they are not there."""

    @property
    def names(self) -> set[str]:
        return {keys[-1] for keys in self.tables if keys[0] not in ("models", "files")}

    @property
    def taken(self) -> set[str]:
        """The names that a new account may not take. "search" is among them if there is a search service."""
        names = {name for kind in ("mail", "calendars", "services", "tools", "mcp") for name in self.entries(kind)}
        return names | ({"search"} & set(self.present)) | self.names

    def entries(self, kind: str) -> dict[str, dict[str, Any]]:
        """Of the policy as it is."""
        found = self.present.get(kind)
        return {name: one for name, one in found.items() if isinstance(one, dict)} if isinstance(found, dict) else {}

    def given(self, kind: str) -> dict[str, Table]:
        return {keys[-1]: table for keys, table in self.tables.items() if keys[0] == kind}

    def mailbox(self, address: str) -> tuple[str, dict[str, Any]]:
        """The name and the entry that have this address, or else a free name and nothing."""
        for name, entry in self.entries("mail").items():
            if str(entry.get("address")).strip().lower() == address.lower():
                return name, entry
        return free_name("mail", self.taken), {}

    def set_mail(self, name: str, address: str, imap: str | None, smtp: str | None, login: Table) -> None:
        """Of an account that is there, whatever is not given stays."""
        servers = {key: url for key, url in (("imap", imap), ("smtp", smtp)) if url}
        self._set("mail", name, {"address": address, **servers, **login}, _LOGINS if login else ())

    def set_calendar(self, caldav: str, user: str, login: Table, name: str | None = None) -> None:
        """Without a `name`, it mends the calendars that have this URL and no other user, or else adds one."""
        entries = self.entries("calendars").items()
        same = [
            key
            for key, one in entries
            if str(one.get("caldav")).rstrip("/") == caldav.rstrip("/")
            and str(one.get("user", user)).lower() == user.lower()
        ]
        for key in [name] if name else same or [free_name("calendar", self.taken)]:
            self._set(
                "calendars", key, {"caldav": caldav, **({} if "oauth" in login else {"user": user}), **login}, _LOGINS
            )

    def set_route(self, name: str, route: Table) -> None:
        """Options and headers that were meant for another server do not stay."""
        old = next(iter(self.entries("models").values()), {})
        same = all(old.get(key) == route.get(key) for key in ("api", "base_url"))
        self.tables["models", name] = route
        if old:
            self.mended["models", name] = ("key",) if same else tuple(old)

    def add_feed(self, url: Source) -> None:
        self.tables["calendars", free_name("calendar", self.taken)] = {"url": url}

    def former_secret_files(self) -> list[str]:
        """Those that the mended entries named."""
        entries = [self.entries(kind).get(name, {}) for kind, name in self.mended]
        sources = [entry.get(key) for entry in entries for key in ("key", "password", "token")]
        return sorted({str(one["file"]) for one in sources if isinstance(one, dict) and "file" in one})

    def _set(self, kind: str, name: str, table: Table, lost: tuple[str, ...]) -> None:
        self.tables[kind, name] = table
        if name in self.entries(kind):
            self.mended[kind, name] = lost

    def add_search(self, provider: str, url: str | None, key: Source | None, *, vouched: bool) -> None:
        given: dict[str, str | Source | None] = {"provider": provider, "url": url, "key": key}
        self.tables["search",] = {**{name: value for name, value in given.items() if value}, "vouched": vouched}


def free_name(wanted: str, taken: set[str]) -> str:
    candidates = (wanted, *(f"{wanted}-{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in candidates if name not in taken)


def address_in(text: str) -> str:
    try:
        return parse_address(text)
    except ValueError as error:
        raise UsageError(str(error)) from None


def client_id_in(text: str) -> str:
    if not re.fullmatch(r"[!-~]{1,512}", text.strip()):
        raise UsageError("a client id is one word, of ASCII")
    return text.strip()


def server_in(text: str, protocol: str) -> str:
    """A bare host stands for TLS on the usual port. The kernel checks the rest."""
    url = text.strip() if "://" in text else f"{protocol}s://{text.strip()}"
    try:
        parts = urlsplit(url)
    except ValueError:
        raise UsageError("that is not a host or a URL") from None
    if parts.password is not None:
        raise UsageError("a server's URL may not hold a password")
    if parts.scheme not in (protocol, f"{protocol}s") or not parts.hostname or " " in url:
        raise UsageError(f"give a host, or a URL that starts with {protocol}s:// or {protocol}://")
    return url


def source_in(text: str) -> Source:
    """No complaint repeats `text`, which may be the secret itself, given by mistake."""
    kind, _, place = (part.strip() for part in text.partition(":"))
    if kind == "file" and place:
        return {"file": os.path.abspath(os.path.expanduser(place))}
    if kind == "env" and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", place):
        return {"env": place}
    if kind == "env":
        raise UsageError("give the variable's name, such as MAIL_PASSWORD, and not its value")
    if kind == "command" and place:
        return {"command": _words(place)}
    raise UsageError(f"say where the secret is kept, as {SOURCES}")


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        raise UsageError("the command has a quotation mark that is not closed") from None
    if {"|", "&&", ";", "<"} & set(words):
        raise UsageError("the command runs without a shell; for a pipeline, write sh -c '...'")
    return words
