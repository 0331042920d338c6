"""The policy file. It is replaced whole or not at all, and never if it has changed since it was read.

It keeps its encoding and line endings.
"""

import difflib
import functools
import hashlib
import json
import os
import tomllib
from dataclasses import dataclass
from typing import Any

from lockgate import replacing
from lockgate.capabilities.labels import Levels
from lockgate.client import LockgateError
from lockgate.dashboard.settings.masking import Masked

MAX_POLICY = 1024 * 1024

STARTING_POLICY = """\
# Lockgate's policy: what an agent may reach, and where what it has read may go.

working_folder = "ask"

[web]
hosts = ["*"]

# A policy is a ceiling on --grant. This lets you grant anything in your home folder,
# and gives a task nothing by itself.
[files.home]
path = "~"
access = "write"
grant_only = true

# A task gets the shell only with --grant use:shell. `lockgate exec` uses it too.
[shell]
hosts = ["*"]
grant_only = true
"""


class Outdated(Exception):
    """The file has changed since the draft was made from it."""


@dataclass(frozen=True)
class PolicyFile:
    path: str
    data: bytes | None
    """None while there is no file, and the built-in policy applies."""
    numbered: list[str]
    """See `Masked`."""

    @classmethod
    def read(cls, path: str, numbered: list[str] | None = None) -> "PolicyFile":
        numbered = [] if numbered is None else numbered
        if not os.path.lexists(path):
            return cls(path, None, numbered)
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_POLICY:
            raise LockgateError(f"{path}: a policy is a regular file of at most {MAX_POLICY:,} bytes")
        try:
            with open(path, "rb") as file:
                return cls(path, file.read(MAX_POLICY), numbered)
        except OSError as error:
            raise LockgateError(f"cannot read {path}: {error.strerror}") from None

    @property
    def version(self) -> str:
        return "none" if self.data is None else hashlib.sha256(self.data).hexdigest()

    @functools.cached_property
    def masked(self) -> Masked:
        """A file that is not TOML is not shown, since there is no telling where its secrets are."""
        try:
            tomllib.loads(self._text)
            return Masked.of(self._text.replace("\r\n", "\n"), self.numbered)
        except (ValueError, RecursionError) as error:
            raise LockgateError(f"{self.path} is not valid TOML, so mend it in an editor: {error}") from None

    @functools.cached_property
    def table(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.masked.text)
        except ValueError:
            raise LockgateError(f"{self.path} uses a secret's value as a name too, so edit it in an editor") from None

    @property
    def levels(self) -> tuple[str, ...]:
        names = self.table.get("levels")
        return tuple(str(name).strip().lower() for name in names) if isinstance(names, list) else Levels().names

    def encode(self, text: str) -> bytes:
        return (text.replace("\n", "\r\n") if "\r\n" in self._text else text).encode(self._encoding)

    @property
    def _encoding(self) -> str:
        return json.detect_encoding(self.data or b"")

    @property
    def _text(self) -> str:
        return STARTING_POLICY if self.data is None else self.data.decode(self._encoding)


@dataclass(frozen=True)
class Draft:
    base: PolicyFile
    text: str
    """With its secrets masked."""
    tab: str
    """Where it was made."""

    @property
    def unmasked(self) -> str:
        return self.base.masked.restore(self.text)

    def changes(self) -> list[str]:
        """The lines of a unified diff, without its heading."""
        before = [] if self.base.data is None else self.base.masked.text.removesuffix("\n").split("\n")
        after = self.text.removesuffix("\n").split("\n")
        return list(difflib.unified_diff(before, after, n=2, lineterm=""))[2:]

    def save(self, state: str) -> str | None:
        """Returns where the version that it replaced is kept, if it replaced one."""
        data, now = self.base.encode(self.unmasked), PolicyFile.read(self.base.path)
        if now.data == data:
            return None
        if now.data != self.base.data:
            raise Outdated
        try:
            with replacing.drafted(self.base.path, data) as draft:
                return replacing.replace(self.base.path, draft, self.base.data, state)
        except OSError as error:
            raise LockgateError(f"cannot write {error.filename or self.base.path}: {error.strerror}") from None
