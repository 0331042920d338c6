"""A raw message as text, people and attachments, however badly it was written."""

import email
import email.policy
import html
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import getaddresses
from functools import cached_property

from lockgate.capabilities.addresses import parse_address
from lockgate.workers import NotText, ToolError, as_text
from lockgate.workers.text import codec_for
from lockgate.workers.tools.paging import one_line

MAX_HEADER = 50_000
MAX_ATTACHMENTS = 200

_WORD = r"=\?[^?\s]+\?[bBqQ]\?[^?]*\?="
_ENCODED = re.compile(rf"{_WORD}(?:\s*{_WORD})*")
_MARKUP = re.compile(r"(?i)<(?:style|script|title)\b[^<>]*+>[^<]*+|<[^<>]*+>")
_ENOUGH = 0.9
"""How many of the HTML's words the plain text must have, to be read in its place."""


class _Undecoded(email.policy.Compat32):
    """The library's own header parsers raise on some real mail, and this policy's default loses 8-bit text."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value[:MAX_HEADER]


class Part:
    def __init__(self, part: Message) -> None:
        self._part = part
        self.type = one_line(_raw_text(part.get_content_type()), 100)
        self.name = _file_name(part)
        self.charset = part.get_content_charset()

    @property
    def is_body(self) -> bool:
        attached = self._part.get_content_disposition() == "attachment" or bool(self.name)
        return self.type in ("text/plain", "text/html") and not attached

    @cached_property
    def data(self) -> bytes:
        payload = self._part.get_payload(decode=True)
        return payload if isinstance(payload, bytes) else b""

    def source(self) -> str:
        """Its text with any markup. Raises NotText."""
        return as_text(io.BytesIO(self.data), codec_for(self.charset)).read()

    def pieces(self) -> Iterator[str]:
        """A body's text as a person would read it. Raises NotText."""
        if self.type == "text/html":
            from lockgate.workers.tools.markup import readable

            return readable(self.source())
        return iter([self.source()])


class Parsed:
    def __init__(self, data: bytes) -> None:
        self._message = email.message_from_bytes(data, policy=_Undecoded())

    def header(self, name: str) -> str:
        return _decoded(self._message.get(name, ""))

    def people(self, name: str) -> str:
        """Split before it is decoded, so that a display name cannot pass for another address."""
        shown = []
        for title, address in self._people(name):
            title, address = _decoded(title).replace('"', "'"), one_line(_raw_text(address))
            shown.append(f'"{title}" <{address}>' if title else address)
        return ", ".join(filter(None, shown)) or self.header(name)

    def addresses(self, *names: str) -> list[str]:
        found = []
        for _, address in (person for name in names for person in self._people(name)):
            with suppress(ValueError):
                found.append(parse_address(_raw_text(address)))
        return list(dict.fromkeys(found))

    @cached_property
    def parts(self) -> list[Part]:
        """Every leaf, those of enclosed messages too."""
        return [Part(part) for part in self._message.walk() if not part.is_multipart()]

    @property
    def attachments(self) -> list[Part]:
        return [part for part in self.parts if not part.is_body][:MAX_ATTACHMENTS]

    @property
    def subjects(self) -> list[str]:
        """Its own, and those of the messages that it encloses."""
        return [_decoded(part["subject"]) for part in self._message.walk() if part["subject"]]

    def heading(self, longest: int) -> list[str]:
        people = {name: self.people(name) for name in ("From", "Reply-To", "To", "Cc")}
        fields = people | {name: self.header(name) for name in ("Date", "Subject")}
        return [f"{name}: {one_line(text, longest)}" for name, text in fields.items() if text]

    def pieces(self) -> Iterator[str]:
        """Its headers, a line for each attachment, and its body."""
        yield from (f"{line}\n" for line in self.heading(4_000))
        for number, part in enumerate(self.attachments, 1):
            yield f"Attachment {number}: {part.name or 'no name'} ({part.type}, {len(part.data):,} bytes)\n"
        yield "\n"
        yield from self.body()

    def body(self) -> Iterator[str]:
        return _text_of(self._message)

    def _people(self, name: str) -> list[tuple[str, str]]:
        """Header by header, and leniently where the library can be: a stray comma must not hide an author."""
        values = [" ".join(value.split()).strip(",; ") for value in self._message.get_all(name, [])]
        return [person for value in values for person in getaddresses([value])]


def _text_of(message: Message) -> Iterator[str]:
    if not message.is_multipart():
        if (part := Part(message)).is_body or message.get_content_maintype() == "multipart":
            try:
                yield from part.pieces()
            except ToolError:
                yield "[A part of this message is not readable text.]"
            yield "\n"
        return
    children = [child for child in message.get_payload() if isinstance(child, Message)]
    if message.get_content_type() == "multipart/alternative":
        children = _chosen(children)
    for child in children:
        if message.get_content_type() == "message/rfc822":
            yield "\n[Enclosed message]\n"
            yield from (f"{name}: {_decoded(child[name])}\n" for name in ("From", "Date", "Subject") if child[name])
        yield from _text_of(child)


def _chosen(alternatives: list[Message]) -> list[Message]:
    """Plain text, if it says what the HTML does. Senders often leave it empty, or only point to the HTML."""
    plain = [one for one in alternatives if one.get_content_type() == "text/plain"][:1]
    rich = [one for one in alternatives if one.is_multipart() or one.get_content_type() == "text/html"][:1]
    if not (plain and rich):
        return plain or rich or alternatives[:1]
    said, shown = _words(plain[0]), _words(rich[0])
    if said and len(said & shown) >= _ENOUGH * len(shown):
        return plain
    # HTML that is all images says less than its plain text.
    return rich + plain if len(said - shown) > len(shown) else rich


def _words(alternative: Message) -> set[str]:
    words = set()
    for part in map(Part, alternative.walk()):
        with suppress(ToolError):
            text = part.source() if part.is_body else ""
            text = html.unescape(_MARKUP.sub(" ", text)) if part.type == "text/html" else re.sub(r"http\S+", "", text)
            words.update(re.findall(r"[^\W_]+", text.casefold()))
    return words


def _file_name(part: Message) -> str:
    name = part.get_param("filename", None, "content-disposition") or part.get_param("name")
    if isinstance(name, tuple):
        return one_line(_in_charset(name[2].encode("latin-1", "replace"), name[0]))
    return _decoded(part.get_filename() or "")


def _in_charset(data: bytes, label: str | None) -> str:
    try:
        return as_text(io.BytesIO(data), codec_for(label)).read()
    except (NotText, UnicodeError):
        return data.decode(errors="replace")


def _raw_text(value: str) -> str:
    """A header may hold 8-bit text, in an encoding that it does not name."""
    return value if value.isascii() else _in_charset(value.encode(errors="surrogateescape"), None)


def _decoded(value: str) -> str:
    return one_line(_ENCODED.sub(_encoded_words, one_line(_raw_text(value), 4_000)))


def _encoded_words(run: re.Match[str]) -> str:
    """Neighbours are decoded together, since senders split a character between two. A label may end in *language."""
    try:
        words = decode_header(run[0])
    except HeaderParseError:
        return run[0]
    return "".join(
        word if isinstance(word, str) else _in_charset(word, label and label.partition("*")[0]) for word, label in words
    )
