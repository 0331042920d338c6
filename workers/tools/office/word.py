"""A DOCX as Markdown, with tracked changes accepted, and with its footnotes, comments, headers and footers."""

import io
import re
import zipfile
from collections.abc import Iterator

import mammoth
from lxml import etree
from lxml.etree import _Element as Element

from lockgate.workers import ToolError
from lockgate.workers.tools.markup import readable

MAX_TAGS = 1_500_000
"""mammoth builds the whole tree before it gives a word."""

_IGNORED = "An unrecognised element was ignored: "
_LOST = {"oMath": "equations", "oMathPara": "equations", "altChunk": "embedded documents"}
_UNREAD_FOLDERS = {"word/charts/": "charts", "word/diagrams/": "diagrams", "word/embeddings/": "embedded documents"}


def pieces(archive: zipfile.ZipFile) -> Iterator[str]:
    parts = {name: archive.read(name) for name in archive.namelist() if name.endswith((".xml", ".rels"))}
    if sum(xml.count(b"<") for xml in parts.values()) > MAX_TAGS:
        raise ToolError(f"This document has more than {MAX_TAGS:,} XML tags. Save it as PDF.")
    texts = {name: _mended(parts[name]) for name in _named(parts, "document|footnotes|endnotes")}
    converted = mammoth.convert_to_html(
        _zipped(parts | {name: etree.tostring(root) for name, root in texts.items()}),
        style_map="comment-reference => sup",
        include_embedded_style_map=False,
        convert_image=lambda image: [mammoth.html.element("img", {"alt": image.alt_text or "not shown"})],
    )
    ignored = {re.split("[:}]", one.message)[-1].strip() for one in converted.messages if _IGNORED in one.message}
    lost = {_LOST[name] for name in ignored & _LOST.keys()}
    lost |= {what for name in archive.namelist() for folder, what in _UNREAD_FOLDERS.items() if name.startswith(folder)}
    if lost:
        yield f"[This document has {' and '.join(sorted(lost))}, which are not shown.]\n\n"
    if any(True for root in texts.values() for _ in root.iter("{*}ins", "{*}del", "{*}moveTo")):
        yield "[This document has tracked changes, and is shown as if all were accepted.]\n\n"
    yield from readable(converted.value)
    for name in sorted(ignored - _LOST.keys()):
        unplaced = (_text(one) for root in texts.values() for one in root.iter(f"{{*}}{name}"))
        yield from (f"[Text that could not be put in its place: {text}]\n" for text in unplaced if text)
    for margin in ("header", "footer"):
        found = dict.fromkeys(_text(_mended(parts[name])) for name in _named(parts, margin))
        yield from (f"[Page {margin}: {text}]\n" for text in found if text)


def _named(parts: dict[str, bytes], pattern: str) -> list[str]:
    return sorted(name for name in parts if re.fullmatch(rf"word/(?:{pattern})\d*\.xml", name))


def _mended(xml: bytes) -> Element:
    """mammoth would drop the text of merged fields, and move the cells of a row that starts late."""
    root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False))
    word = root.tag.rpartition("}")[0] + "}"
    etree.strip_elements(root, f"{word}rt")
    etree.strip_tags(root, *(word + name for name in ("fldSimple", "dir", "bdo", "ruby", "rubyBase")))
    for skipped in root.findall(f".//{word}tr/{word}trPr/{word}gridBefore"):
        if int(skipped.get(f"{word}val", 0)) > 0:
            skipped.getparent().addnext(cell := etree.Element(f"{word}tc"))
            etree.SubElement(etree.SubElement(cell, f"{word}tcPr"), f"{word}gridSpan", skipped.attrib)
    return root


def _zipped(parts: dict[str, bytes]) -> io.BytesIO:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return file


def _text(element: Element) -> str:
    return " ".join("".join(one.text or " " for one in element.iter("{*}p", "{*}t", "{*}tab", "{*}br")).split())
