"""An XLSX, a row at a time. A formula gives the result that was saved with it, and is never run."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import openpyxl

from lockgate.workers.tools.office.sheets import sheet

_UNREAD = {"xl/charts/": "charts", "xl/media/": "images", "xl/comments": "comments"}


def pieces(data: bytes, archive: zipfile.ZipFile) -> Iterator[str]:
    if lost := {what for name in archive.namelist() for start, what in _UNREAD.items() if name.startswith(start)}:
        yield f"[This workbook has {' and '.join(sorted(lost))}, which are not shown.]\n"
    # The library gives a cell's result or its formula, never both.
    results, formulas = (
        openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=only, keep_links=False).worksheets
        for only in (True, False)
    )
    for shown, written in zip(results, formulas, strict=True):
        yield from sheet(shown.title, _rows(shown, written), hidden=shown.sheet_state != "visible")


def _rows(shown: Any, written: Any) -> Iterator[tuple[int, dict[int, str]]]:
    # Many programs declare a wrong size, at which the library would stop.
    shown.reset_dimensions()
    written.reset_dimensions()
    for number, (row, sources) in enumerate(zip(shown.rows, written.values, strict=True), 1):
        cells = enumerate(zip(row, sources, strict=True), 1)
        yield number, {column: _text(cell, source) for column, (cell, source) in cells if source is not None}


def _text(cell: Any, source: object) -> str:
    match cell.value:
        case None if cell.data_type in ("s", "str"):
            return ""
        case None:
            return f"{getattr(source, 'text', source)} (no result was saved)"
        case bool(value):
            return str(value).upper()
        case int(value) | float(value):
            return _number(value, cell.number_format or "")
        case datetime.datetime() as value:
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case value:
            return str(value)


def _number(value: float, style: str) -> str:
    """Unrounded, with what its format adds to its meaning: a percentage, a currency or leading zeros."""
    style = re.sub(r"[_*].", "", style.partition(";")[0])
    if "%" in re.sub(r'"[^"]*"|\\.', "", style):
        return f"{value * 100:.15g}%"
    if re.fullmatch("0{2,40}", style) and isinstance(value, int):
        return f"{value:0{len(style)}}"
    currency = re.search(r"\[\$([^-\]]+)|(?<!\[)([$£¥\u20a0-\u20bf])", style)
    figures = str(value) if isinstance(value, int) else f"{value:.15g}"
    return f"{figures} {currency[1] or currency[2]}" if currency else figures
