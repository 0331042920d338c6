"""Keeps secrets that are written in the policy itself out of every page.

A policy usually only says where a secret is. But a header, an environment variable, the URL of a calendar or
an MCP server, and anything in a well-known credential format may be the secret itself. Pages and forms work
on text in which each has a numbered mask, and a mask is never saved.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import tomlkit
from tomlkit.items import String

from lockgate.capabilities.credentials import holds_credential, mask_credentials
from lockgate.client import UsageError

SHORTEST_SECRET = 8
"""The kernel's own limit. Hiding "1" or "true" everywhere would leave nothing readable."""

_MASK = r"\[lockgate:hidden:(\d{1,9})\]"


@dataclass(frozen=True)
class Masked:
    original: str
    secrets: tuple[str, ...]
    """As they are written in the file, longest first."""
    numbered: list[str]
    """Shared by every version of the file, so that a mask which was typed under one never means another secret."""

    @classmethod
    def of(cls, text: str, numbered: list[str]) -> "Masked":
        found = {*_written_secrets(tomlkit.parse(text), ())}
        comments = (line.partition("#")[2].strip() for line in text.split("\n"))
        found |= {comment for comment in comments if holds_credential(comment)}
        secrets = tuple(sorted(found, key=lambda secret: (-len(secret), secret)))
        numbered += [secret for secret in secrets if secret not in numbered]
        return cls(text, secrets, numbered)

    @property
    def text(self) -> str:
        return self._numbered(self.original)

    def hide(self, message: str) -> str:
        return mask_credentials(self._numbered(message))

    def restore(self, text: str) -> str:
        restored = re.sub(_MASK, self._secret, text)
        if restored.count("lockgate:hidden") > self.original.count("lockgate:hidden"):
            raise UsageError("a hidden value was changed in part; keep its mask whole, or replace all of it")
        return restored

    def _numbered(self, text: str) -> str:
        if not self.secrets:
            return text
        anywhere = "|".join(map(re.escape, self.secrets))
        return re.sub(anywhere, lambda found: f"[lockgate:hidden:{self.numbered.index(found[0]) + 1}]", text)

    def _secret(self, mask: re.Match[str]) -> str:
        if (secret := dict(enumerate(self.numbered, 1)).get(int(mask[1]), "")) not in self.secrets:
            raise UsageError(f"{mask[0]} stands for no hidden value that is in the file now")
        return secret


def _written_secrets(value: object, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _written_secrets(inner, (*path, key))
    elif isinstance(value, list):
        for inner in value:
            yield from _written_secrets(inner, path)
    elif isinstance(value, String) and len(value) >= SHORTEST_SECRET and _is_secret(path, str(value)):
        quote = len(value.type.value)
        yield value.as_string()[quote:-quote]


def _is_secret(path: tuple[str, ...], value: str) -> bool:
    match path:
        case ("calendars" | "mcp", _, "url") | (*_, "key" | "password" | "token"):
            return True
        case ("services" | "mcp", _, "headers", _) | ("shell", "env", _) | ("mcp", _, "env", _):
            return True
        case ("proxy", "url"):
            return "@" in value
    return holds_credential(value)
