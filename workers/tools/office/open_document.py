"""ODT and ODS. Their XML is close to HTML, and an element that is not known here still gives its text."""

import zipfile
from collections.abc import Iterator
from html import escape

from lxml import etree
from lxml.etree import _Element as Element

from lockgate.workers import ToolError
from lockgate.workers.tools.office.sheets import MAX_COLUMNS, MAX_ROWS, sheet

_TAGS = {"p": "p", "list": "ul", "list-item": "li", "list-header": "li", "table": "table", "page": "div"}
_MARKS = {"s": " ", "tab": " ", "line-break": "<br>", "object": "(an embedded object, not shown)"}
_ASIDES = {"note-body": "Note", "annotation": "Comment"}
_SILENT = {"tracked-changes", "note-citation", "binary-data", "forms"}
_CELLS = ("{*}table-cell", "{*}covered-table-cell")
_MAX_REPEATS = 256
"""Of a cell in a text's table."""


def pieces(archive: zipfile.ZipFile) -> Iterator[str]:
    names = archive.namelist()
    if "content.xml" not in names or b"encryption-data" in archive.read("META-INF/manifest.xml"):
        raise ToolError("This document is encrypted: it cannot be read without its password.")
    content = _parsed(archive, "content.xml")
    if (workbook := content.find("{*}body/{*}spreadsheet")) is not None:
        if next(workbook.iter("{*}frame"), None) is not None:
            yield "[This workbook has charts or images, which are not shown.]\n"
        for table in workbook.iterchildren("{*}table"):
            yield from sheet(_attribute(table, "name"), _rows(table))
        return
    from lockgate.workers.tools.markup import readable

    if next(content.iter("{*}changed-region"), None) is not None:
        yield "[This document has tracked changes, and is shown as if all were accepted.]\n\n"
    yield from readable("".join(map(_html, content.iterchildren("{*}body"))))
    for margin in ("header", "footer") if "styles.xml" in names else ():
        found = _parsed(archive, "styles.xml").iter(*(f"{{*}}{margin}{page}" for page in ("", "-first", "-left")))
        yield from (f"[Page {margin}: {text}]\n" for text in dict.fromkeys(map(_plain, found)) if text)


def _parsed(archive: zipfile.ZipFile, name: str) -> Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    return etree.fromstring(archive.read(name), parser)


def _name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def _attribute(element: Element, name: str) -> str:
    return next((str(value) for key, value in element.items() if str(key).endswith(f"}}{name}")), "")


def _repeats(element: Element, what: str) -> int:
    return max(int(_attribute(element, f"number-{what}-repeated") or 1), 1)


def _html(element: Element) -> str:
    name = _name(element)
    if name in _SILENT or name in _MARKS:
        return _MARKS.get(name, "")
    if name in _ASIDES:
        return escape(f" [{_ASIDES[name]}: {_plain(element)}]")
    inner = escape(element.text or "") + "".join(_html(child) + escape(child.tail or "") for child in element)
    match name:
        case "h":
            level = min(int(_attribute(element, "outline-level") or 1), 6)
            return f"<h{level}>{inner}</h{level}>"
        case "a":
            return f'<a href="{escape(_attribute(element, "href"))}">{inner}</a>'
        case "image":
            return f"(image: not shown){inner}"
        case "table-row":
            return f"<tr>{inner}</tr>"
        case "table-cell" | "covered-table-cell":
            return f"<td>{inner}</td>" * min(_repeats(element, "columns"), _MAX_REPEATS)
        case _:
            return f"<{_TAGS[name]}>{inner}</{_TAGS[name]}>" if name in _TAGS else inner


def _plain(element: Element) -> str:
    return " ".join("".join(map(_words, element)).split())


def _words(element: Element) -> str:
    name = _name(element)
    if name in _ASIDES:
        return f" [{_ASIDES[name]}: {_plain(element)}] "
    inner = (element.text or "") + "".join(_words(child) + (child.tail or "") for child in element)
    return inner if name in ("span", "a") else "" if name in _SILENT else f" {inner} "


def _rows(table: Element) -> Iterator[tuple[int, dict[int, str]]]:
    """A sheet ends with a million empty rows written as one, so only what holds something is repeated."""
    number = 1
    for row in table.iter("{*}table-row"):
        cells, column = {}, 1
        for cell in row.iterchildren(*_CELLS):
            after = column + _repeats(cell, "columns")
            if text := _value(cell):
                cells.update(dict.fromkeys(range(column, min(after, MAX_COLUMNS + 1)), text))
            column = after
        after = number + _repeats(row, "rows")
        yield from ((one, cells) for one in range(number, min(after, MAX_ROWS + 1) if cells else 0))
        number = after


def _value(cell: Element) -> str:
    """As the person sees it. A program that writes sheets may save only the value, or only the formula."""
    if len(cell) and (text := _plain(cell)):
        return text
    value = next(filter(None, (_attribute(cell, f"{kind}value") for kind in ("", "date-", "time-", "boolean-"))), "")
    formula = "" if len(cell) else _attribute(cell, "formula")
    return value or (formula and f"{formula.removeprefix('of:')} (no result was saved)")
