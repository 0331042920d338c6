"""A message as the model meets it: screened, labelled by the people on it, and written out as text."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from lockgate.workers import Image, Item, NotText, RawMail, ToolError, is_security_message
from lockgate.workers.tools import documents
from lockgate.workers.tools.mime import Parsed, Part
from lockgate.workers.tools.paging import one_line, page_of

MAX_READERS = 1_000
MAX_AUTHORS = 100
SNIPPET = 240


class Letter:
    def __init__(self, raw: RawMail) -> None:
        self.raw = raw
        self._parsed = Parsed(raw.data)

    def item(self, text: str, images: Iterable[Image] = ()) -> Item:
        readers = self._others("from", "to", "cc")[:MAX_READERS]
        authors = self._others("from", "sender", "reply-to")[:MAX_AUTHORS]
        return Item(text, readers=readers, authors=authors, images=images)

    def is_withheld(self) -> bool:
        """Each text part is judged under the subjects, since a code may be in only one of the alternatives."""
        if not self.raw.screened:
            return False
        subjects = "".join(f"Subject: {subject}\n" for subject in self._parsed.subjects)
        return any(is_security_message(f"{subjects}\n{text}") for text in list(self._sources()) or [""])

    def mentions(self, words: str) -> bool:
        headers = (self._parsed.header(name) for name in ("subject", "from", "to", "cc"))
        return any(words.casefold() in text.casefold() for text in (*headers, *self._sources()))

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

    def _sources(self) -> Iterator[str]:
        for part in self._parsed.parts:
            if part.type.startswith(("text/", "multipart/")):
                with suppress(ToolError):
                    yield part.source()

    def _others(self, *headers: str) -> list[str]:
        return [address for address in self._parsed.addresses(*headers) if address not in self.raw.owner]


def listed(raw: RawMail, words: str) -> Item | None:
    """A message's entry in a listing, or None if it is withheld. `words` are those that it was found by."""
    # The library meets damage with exceptions of every kind, and one message must not fail a listing.
    try:
        letter = Letter(raw)
        if letter.is_withheld():
            return None
        # A match beyond the part that was screened could be a match in a code.
        if raw.screened and words and not raw.whole and not letter.mentions(words):
            return None
        summary = letter.summary()
        if raw.data:
            return None if raw.screened and is_security_message(summary) else letter.item(summary)
    except Exception:
        pass
    return None if raw.screened and words else Item(f"Id: {raw.id}\n[This message is damaged and cannot be read.]")
