"""Names in an MCP server's own service: a user, a channel, an account or an item.

A name is compared letter for letter wherever it vouches, and loosely wherever it counts against a call. Its spelling in
a label, `user:chat/bob`, is never that of a mail address, a host, or a name in another service.
"""

import re
from dataclasses import dataclass

from lockgate.capabilities.labels import ANY, Label

LONGEST_NAME = 200
_PARTY = re.compile(r"(user|channel|account|item):([\w-]+)/(.+)", re.DOTALL)
_SIGILS = {"user": "@", "channel": "#"}
_IDENTIFIER = re.compile(r"(?=.*\d)[A-Za-z0-9]{8,}")
_OPEN, _CLOSE = "[\"'`“‘]", "[\"'`”’]"  # noqa: RUF001
# Neither may be part of a longer name, an address, a path or a link.
_BEFORE, _AFTER = r"(?<![^\s(\[,;\"'`“‘])", r"(?=(?:['’]s)?[.,;:!?)\]\"'`”’]*(?:\s|$))"  # noqa: RUF001


@dataclass(frozen=True)
class ServiceName:
    kind: str
    server: str
    name: str

    @classmethod
    def of(cls, party: str) -> "ServiceName | None":
        """None for an address, a host or a service."""
        return cls(*match.groups()) if (match := _PARTY.fullmatch(party)) else None

    @classmethod
    def checked(cls, kind: str, server: str, name: str) -> "ServiceName":
        fits = name == name.strip() and name.isprintable() and len(name) <= LONGEST_NAME
        if not fits or (found := cls.of(f"{kind}:{server}/{name}")) is None:
            raise ValueError(f"{name[:80]!r} is not a name in {server}")
        return found

    @property
    def party(self) -> str:
        return f"{self.kind}:{self.server}/{self.name}"

    @property
    def shown(self) -> str:
        return f"the {self.kind} {self.name} on {self.server}"

    @property
    def loosely(self) -> str:
        """The same for each spelling that a service might take for this one."""
        return f"{self.kind}:{self.server}/{self.name.lstrip('@#')}".casefold()

    def could_be(self, author: str) -> bool:
        other = ServiceName.of(author)
        return author in (ANY, anyone_on(self.server)) or (other is not None and other.loosely == self.loosely)

    def may_have_written(self, label: Label) -> bool:
        return any(map(self.could_be, label.authors))

    def typed_in(self, text: str, *, listed: bool) -> bool:
        """Anyone can take a name such as `today`, so a bare word counts only for a name that the policy lists."""
        sigil = _SIGILS.get(self.kind, "")
        name = re.escape(self.name.removeprefix(sigil))
        quoted = f"{_OPEN}{sigil and sigil + '?'}{name}{_CLOSE}"
        forms = [f"{self.kind} {quoted}", f"{quoted} {self.kind}", *([sigil + name] if sigil else [])]
        if listed:
            forms.append(f"(?i:{sigil and sigil + '?'}{name})")
        elif _IDENTIFIER.fullmatch(self.name):
            forms.append(name)
        return bool(name) and re.search(f"{_BEFORE}(?:{'|'.join(forms)}){_AFTER}", text) is not None


def anyone_on(server: str) -> str:
    """The author of what a server returns, when nothing that is believed says who there wrote it."""
    return f"anyone:{server}"
