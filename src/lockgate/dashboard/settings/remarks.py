"""Finds the field of a form, or the line of the file, that an error or a warning is about."""

import contextlib
import functools
import re
import tomllib
from dataclasses import dataclass
from typing import Any

from lockgate.capabilities.events import Finding
from lockgate.dashboard.settings.editing import Entry
from lockgate.dashboard.settings.forms import Form
from lockgate.dashboard.settings.lines import KeyPath, line_of

_NOUNS = {"files": "Folder", "tools": "Plugin", "screens": "Screen"}


@dataclass(frozen=True)
class Remark:
    subject: str
    """What it is about, for a list of them."""
    words: str
    grave: bool
    field: str | None = None
    """The key of a field of the form, or "entry" for the entry's name."""
    line: int | None = None


@dataclass(frozen=True)
class Places:
    """A draft's text, and the form that it came from, if any."""

    text: str
    form: Form | None
    entry: Entry | None

    def error(self, message: str) -> Remark:
        """The compiler says `KEY: WHAT`, or `line N, column M: WHAT`, or only what."""
        if found := re.fullmatch(r"line (\d+)(?:, column \d+)?: (.*)", message):
            return Remark("", found[2], True, line=int(found[1]))
        path, item, words = self._split(message)
        if unknown := re.match(r"unknown key '([^']*)'", words):
            return Remark(".".join(path), words, True, line=self._line((*path, unknown[1])))
        if item is not None and item not in words:
            words = f"{item!r} {words}" if words.startswith(("should", "may")) else f"{item!r}: {words}"
        field = self._field(path, words)
        subject = "" if field or path == self._own else ".".join(path)
        return Remark(subject, words, True, field, self._line(path))

    def warning(self, finding: Finding) -> Remark:
        path = self._split(f"{finding.key}: ")[0]
        subject = f"{_NOUNS[finding.area]} {finding.name}" if finding.area in _NOUNS and path else finding.name
        subject = re.sub(r"^rule ", "Rule ", subject)
        return Remark(subject, finding.detail, finding.grade == "fail", self._field(path, ""), self._line(path))

    def _line(self, path: KeyPath) -> int | None:
        return line_of(self.text, path) if self.form is None and self._policy else None

    @functools.cached_property
    def _policy(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError, RecursionError):
            return tomllib.loads(self.text)
        return {}

    def _split(self, message: str) -> tuple[KeyPath, str | None, str]:
        """The key, the item of a list that it names, and the rest. Only the draft says which dots are in a name."""
        path, rest, item = list[str](), f".{message}", None
        value: Any = self._policy
        while isinstance(value, dict | list):
            inner = value if isinstance(value, dict) else {str(index): one for index, one in enumerate(value)}
            if not (keys := [key for key in inner if rest.startswith((f".{key}.", f".{key}: "))]):
                break
            path.append(key := max(keys, key=len))
            item = inner[key] if isinstance(value, list) and isinstance(inner[key], str) else None
            value, rest = inner[key], rest[len(key) + 1 :]
        absent, _, words = rest.partition(": ")
        if not path:
            return (), None, message
        return (*path, *filter(None, absent.split("."))), item, words

    @property
    def _own(self) -> KeyPath | None:
        """The path of the entry that is being edited."""
        form, entry = self.form, self.entry
        if form is None or entry is None:
            return None
        if form.shape != "listed":
            return (form.table, entry.name) if form.shape == "named" else ()
        number = len(self._policy.get(form.table, ())) if entry.new or not entry.name.isdecimal() else int(entry.name)
        return form.table, str(number - 1)

    def _field(self, path: KeyPath, words: str) -> str | None:
        own = self._own
        if self.form is None or own is None or path[: len(own)] != own:
            return None
        if path == own:
            return "entry" if words.startswith("the name") and self.entry and self.entry.new else None
        key = ".".join(path[len(own) :]) + "."
        return max((one.key for one in self.form.fields if key.startswith(f"{one.key}.")), key=len, default=None)
