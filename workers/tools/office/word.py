"""A DOCX as Markdown, with tracked changes accepted, and with its footnotes, comments, headers and footers."""

import io
import re
import zipfile
from collections.abc import Iterator

import mammoth
from lxml import etree

from lockgate.workers.tools.markup import readable

_IGNORED = "An unrecognised element was ignored: "
_LOST = {"oMath": "equations", "altChunk": "embedded documents"}
_UNREAD_FOLDERS = {"word/charts/": "charts", "word/diagrams/": "diagrams", "word/embeddings/": "embedded documents"}


def pieces(data: bytes, archive: zipfile.ZipFile) -> Iterator[str]:
    converted = mammoth.convert_to_html(
        io.BytesIO(data),
        style_map="comment-reference => sup",
        include_embedded_style_map=False,
        convert_image=lambda image: [mammoth.html.element("img", {"alt": image.alt_text or "not shown"})],
    )
    ignored = " ".join(one.message for one in converted.messages if one.message.startswith(_IGNORED))
    lost = {what for element, what in _LOST.items() if element in ignored}
    lost |= {what for name in archive.namelist() for folder, what in _UNREAD_FOLDERS.items() if name.startswith(folder)}
    if lost:
        yield f"[This document has {' and '.join(sorted(lost))}, which are not shown.]\n\n"
    if any(re.search(rb"<w:(?:ins|del|moveTo) ", archive.read(name)) for name in _named(archive, "document")):
        yield "[This document has tracked changes, and is shown as if all were accepted.]\n\n"
    yield from readable(converted.value)
    for margin in ("header", "footer"):
        texts = dict.fromkeys(_text(archive.read(name)) for name in _named(archive, margin))
        yield from (f"[Page {margin}: {text}]\n" for text in texts if text)


def _named(archive: zipfile.ZipFile, part: str) -> list[str]:
    return sorted(name for name in archive.namelist() if re.fullmatch(rf"word/{part}\d*\.xml", name))


def _text(xml: bytes) -> str:
    """mammoth reads no headers or footers."""
    root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False))
    return " ".join("".join(one.text or " " for one in root.iter("{*}p", "{*}t", "{*}tab", "{*}br")).split())
