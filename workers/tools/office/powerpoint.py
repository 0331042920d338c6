"""A PPTX, a slide at a time: its text, tables, the figures of its charts, and the speaker's notes."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import pptx
from pptx.shapes.graphfrm import GraphicFrame
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture

from lockgate.workers.tools.paging import Heading, one_line


def pieces(data: bytes) -> Iterator[str]:
    slides = pptx.Presentation(io.BytesIO(data)).slides
    for number, slide in enumerate(slides, 1):
        hidden = ", which is hidden" if slide.element.get("show") in ("0", "false") else ""
        yield Heading.of(f"Slide {number}", f" of {len(slides)}{hidden}")
        yield from (f"{line}\n" for shape in slide.shapes for line in _lines(shape) if line.strip())
        if slide.element.xpath(".//*[local-name()='AlternateContent']//p:sp"):
            yield "(an equation or drawing, not shown)\n"
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) and notes.text.strip():
            yield f"Speaker's notes: {' '.join(notes.text.split())}\n"
        yield "\n"


def _lines(shape: Any) -> Iterator[str]:
    if isinstance(shape, GroupShape):
        yield from (line for inner in shape.shapes for line in _lines(inner))
    elif shape.has_text_frame:
        for paragraph in shape.text_frame.paragraphs:
            links = "".join(f" ({run.hyperlink.address})" for run in paragraph.runs if run.hyperlink.address)
            yield "  " * paragraph.level + paragraph.text.replace("\v", "\n") + links
    elif isinstance(shape, Picture):
        yield f"(image: {one_line(''.join(shape.element.xpath('.//p:cNvPr/@descr'))) or 'not shown'})"
    elif isinstance(shape, GraphicFrame) and shape.has_table:
        yield from (_row(cell.text for cell in row.cells) for row in shape.table.rows)
    elif isinstance(shape, GraphicFrame) and shape.has_chart:
        yield from _chart(shape.chart)
    elif isinstance(shape, GraphicFrame):
        yield "(a diagram or embedded document, not shown)"


def _chart(chart: Any) -> list[str]:
    lines = [f"Chart: {chart.chart_title.text_frame.text if chart.has_title else ''}"]
    try:
        for plot in chart.plots:
            lines += [_row(["", *plot.categories]), *(_row([one.name, *one.values]) for one in plot.series)]
    except (ValueError, NotImplementedError):
        lines.append("(a kind of chart whose figures are not shown)")
    return lines


def _row(cells: Iterable[object]) -> str:
    texts = ("" if cell is None else " ".join(str(cell).split()).replace("|", "\\|") for cell in cells)
    return f"| {' | '.join(texts)} |"
