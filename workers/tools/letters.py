"""A message as the model meets it: screened, labelled by the people on it, and written out as text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC
from itertools import chain, islice

from lockgate.workers import Image, Item, NotText, RawMail, ToolError, is_security_message
from lockgate.workers.screens import has_security_wording
from lockgate.workers.tools import documents
from lockgate.workers.tools.mime import Parsed, Part
from lockgate.workers.tools.paging import one_line, page_of

MAX_READERS = 1_000
MAX_AUTHORS = 100
SNIPPET = 240

_PLAIN_NAME = r"[a-z]{1,16}(?:[._-][a-z]{1,16}){0,3}"
_NUMBERED_LABEL = r"(?<![^.])(?:[^.\d]*\d){4}[^.]*"


class Letter:
    def __init__(self, raw: RawMail) -> None:
        self.raw = raw
        self._parsed = Parsed(raw.data)

    def item(self, text: str, images: Iterable[Image] = ()) -> Item:
        readers = [] if self.raw.draft else self._others("from", "to", "cc")[:MAX_READERS]
        authors = self._others("from", "sender", "reply-to")[:MAX_AUTHORS]
        return Item(text, readers=readers, authors=authors, images=images)

    def is_withheld(self) -> bool:
        """Each text part is judged under the subjects, since a code may be in only one of the alternatives."""
        if not self.raw.screened:
            return False
        subjects = "".join(f"Subject: {subject}\n" for subject in self._parsed.subjects)
        sources = list(self._sources())
        bodies = [text for part, text in sources if part.is_body or part.type.startswith("multipart/")]
        # An attached table or invitation is full of what has the shape of a code.
        return any(is_security_message(f"{subjects}\n{text}") for text in bodies or [""]) or any(
            has_security_wording(f"{subjects}\n{text}") for _, text in sources if text not in bodies
        )

    def withheld(self) -> Item:
        """What is shown in place of the message."""
        return self.item(
            f"Id: {self.raw.withheld_id}\nFrom: {self.shown_sender}\nDate: {self.shown_date}\n"
            "[Withheld: it looks like an account-security message. If the task needs it, release_mail asks the person.]"
        )

    @property
    def shown_sender(self) -> str:
        """The address alone, less whatever in it could be a code or a token. A display name could be one too."""
        if not (addresses := self._parsed.addresses("from")):
            return "unknown"
        name, _, domain = addresses[0].rpartition("@")
        return f"{name if re.fullmatch(_PLAIN_NAME, name) else '*'}@{re.sub(_NUMBERED_LABEL, '*', domain)}"

    @property
    def shown_date(self) -> str:
        """When it arrived. The Date header is the sender's own text."""
        return f"{self.raw.arrived.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if self.raw.arrived else "unknown"

    def mentions(self, words: str, header: str | None = None) -> bool:
        """In one header, or else anywhere."""
        headers = map(self._parsed.header, [header] if header else ["subject", "from", "to", "cc"])
        sources = () if header else (text for _, text in self._sources())
        return any(_folded(words) in _folded(text) for text in chain(headers, sources))

    def summary(self) -> str:
        states = ["unread"] * self.raw.unread + ["flagged"] * self.raw.flagged
        states += ["has attachments"] * bool(self._parsed.attachments)
        snippet = one_line("".join(piece[: 20 * SNIPPET] for piece in islice(self._parsed.body(), 4)), SNIPPET)
        lines = [*self._headers(300), f"State: {', '.join(states)}" if states else "", snippet and f"Begins: {snippet}"]
        return "\n".join(filter(None, lines))

    def pieces(self) -> Iterator[str]:
        yield f"Id: {self.raw.id}\n"
        yield from self._parsed.pieces()

    def read_attachment(self, number: int, page: int) -> Item:
        part = self.attachment(number)
        try:
            shown = page_of(documents.attached(part), page).item()
        except NotText:
            return self.item(f"Attachment {number} is binary. {documents.READABLE}")
        return self.item(shown.text or "It is empty.", shown.images)

    def attachment(self, number: int) -> Part:
        attachments = self._parsed.attachments
        if number > len(attachments):
            raise ToolError(f"There is no attachment {number}: the message has {len(attachments)}.")
        return attachments[number - 1]

    def _headers(self, longest: int) -> list[str]:
        return [f"Id: {self.raw.id}", *self._parsed.heading(longest)]

    def _sources(self) -> Iterator[tuple[Part, str]]:
        for part in self._parsed.parts:
            if part.type.startswith(("text/", "multipart/")):
                with suppress(ToolError):
                    yield part, part.source()

    def _others(self, *headers: str) -> list[str]:
        return [address for address in self._parsed.addresses(*headers) if address not in self.raw.owner]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
