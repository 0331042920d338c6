"""The address book: its handle, and its vCards (2.1 to 4.0) as contacts.

Each card is read alone and each line alone, so a fault costs no more than the line that has it.
"""

import contextlib
import io
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import BinaryIO, cast

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.replies import Chunk
from lockgate.capabilities.requests import OpenFile
from lockgate.workers.errors import ToolError
from lockgate.workers.handles import Handle, Stream
from lockgate.workers.text import as_text

LARGEST_BOOK = 64 * 1024 * 1024
MAX_CARDS = 50_000
_LONGEST_LINE = 4_000

_BEGIN = re.compile(r"BEGIN:VCARD[ \t]*\n", re.IGNORECASE)
_END = re.compile(r"\nEND:VCARD", re.IGNORECASE)
_WANTED = re.compile(r"(?:[\w-]+\.)?(?:FN|N|NICKNAME|EMAIL|TEL)[;:]", re.IGNORECASE)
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
    if not cards and text.strip():
        raise ToolError("The address book has no BEGIN:VCARD line. Export it as vCard (.vcf).")
    if len(cards) > MAX_CARDS:
        raise ToolError(f"The address book has {len(cards):,} cards; the limit is {MAX_CARDS:,}.")
    contacts = (_contact(_properties(_END.split(card)[0])) for card in cards)
    return [contact for contact in contacts if contact.names or contact.nicknames or contact.addresses]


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
    names = [name for value in properties["FN"] for name in _parts(value)]
    if given and family:
        names += [f"{given} {family}", f"{given} {middle} {family}" if middle else ""]
    return Contact(
        names=_distinct(names) or _distinct([given or family]),
        addresses=_distinct([_address(value) for value in properties["EMAIL"]]),
        given=given,
        nicknames=_distinct([name for value in properties["NICKNAME"] for name in _parts(value, ",")]),
        phones=_distinct([phone.removeprefix("tel:") for value in properties["TEL"] for phone in _parts(value)]),
    )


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
