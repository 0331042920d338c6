"""The address book: its handle, and its vCards (2.1 to 4.0) or CSV rows as contacts.

Each card is read alone and each line alone, so a fault costs no more than the line that has it.
"""

import contextlib
import io
import itertools
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import BinaryIO, cast

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.replies import Chunk
from lockgate.capabilities.requests import OpenFile
from lockgate.workers.contacts_csv import rows_in
from lockgate.workers.errors import ToolError
from lockgate.workers.handles import Handle, Stream
from lockgate.workers.text import as_text

LARGEST_BOOK = 64 * 1024 * 1024
MAX_CARDS = 50_000
_LONGEST_LINE = 4_000

_BEGIN = re.compile(r"BEGIN:VCARD[ \t]*\n", re.IGNORECASE)
_END = re.compile(r"\nEND:VCARD", re.IGNORECASE)
_WANTED = re.compile(r"(?:[\w-]+\.)?(?:FN|N|NICKNAME|EMAIL|TEL|ORG|TITLE)[;:]", re.IGNORECASE)
# Photos are most of a book, and unfolding them line by line would be most of the time.
_BULK = re.compile(r"\n(?:[\w-]++\.)?(?:PHOTO|LOGO|SOUND|KEY)[;:].*+(?>(?:\n[ \t].*+)*)", re.IGNORECASE)


@dataclass(frozen=True)
class Contact:
    names: tuple[str, ...]
    """Each spelling of the full name, starting with the one to show."""
    addresses: tuple[str, ...] = ()
    given: str = ""
    """The first name, where the card sets it apart."""
    nicknames: tuple[str, ...] = ()
    phones: tuple[str, ...] = ()
    organisations: tuple[str, ...] = ()
    """With their departments."""
    titles: tuple[str, ...] = ()
    """Of their jobs."""


class Contacts(Handle):
    """Reads the address book that the policy names."""

    kind = "contacts"
    takes = "nothing"

    def all(self) -> list[Contact]:
        return read_contacts(Stream(self._link, self._link.ask(OpenFile(handle=self.token), Chunk)))


def read_contacts(source: io.RawIOBase | BinaryIO) -> list[Contact]:
    with as_text(cast(BinaryIO, source)) as file:
        text = file.read(LARGEST_BOOK + 1)
    if len(text) > LARGEST_BOOK:
        raise ToolError(f"The address book is over {LARGEST_BOOK // 2**20} MiB. Export it without photos.")
    cards = _BEGIN.split(_BULK.sub("", text))[1:]
    if len(cards) > MAX_CARDS:
        raise ToolError(f"The address book has {len(cards):,} cards; the limit is {MAX_CARDS:,}.")
    # A row's notes may hold a pasted vCard.
    if not _BEGIN.match(text.lstrip()) and (rows := rows_in(text)) is not None:
        contacts = [_from_row(row) for row in itertools.islice(filter(_is_filled, rows), MAX_CARDS + 1)]
    elif cards or not text.strip():
        contacts = [_contact(_properties(_END.split(card)[0])) for card in cards]
    else:
        raise ToolError(
            "The address book has no BEGIN:VCARD line, nor the English headings of Google's or Outlook's CSV. "
            "Export it as vCard (.vcf)."
        )
    if len(contacts) > MAX_CARDS:
        raise ToolError(f"The address book has too many rows; the limit is {MAX_CARDS:,}.")
    return [one for one in contacts if one.names or one.nicknames or one.addresses or one.organisations]


def _is_filled(row: dict[str, list[str]]) -> bool:
    return any(row.values())


def _from_row(row: dict[str, list[str]]) -> Contact:
    given, middle, family = (" ".join(row[part]) for part in ("given", "middle", "family"))
    return Contact(
        names=_names(row["name"], given, middle, family),
        addresses=_distinct([_address(value) for value in row["address"]]),
        given=given,
        nicknames=_distinct(row["nickname"]),
        phones=_distinct(row["phone"]),
        organisations=_distinct(row["organisation"]),
        titles=_distinct(row["title"]),
    )


def _properties(card: str) -> dict[str, list[str]]:
    """The values of each wanted property, unfolded and decoded, and still escaped."""
    from vobject.base import VObjectError, getLogicalLines, textLineToContentLine

    found: dict[str, list[str]] = defaultdict(list)
    for line, _ in getLogicalLines(io.StringIO(card), allowQP=True):
        if len(line) <= _LONGEST_LINE and _WANTED.match(line):
            with contextlib.suppress(VObjectError, ValueError, LookupError, TypeError):
                parsed = textLineToContentLine(line)
                found[parsed.name].append(parsed.value)
    return found


def _contact(properties: dict[str, list[str]]) -> Contact:
    family, given, middle, *_ = [*_parts(next(iter(properties["N"]), ""), ";"), "", "", ""]
    return Contact(
        names=_names([name for value in properties["FN"] for name in _parts(value)], given, middle, family),
        addresses=_distinct([_address(value) for value in properties["EMAIL"]]),
        given=given,
        nicknames=_distinct([name for value in properties["NICKNAME"] for name in _parts(value, ",")]),
        phones=_distinct([phone.removeprefix("tel:") for value in properties["TEL"] for phone in _parts(value)]),
        organisations=_distinct([part for value in properties["ORG"] for part in _parts(value, ";")]),
        titles=_distinct([title for value in properties["TITLE"] for title in _parts(value)]),
    )


def _names(whole: list[str], given: str, middle: str, family: str) -> tuple[str, ...]:
    joined = [f"{given} {family}", f"{given} {middle} {family}" if middle else ""] if given and family else []
    return _distinct([*whole, *joined]) or _distinct([given or family])


def _parts(value: str, separator: str = "") -> list[str]:
    from vobject.icalendar import stringToTextValues

    return [" ".join(part.split()) for part in stringToTextValues(value, listSeparator=separator)]


def _address(value: str) -> str:
    try:
        return parse_address(value.strip().removeprefix("mailto:"))
    except ValueError:
        return ""


def _distinct(texts: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))
