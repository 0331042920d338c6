"""The bundled file tools. Atomic writes, undo and the hiding of secrets are the kernel's work."""

import io
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field

from lockgate.workers import Entry, Folder, Item, NotText, ReadableFile, ToolError, WritableFile, as_text, tool
from lockgate.workers.tools import documents
from lockgate.workers.tools.editing import replace
from lockgate.workers.tools.paging import PAGE, Page, PageNumber, Picture, Piece, page_of
from lockgate.workers.tools.searching import Query, Search
from lockgate.workers.tools.survey import Survey

Encoding = Annotated[str | None, "The text's encoding, such as cp1252, if the one detected is wrong."]
Glob = Annotated[str | None, "Only paths that match, such as *.md, src/**/*.py or *.{js,ts}.", Field(max_length=256)]
_HERE = Folder.default(".")


@tool
def read_file(
    path: ReadableFile,
    page: PageNumber = 1,
    line: Annotated[int, "Start at this line.", Field(ge=1)] = 1,
    pdf_page: Annotated[int, "Start at this page of a PDF.", Field(ge=1)] = 1,
    encoding: Encoding = None,
    pdf_images: Annotated[bool, "Also show each page of a PDF as an image."] = False,
) -> Item:
    """Read a text file, PDF, image, saved mail (.eml) or office document (DOCX, XLSX, PPTX, ODT, ODS).

    A long one comes in pages of about 40,000 characters or 5 images, each closed by a note in square brackets
    that is not part of the file.
    """
    with path.open() as file:
        # With an encoding, a saved mail is read as the text that it is, which edit_file needs.
        kind = documents.kind_of(file.peek(), "" if encoding else path.name)
        try:
            if kind:
                pieces = documents.read(kind, file.read(), pdf_page=pdf_page, pdf_images=pdf_images)
                shown = page_of(_after_lines(pieces, line - 1), page)
                return shown.item("" if shown.text.strip() else "The document has no text.")
            text = as_text(file, encoding)
        except NotText:
            raise ToolError(
                f"{path.name} is binary. {documents.READABLE} Text looks binary if it holds a NUL byte "
                "or mixes encodings: to read it anyway, give its encoding, such as utf-8."
            ) from None
        shown = page_of(_after_lines(_chunks(text), line - 1), page)
    guessed = not encoding and not text.encoding.startswith("utf")
    return shown.item(
        "" if shown.text else "The file is empty.",
        f"Not UTF-8: read as {text.encoding}. If that looks wrong, give the encoding." if guessed else "",
        _span(shown, line) if shown.more or page > 1 or line > 1 else "",
    )


@tool
def list_files(path: Folder = _HERE, glob: Glob = None, page: PageNumber = 1) -> str:
    """List everything below a folder, shallowest first, with sizes in bytes.

    Version control data, node_modules, virtual environments and caches are entered only if named.
    """
    survey = Survey(path, glob)
    shown = page_of((f"{survey.shown(entry.path)}{_detail(entry)}\n" for entry in survey), page)
    nothing = "Nothing matches the glob." if glob else "There is nothing to list."
    return shown.closed("" if shown.text else nothing, *survey.notes())


@tool
def search_files(
    query: Annotated[str, "The text to find.", Field(min_length=1, max_length=1_000)],
    path: Annotated[Folder, "A folder, or one file."] = _HERE,
    glob: Glob = None,
    regex: Annotated[bool, "Read the query as a Python regular expression."] = False,
    case_sensitive: bool = False,
    page: PageNumber = 1,
    include_ignored: Annotated[bool, "Also search what .gitignore files leave out."] = False,
) -> str:
    """Find the lines that hold some text, in text files and documents. Each is given as path:line: text.

    Version control data, node_modules, virtual environments and caches are entered only if named.
    """
    wanted = Query(query, regex=regex, case_sensitive=case_sensitive)
    search = Search(path, glob, wanted, gitignore=not include_ignored)
    shown = page_of(search, page)
    return shown.closed("" if shown.text else "No matches.", *search.notes())


@tool
def write_file(path: WritableFile, content: str) -> str:
    """Create a file, or replace all of one, as UTF-8 text. To change part of a file, use edit_file."""
    data = content.encode()
    path.write_bytes(data)
    return f"Wrote {len(data):,} bytes to {path.name}."


@tool
def edit_file(
    path: Annotated[WritableFile, "The path of the file to change."],
    old: Annotated[str, "The exact text to replace, which must occur once.", Field(min_length=1)],
    new: Annotated[str, "The text to put in its place."],
    replace_all: Annotated[bool, "Replace every occurrence."] = False,
    encoding: Encoding = None,
) -> str:
    """Replace text in a file, keeping its encoding and line endings."""
    if old == new:
        raise ToolError("`old` and `new` are the same, so there is nothing to change.")
    data = path.read_bytes()
    if kind := documents.kind_of(data):
        raise ToolError(f"{path.name} is {kind.value}, and only text files can be edited.")
    edited, count = replace(data, old, new, everywhere=replace_all, encoding=encoding)
    path.write_bytes(edited)
    return f"Replaced {count:,} {'occurrence' if count == 1 else 'occurrences'} in {path.name}."


def _chunks(text: io.TextIOWrapper) -> Iterator[str]:
    """Bounded pieces, however long its lines are."""
    return iter(lambda: text.read(PAGE), "")


def _after_lines(pieces: Iterable[Piece], count: int) -> Iterator[Piece]:
    left, found = count, not count
    for piece in pieces:
        if left and isinstance(piece, Picture):
            left -= 1
            continue
        if left and isinstance(piece, str):
            *passed, rest = piece.split("\n", left)
            left -= len(passed)
            piece = "" if left else rest
        if piece:
            found = True
            yield piece
    if not found:
        raise ToolError(f"The file ends before line {count + 1:,}.")


def _span(page: Page, first: int) -> str:
    start = first + page.lines_before
    end = start + page.text.removesuffix("\n").count("\n")
    if not page.more:
        return f"Lines {start} to {end}, the end of the file."
    return f"Lines {start} to {end}." if page.text.endswith("\n") else f"Lines {start} to {end}, which goes on."


def _detail(entry: Entry) -> str:
    match entry.type:
        case "file":
            return f"\t{entry.size}"
        case "folder":
            return "/"
        case "other":
            return "\t(a link or special file)"
