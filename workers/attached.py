"""Reads a file that the person attached to a task: all of it, or none."""

import codecs
import io
from collections.abc import Iterable

from lockgate.capabilities.relayed import MAX_IMAGE_BYTES, MAX_IMAGES, Document, images_fit
from lockgate.capabilities.requests import MAX_RESULT, Failed, Image
from lockgate.workers.errors import NotText, ToolError, failed, well_formed
from lockgate.workers.text import as_text
from lockgate.workers.tools import documents
from lockgate.workers.tools.paging import Picture, Piece

_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_TOO_LONG = (
    f"it is over the limit of {MAX_RESULT:,} characters, {MAX_IMAGES} images or {MAX_IMAGE_BYTES:,} bytes of them; "
    "use --grant read:FILE instead"
)


def read_document(data: bytes) -> Document | Failed:
    try:
        if kind := documents.kind_of(data):
            return _whole(documents.read(kind, data))
        text = as_text(io.BytesIO(data))
        if data.decode(errors="replace").encode() != data and not data.startswith(_MARKS):
            return failed("it is not UTF-8 text, and its encoding would be a guess; use --grant read:FILE instead")
        return _whole([text.read()])
    except NotText:
        return failed(f"it is binary. {documents.READABLE}")
    except ToolError as error:
        return failed(str(error))


def _whole(pieces: Iterable[Piece]) -> Document:
    text, images = io.StringIO(), []
    for piece in pieces:
        text.write(well_formed(f"{piece.caption}\n" if isinstance(piece, Picture) else piece))
        if isinstance(piece, Picture):
            images.append(Image.model_validate(vars(piece.draw())))
        if text.tell() > MAX_RESULT or not images_fit(images):
            raise ToolError(_TOO_LONG)
    return Document(text=text.getvalue(), images=tuple(images))
