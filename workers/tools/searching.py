"""Finds the lines that match a pattern, in bounded time and with each shown line bounded too."""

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


class Search:
    def __init__(self, folder: Folder, glob: str | None, pattern: re.Pattern[str]) -> None:
        self._folder = folder
        self._pattern = pattern
        self._deadline = time.monotonic() + SECONDS
        self._stopped_at: str | None = None
        self._binaries = 0
        self._pictured: dict[str, None] = {}
        self._unread: list[str] = []
        self._first_reason = ""
        self._survey: Survey | None
        try:
            self._survey = Survey(folder, glob)
        except (PermissionError, FileNotFoundError):
            raise
        except OSError:
            self._survey = None  # The path is one file.

    def __iter__(self) -> Iterator[str]:
        if self._survey is None:
            yield from self._matches("", quoted(self._folder.name))
            return
        for entry in self._survey:
            if self._out_of_time(self._survey.shown(entry.path)):
                return
            if entry.type == "file":
                yield from self._matches_or_skip(entry.path, self._survey.shown(entry.path))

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

    def _matches_or_skip(self, path: str, shown: str) -> Iterator[str]:
        try:
            yield from self._matches(path, shown)
        except NotText:
            self._binaries += 1
        except (OSError, ToolError) as error:
            self._unread.append(path)
            self._first_reason = self._first_reason or quoted(str(error).rstrip("."))

    def _matches(self, path: str, shown: str) -> Iterator[str]:
        with self._folder.open(path) as file:
            kind = documents.kind_of(file.peek(), path or self._folder.name)
            lines: Iterable[tuple[int | str, str]]
            if kind is None:
                lines = enumerate((line.removesuffix("\n") for line in as_text(file)), start=1)
            elif kind is documents.Kind.PICTURE:
                lines, self._pictured[path] = (), None
            else:
                lines = self._lines(path, _searchable(kind, file.read()))
            for place, line in lines:
                if self._out_of_time(shown):
                    return
                if match := self._pattern.search(line):
                    yield f"{shown}:{place}: {_excerpt(line, match)}\n"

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


def compiled(query: str, *, regex: bool, case_sensitive: bool) -> re.Pattern[str]:
    if "\n" in query:
        raise ToolError("The query has a line break, and lines are searched one by one. Search for one line.")
    try:
        return re.compile(query if regex else re.escape(query), 0 if case_sensitive else re.IGNORECASE)
    except re.error as error:
        raise ToolError(f"The query is not a valid regular expression: {error}.") from None


def _searchable(kind: documents.Kind, data: bytes) -> Iterable[Piece]:
    """One line of a mail is too little for the screen to know it by."""
    if kind is documents.Kind.MAIL and is_security_message(data.decode(errors="replace")):
        raise ToolError("An account-security message is not searched.")
    return documents.read(kind, data)


def _excerpt(line: str, match: re.Match[str]) -> str:
    start = max(min(match.start() - _WIDTH // 3, len(line) - _WIDTH), 0)
    end = start + _WIDTH
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
