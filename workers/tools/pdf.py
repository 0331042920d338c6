"""A PDF, a page at a time: its text with its tables, filled fields and notes, and a picture of what text cannot say."""

import ctypes
import functools
import math
import re
from collections.abc import Callable, Iterator
from statistics import mode

import pypdfium2 as pdfium
from pypdfium2 import raw

from lockgate.workers import Image, ToolError
from lockgate.workers.tools.layout import JUMP, Box, Run, laid_out
from lockgate.workers.tools.paging import Heading, Picture, Piece, one_line

_SCAN = 0.25
"""A page is shown as a picture if images cover this much of it, unless it has `_PROSE` characters as well."""
_PROSE = 1_000
_FIGURE = 0.05
"""Images that cover less are taken for decoration."""
_SIDE = 1_800
_DRAWN = (raw.FPDF_ANNOT_INK, raw.FPDF_ANNOT_STAMP)
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)


def pieces(data: bytes, first: int, pictures: bool) -> Iterator[Piece]:
    """With `pictures`, every page comes as one too."""
    try:
        document = pdfium.PdfDocument(data[data.find(b"%PDF-") :])
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise ToolError("This PDF is encrypted: it cannot be read without its password.") from None
        raise ToolError("This PDF is damaged and cannot be read.") from None
    document.init_forms()
    if first > len(document):
        raise ToolError(f"There is no PDF page {first}: the last is {len(document)}.")
    if document.get_formtype() in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND):
        yield "[This is an XFA form, so what was entered in it may be missing here.]\n"
    if attached := document.count_attachments():
        yield f"[Files embedded in this PDF, which are not read: {attached:,}.]\n"
    for number in range(first, len(document) + 1):
        yield Heading.of(f"PDF page {number}", f" of {len(document)}")
        try:
            yield from _page(document, number, pictures)
        except pdfium.PdfiumError:
            yield "(This page is damaged and cannot be read.)\n"
        yield "\n"


def _page(document: pdfium.PdfDocument, number: int, pictured: bool) -> Iterator[Piece]:
    page = document[number - 1]
    try:
        text, drawn_on = _text(page)
        covered, letters = _covered(page), len("".join(text.split()))
        outlines = not text and raw.FPDFPage_CountObjects(page) > 0
        unmapped = text.count("\ufffd") > letters / 10
    finally:
        page.close()
    if pictured or drawn_on or outlines or unmapped or (covered >= _SCAN and letters < _PROSE):
        yield Picture(f"(Page {number} is given as an image.)", functools.partial(_drawn, document, number))
    elif covered >= _FIGURE:
        yield "(This page has images that are not shown. read_file shows them with pdf_images=true.)\n"
    elif not text:
        yield "(This page is blank.)\n"
    if text:
        yield f"{text}\n"


def _text(page: pdfium.PdfPage) -> tuple[str, bool]:
    """And whether someone has drawn or stamped on the page."""
    words, entered, drawn_on = list(_words(page.get_textpage())), [], False
    turns = mode([angle for word, angle in words if angle is not None] or [0])
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation, box = raw.FPDFPage_GetAnnot(page, index), raw.FS_RECTF()
        drawn_on |= raw.FPDFAnnot_GetSubtype(annotation) in _DRAWN
        if said := _entry(page.formenv, annotation):
            raw.FPDFAnnot_GetRect(annotation, box)
            entered.append(Run(said, _upright(box, turns)))
        raw.FPDFPage_CloseAnnot(annotation)
    upright = [word for word, angle in words if angle == turns or word.text.isspace()]
    aslant = "".join(word.text for word, angle in words if angle != turns)
    whole = f"{laid_out(upright, entered)}\n{' '.join(aslant.split())}".strip()
    return whole.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), drawn_on


def _words(page: pdfium.PdfTextPage) -> Iterator[tuple[Run, int | None]]:
    """Words and the spaces between them, each with its quarter turns. Measuring every letter takes thrice as long."""
    text = page.raw
    letters = "".join([chr(min(raw.FPDFText_GetUnicode(text, at), 0x10FFFF)) for at in range(page.count_chars())])
    letters = re.sub(r"[\0-\x08\x0e-\x1f\ufffe]", lambda odd: _in_place_of(text, odd.start()), letters)
    for word in re.finditer(r"\s+|\S+", letters):
        start, end = word.span()
        if word[0].isspace():
            yield Run(JUMP if raw.FPDFText_IsGenerated(text, start) else " ", Box(0, 0, 0, 0)), None
            continue
        turns = _quarter_turns(text, start)
        first, last = _box(text, start, turns), _box(text, end - 1, turns)
        if first.level_with(last) and first.gap_to(last) <= first.height * (end - start - 1):
            yield Run(word[0], first.around(last)), turns
        else:
            yield from ((Run(letters[at], _box(text, at, turns)), turns) for at in range(start, end))


def _in_place_of(text: object, index: int) -> str:
    """pdfium gives a control character for a hyphen that ends a line."""
    return "-" if raw.FPDFText_IsHyphen(text, index) == 1 else "\ufffd"


def _quarter_turns(text: object, index: int) -> int | None:
    """None for a letter that lies aslant, as a watermark's do."""
    raw.FPDFText_GetMatrix(text, index, matrix := raw.FS_MATRIX())
    turns = math.atan2(matrix.b, matrix.a) / (math.pi / 2)
    return round(turns) % 4 if abs(turns - round(turns)) < 0.1 else None


def _box(text: object, index: int, turns: int | None) -> Box:
    raw.FPDFText_GetLooseCharBox(text, index, box := raw.FS_RECTF())
    return _upright(box, turns or 0)


def _upright(box: raw.FS_RECTF, turns: int) -> Box:
    (left, right), (bottom, top) = sorted((box.left, box.right)), sorted((box.bottom, box.top))
    for _ in range(turns):
        left, bottom, right, top = bottom, -right, top, -left
    return Box(left, bottom, right, top)


def _entry(form: object, annotation: object) -> str:
    """What a field or a note says."""
    subtype = raw.FPDFAnnot_GetSubtype(annotation)
    if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
        return ""
    if subtype in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
        return ""
    if subtype != raw.FPDF_ANNOT_WIDGET:
        note = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        return note and f"[Note: {note}]"
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation) if form else -1
    if kind == raw.FPDF_FORMFIELD_PUSHBUTTON:
        return ""
    if kind < 0:  # Tools that merge PDFs keep the fields and lose the form that lists them.
        name, value = (_string(raw.FPDFAnnot_GetStringValue, annotation, key) for key in (b"T", b"V"))
        return value and f"[{name}: {value}]"
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
    name = one_line(name or _string(raw.FPDFAnnot_GetFormFieldName, form, annotation), 100)
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
    if kind in _TICKED:
        value = "ticked" if raw.FPDFAnnot_IsChecked(form, annotation) else "not ticked"
    elif kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(form, annotation))
        chosen = [one for one in options if raw.FPDFAnnot_IsOptionSelected(form, annotation, one)]
        value = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, annotation, one) for one in chosen) or value
    elif kind == raw.FPDF_FORMFIELD_SIGNATURE and raw.FPDFAnnot_HasKey(annotation, b"V"):
        value = "has a signature, which is not checked"
    return f"[{name}: {value or 'empty'}]"


def _string(getter: Callable[..., int], *arguments: object) -> str:
    buffer = ctypes.create_string_buffer(getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())


def _covered(page: pdfium.PdfPage) -> float:
    """The share of the page that is images. A scanner may cut its one image into strips."""
    area = 0.0
    for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        scale, holder = 1.0, image
        while holder is not None:
            matrix, holder = holder.get_matrix(), holder.container
            scale *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
        area += scale
    return float(area / max(math.prod(page.get_size()), 1))


def _drawn(document: pdfium.PdfDocument, number: int) -> Image:
    from lockgate.workers.tools.pictures import encoded

    try:
        page = document[number - 1]
        return encoded(page.render(scale=_SIDE / max(page.get_size())).to_pil().convert("RGB"), photo=True)
    except (pdfium.PdfiumError, ValueError, MemoryError):
        raise ToolError("The page is damaged or too large.") from None
