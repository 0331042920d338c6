"""Finds the lines that match a pattern, in bounded time and with each shown line bounded too."""

import io
import re
import time
from collections.abc import Iterable, Iterator

from lockgate.workers import Folder, NotText, ToolError, as_text, is_security_message
from lockgate.workers.tools import documents
from lockgate.workers.tools.paging import Heading, Picture, Piece
from lockgate.workers.tools.survey import Survey, quoted

SECONDS = 20
"""Past this a search gives what it has, rather than lose it all to the worker's time limit."""
_WIDTH = 300
_BLOCK = 64 * 1024


class Query:
    def __init__(self, query: str, *, regex: bool, case_sensitive: bool) -> None:
        if "\n" in query:
            raise ToolError("The query has a line break, and lines are searched one by one. Search for one line.")
        try:
            self.pattern = re.compile(query if regex else re.escape(query), 0 if case_sensitive else re.IGNORECASE)
        except re.error as error:
            raise ToolError(f"The query is not a valid regular expression: {error}.") from None
        self._regex = regex
        self._lowered = query.lower() if query.isascii() and not case_sensitive else None

    def may_be_in(self, lines: str) -> bool:
        """A quick look at many lines, which misses no match."""
        if self._regex:
            return any(map(self.pattern.search, lines.split("\n")))
        if self._lowered is not None and lines.isascii():
            return self._lowered in lines.lower()
        return self.pattern.search(lines) is not None


class Search:
    def __init__(self, folder: Folder, glob: str | None, query: Query, *, gitignore: bool) -> None:
        self._folder = folder
        self._query = query
        self._deadline = time.monotonic() + SECONDS
        self._stopped_at: str | None = None
        self._binaries = 0
        self._pictured: dict[str, None] = {}
        self._unread: list[str] = []
        self._first_reason = ""
        self._survey: Survey | None
        try:
            self._survey = Survey(folder, glob, gitignore=gitignore)
        except (PermissionError, FileNotFoundError):
            raise
        except OSError:
            self._survey = None  # The path is one file.

    def __iter__(self) -> Iterator[str]:
        if self._survey is None:
            yield from self._matches("", quoted(self._folder.name), None)
            return
        for entry, data in self._folder.read_small(self._survey):
            if time.monotonic() > self._deadline:
                self._stopped_at = self._stopped_at or self._survey.shown(entry.path)
                return
            if entry.type == "file" and (data is None or self._may_match(entry.name, data)):
                yield from self._matches_or_skip(entry.path, self._survey.shown(entry.path), data)

    def notes(self) -> Iterator[str]:
        if self._stopped_at:
            yield f"Stopped after {SECONDS} seconds, at {self._stopped_at}: give a narrower path or a glob."
        if self._pictured:
            where = self._survey.some(list(self._pictured)) if self._survey else "the file"
            yield f"Images and scanned pages are not searched, and read_file shows those in {where}."
        if self._survey is None:
            return
        yield from self._survey.notes()
        if self._binaries:
            yield f"Binary files skipped: {self._binaries:,}."
        if self._unread:
            yield f"Could not be read: {self._survey.some(self._unread)} ({self._first_reason})."

    def _may_match(self, name: str, data: bytes) -> bool:
        """False only for plain UTF-8 with no match, as most files are."""
        if b"\0" in data or documents.kind_of(data, name):
            return True
        try:
            text = data.decode().removeprefix("\ufeff")
        except UnicodeDecodeError:
            return True
        return self._query.may_be_in(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)

    def _matches_or_skip(self, path: str, shown: str, data: bytes | None) -> Iterator[str]:
        try:
            yield from self._matches(path, shown, data)
        except NotText:
            self._binaries += 1
        except (OSError, ToolError) as error:
            self._unread.append(path)
            self._first_reason = self._first_reason or quoted(str(error).rstrip("."))

    def _matches(self, path: str, shown: str, data: bytes | None) -> Iterator[str]:
        with self._folder.open(path) if data is None else io.BufferedReader(io.BytesIO(data)) as file:
            kind = documents.kind_of(file.peek(), path or self._folder.name)
            lines: Iterable[tuple[int | str, str]]
            if kind is None:
                lines = self._likely_lines(as_text(file), shown)
            elif kind is documents.Kind.PICTURE:
                lines, self._pictured[path] = (), None
            else:
                lines = self._lines(path, _searchable(kind, file.read()))
            for place, line in lines:
                if self._out_of_time(shown):
                    return
                if match := self._query.pattern.search(line):
                    yield f"{shown}:{place}: {_excerpt(line, match)}\n"

    def _likely_lines(self, text: io.TextIOWrapper, shown: str) -> Iterator[tuple[int, str]]:
        number = 1
        while (block := text.read(_BLOCK) + text.readline()) and not self._out_of_time(shown):
            if self._query.may_be_in(block):
                yield from enumerate(block.removesuffix("\n").split("\n"), number)
            number += block.count("\n")

    def _lines(self, path: str, pieces: Iterable[Piece]) -> Iterator[tuple[int | str, str]]:
        """Each with its heading, or else with the number that read_file takes."""
        place, number, held = "", 1, ""
        for piece in pieces:
            if isinstance(piece, Picture):
                self._pictured[path] = None
            elif isinstance(piece, Heading):
                place = piece.place
            *whole, held = (held + ("\n" if isinstance(piece, Picture | Heading) else piece)).split("\n")
            yield from ((place or at, line) for at, line in enumerate(whole, number))
            number += len(whole)
        if held:
            yield place or number, held

    def _out_of_time(self, shown: str) -> bool:
        if time.monotonic() > self._deadline:
            self._stopped_at = self._stopped_at or shown
        return self._stopped_at is not None


def _searchable(kind: documents.Kind, data: bytes) -> Iterable[Piece]:
    """One line of a mail is too little for the screen to know it by."""
    if kind is documents.Kind.MAIL and is_security_message(data.decode(errors="replace")):
        raise ToolError("An account-security message is not searched.")
    return documents.read(kind, data)


def _excerpt(line: str, match: re.Match[str]) -> str:
    start = max(min(match.start() - _WIDTH // 3, len(line) - _WIDTH), 0)
    end = start + _WIDTH
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
