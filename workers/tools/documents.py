"""The one reader of what is not plain text, for files, attachments, fetched documents and searches.

A format is known by its first bytes, and only a saved mail by its name. Each library is imported for its format alone.
"""

import enum
import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lockgate.workers import NotText, ToolError, as_text
from lockgate.workers.text import codec_for
from lockgate.workers.tools.paging import Heading, Piece

if TYPE_CHECKING:
    from lockgate.workers.tools.mime import Part

READABLE = "Text, HTML, PDF, DOCX, XLSX, PPTX, ODT, ODS, saved mail and images can be read."
MAX_NESTING = 3
"""Of saved mails that are attached to one another."""


class Kind(enum.Enum):
    PDF = "a PDF"
    PICTURE = "an image"
    PACKAGE = "a zip archive or an office document"
    COMPOUND = "an old or password-protected Office document"
    MAIL = "a saved mail"


_PICTURE_STARTS = (b"\x89P", b"\xff\xd8", b"GIF", b"RIFF", b"II", b"MM", b"BM", b"\0")
"""Checked first, so that a worker that reads text need not compile the pattern."""
_PICTURE = (
    rb"(?s)\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a.{0,1024}\0|RIFF.{4}WEBPVP8|II[*+]\0|MM\0[*+]|BM.{4}\0{4}.{5}\0{3}"
    rb"|\0.{3}ftyp(?:avi[fs]|hei[cx]|mif1)"
)


def kind_of(start: bytes, name: str = "", media_type: str = "") -> Kind | None:
    """None for text, and for what has no reader."""
    # Some servers put blank lines or a byte-order mark in front, and readers pass over them.
    if start[:1_032].removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"%PDF-"):
        return Kind.PDF
    if start.startswith(_PICTURE_STARTS) and re.match(_PICTURE, start):
        return Kind.PICTURE
    if start.startswith(b"PK\x03\x04"):
        return Kind.PACKAGE
    if start.startswith(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"):
        return Kind.COMPOUND
    return Kind.MAIL if name.lower().endswith(".eml") or media_type == "message/rfc822" else None


def read(kind: Kind, data: bytes, *, pdf_page: int = 1, pdf_images: bool = False, depth: int = 0) -> Iterator[Piece]:
    """Read only as far as it is wanted. Raises NotText for an archive, and ToolError for any other failure."""
    # The libraries meet damage with exceptions of every kind, not only their own.
    try:
        yield from _pieces(kind, data, pdf_page, pdf_images, depth)
    except ToolError:
        raise
    except MemoryError:
        raise ToolError("This document is too large to read in `tool_memory_mb`, which [limits] sets.") from None
    except RecursionError:
        raise ToolError("This document is nested too deeply to be read.") from None
    except Exception as error:
        raise ToolError(f"This document is damaged and cannot be read ({error!s:.200}).") from None


def attached(part: "Part", depth: int = 0) -> Iterator[Piece]:
    """A mail's attachment, whatever type its sender gave it. Raises NotText."""
    if kind := kind_of(part.data, part.name, part.type):
        yield from read(kind, part.data, depth=depth)
        return
    yield from part.pieces()
    if not codec_for(part.charset) and not (guess := as_text(io.BytesIO(part.data)).encoding).startswith("utf"):
        yield f"\n[It names no encoding, and was read as {guess}. If that looks wrong, save it and use read_file.]\n"


def _pieces(kind: Kind, data: bytes, pdf_page: int, pdf_images: bool, depth: int) -> Iterator[Piece]:
    match kind:
        case Kind.PDF:
            from lockgate.workers.tools import pdf

            return pdf.pieces(data, pdf_page, pdf_images)
        case Kind.PICTURE:
            from lockgate.workers.tools import pictures

            return pictures.pieces(data)
        case Kind.PACKAGE:
            from lockgate.workers.tools import office

            return office.pieces(data)
        case Kind.COMPOUND:
            raise ToolError(f"This is {kind.value}. Save it as DOCX, XLSX or PPTX, with no password, or as PDF.")
        case Kind.MAIL:
            return _saved_mail(data, depth + 1)


def _saved_mail(data: bytes, depth: int) -> Iterator[Piece]:
    """It starts with its headers, by which the account-security screen knows a mail."""
    from lockgate.workers.tools.mime import Parsed

    if depth > MAX_NESTING:
        raise ToolError(f"Saved mails are read only {MAX_NESTING} deep.")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = data.decode("utf-16", "replace").encode()
    message = Parsed(data.removeprefix(b"\xef\xbb\xbf").lstrip())
    yield from (piece.replace("\r\n", "\n") for piece in message.pieces())
    for number, part in enumerate(message.attachments, 1):
        yield "\n"
        yield (heading := Heading.of(f"Attachment {number}", f": {part.name or 'no name'}"))
        try:
            yield from (_within(heading, piece) for piece in attached(part, depth))
        except NotText:
            yield "(It is binary.)\n"
        except ToolError as error:
            yield f"({error})\n"


def _within(outer: Heading, piece: Piece) -> Piece:
    if isinstance(piece, Heading):
        piece.place = f"{outer.place}, {piece.place}"
    return piece
