"""Office documents, which are zip archives of XML. One is checked for bombs before any library opens it."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from xml.parsers import expat

from lockgate.workers import NotText, ToolError

MAX_PARTS = 10_000
MAX_PART = 100_000_000
MAX_UNPACKED = 300_000_000

_OPEN_DOCUMENT = b"application/vnd.oasis.opendocument."


class _RootReached(Exception):
    """Entities can be declared only before it."""


def pieces(data: bytes) -> Iterator[str]:
    """Raises NotText for any other archive."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    names = set(archive.namelist())
    if "mimetype" in names and archive.open("mimetype").read(len(_OPEN_DOCUMENT)) == _OPEN_DOCUMENT:
        from lockgate.workers.tools.office import open_document

        return open_document.pieces(_checked(archive))
    folders = {name.partition("/")[0] for name in names if "[Content_Types].xml" in names}
    if "word" in folders:
        from lockgate.workers.tools.office import word

        return word.pieces(_checked(archive))
    if "xl" in folders:
        from lockgate.workers.tools.office import excel

        return excel.pieces(data, _checked(archive))
    if "ppt" in folders:
        from lockgate.workers.tools.office import powerpoint

        _checked(archive)
        return powerpoint.pieces(data)
    raise NotText("This is a zip archive, and not an office document.")


def _checked(archive: zipfile.ZipFile) -> zipfile.ZipFile:
    """zipfile gives no more of a part than the size that it declares."""
    parts = archive.infolist()
    if len(parts) > MAX_PARTS:
        raise ToolError(f"This document has more than {MAX_PARTS:,} parts.")
    if max(part.file_size for part in parts) > MAX_PART or sum(part.file_size for part in parts) > MAX_UNPACKED:
        raise ToolError(f"This document unpacks to more than {MAX_UNPACKED:,} bytes, or {MAX_PART:,} in one part.")
    if any(part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in parts):
        raise ToolError("This document is compressed in a way that no office program uses.")
    # Drawing programs declare entities in SVG, which no reader here parses.
    for part in (part for part in parts if not part.filename.endswith(".svg")):
        parser = expat.ParserCreate()
        parser.EntityDeclHandler, parser.StartElementHandler = _refuse_entity, _stop
        with archive.open(part) as file, suppress(_RootReached, expat.ExpatError):
            parser.ParseFile(file)
    return archive


def _refuse_entity(*_: object) -> None:
    raise ToolError("This document declares XML entities, which no office program does, so it is not read.")


def _stop(*_: object) -> None:
    raise _RootReached
