"""Pages of found mail, in which nothing depends on the hidden text of a withheld message.

The server matches a search against all of a message. So a withheld one that it finds is listed only if the search would
find it by what is shown of it, and otherwise leaves no trace: no count, no short page and no promise of more.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from lockgate.workers import Item, RawMail, ToolError
from lockgate.workers.mail_requests import MAX_WORDS
from lockgate.workers.screens import has_security_wording
from lockgate.workers.tools.letters import Letter

MAX_PASSED = 200
"""Messages that one page checks and passes over, where the server could only search approximately."""
RECENT = 50
"""Messages looked through for withheld ones, when a search has found nothing."""


@dataclass(frozen=True)
class Sought:
    """The texts that a search is by."""

    words: tuple[str, ...] = ()
    subject: str = ""
    sender: str = ""
    recipient: str = ""

    def __bool__(self) -> bool:
        return bool(self.words or self.subject or self.sender or self.recipient)

    def is_in(self, letter: Letter) -> bool:
        headers = {"subject": self.subject, "from": self.sender, "to": self.recipient}
        return all(letter.mentions(text, name) for name, text in headers.items() if text) and all(
            map(letter.mentions, self.words)
        )

    def is_in_shown_sender(self, letter: Letter) -> bool:
        """And in the header itself, so that the server was bound to find the message, whatever else it says."""
        texts = filter(None, (*self.words, self.sender))
        shown = all(text.lower() in letter.shown_sender and letter.mentions(text, "from") for text in texts)
        return shown and not self.subject and not self.recipient


def words_of(query: str) -> tuple[str, ...]:
    """Words in double quotes stay together."""
    found = re.findall(r'["“„]([^"“”]*)["“”]|([^ \xa0\u3000]+)', query)
    words = tuple(dict.fromkeys(filter(None, (phrase.strip(" ") or word for phrase, word in found))))
    if len(words) > MAX_WORDS:
        raise ToolError(f"query: may have at most {MAX_WORDS} words.")
    return words


def page(found: Iterator[RawMail], limit: int, sought: Sought) -> list[Item]:
    shown: list[Item] = []
    last, passed = "", 0
    for id, item in _entries(found, sought):
        if item is not None and len(shown) == limit:
            return [*shown, Item(f'[There is more: call again with before="{last}".]', readers=shown[-1].readers)]
        last = id
        if item is not None:
            shown.append(item)
        elif (passed := passed + 1) == MAX_PASSED:
            note = f'[This server cannot search for those letters. To look further, call again with before="{id}".]'
            return [*shown, Item(note, readers=shown[-1].readers if shown else None)]
    return shown


def recently_withheld(found: Iterator[RawMail], sender: str) -> Iterator[Item]:
    """`found` must come from a search by no text, since which messages are its first would tell of their text."""
    for raw in islice(found, RECENT):
        if not raw.screened:
            return
        with suppress(Exception):
            letter = Letter(raw)
            if sender in ("", letter.shown_sender) and _summary(letter) is None:
                yield letter.withheld()


def _entries(found: Iterator[RawMail], sought: Sought) -> Iterator[tuple[str, Item | None]]:
    """Each id that may be told, with its entry, or with None if the message turns out not to match."""
    folders: dict[int, str] = {}
    for raw in found:
        # Gmail shows one message in several folders.
        folder = raw.id.rpartition("/")[0]
        if raw.data and folders.setdefault(hash(raw.data), folder) != folder:
            continue
        # The library meets damage with exceptions of every kind, and one message must not fail a listing.
        try:
            entry = _entry(Letter(raw), sought) if raw.data else _damaged(raw, sought)
        except Exception:
            entry = _damaged(raw, sought)
        if entry is not None:
            yield entry


def _entry(letter: Letter, sought: Sought) -> tuple[str, Item | None] | None:
    raw = letter.raw
    if (summary := _summary(letter)) is None:
        return (raw.withheld_id, letter.withheld()) if sought.is_in_shown_sender(letter) else None
    # A match beyond the part that was screened could be a match in a code.
    if raw.screened and not raw.whole and not all(map(letter.mentions, sought.words)):
        return None
    if raw.approximate and not sought.is_in(letter):
        return (raw.id, None) if raw.whole else None
    return raw.id, letter.item(summary)


def _summary(letter: Letter) -> str | None:
    """None if the message is withheld."""
    if letter.is_withheld():
        return None
    summary = letter.summary()
    return None if letter.raw.screened and has_security_wording(summary) else summary


def _damaged(raw: RawMail, sought: Sought) -> tuple[str, Item] | None:
    if sought and (raw.screened or raw.approximate):
        return None
    return raw.id, Item(f"Id: {raw.id}\n[This message is damaged and cannot be read.]")
