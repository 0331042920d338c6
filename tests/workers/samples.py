"""Documents and images, built for the tests."""

import io
import zipfile

from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DecodedStreamObject, DictionaryObject, NameObject, NumberObject, TextStringObject

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
ODF = " ".join(
    f'xmlns:{one}="urn:oasis:names:tc:opendocument:xmlns:{one}:1.0"' for one in ("office", "text", "table", "style")
)


def saved(save, *arguments, **options):
    save(output := io.BytesIO(), *arguments, **options)
    return output.getvalue()


def picture(format="PNG", size=(40, 20), mode="RGB", colour="red", **options):
    return saved(Image.new(mode, size, colour).save, format, **options)


def zipped(parts):
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return output.getvalue()


def paragraph(text):
    return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"


def docx(body, prolog="", parts=()):
    return zipped(
        {
            "[Content_Types].xml": '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"/>',
            "word/document.xml": f"{prolog}<w:document {WORD}><w:body>{body}</w:body></w:document>",
            **dict(parts),
        }
    )


def odf(kind, body, prolog="", manifest=""):
    content = f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    return zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "META-INF/manifest.xml": f"<manifest>{manifest}</manifest>",
            "content.xml": f"{prolog}<office:document-content {ODF}>{content}</office:document-content>",
        }
    )


def pdf_object(value):
    match value:
        case dict():
            return DictionaryObject({NameObject(f"/{key}"): pdf_object(inner) for key, inner in value.items()})
        case list():
            return ArrayObject(map(pdf_object, value))
        case str():
            return NameObject(value) if value.startswith("/") else TextStringObject(value)
        case int():
            return NumberObject(value)
    return value


def at(x, y, text):
    return f"BT /F1 10 Tf {x} {y} Td ({text}) Tj ET "


def scan(grey=128):
    """Draws one grey image over the whole page."""
    return f"q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID {grey:02x}> EI Q "


def pdf_of(*pages, annotations=(), form=True):
    """Each page is given as its drawing commands. The annotations go on the first."""
    writer = PdfWriter()
    for commands in pages:
        page = writer.add_blank_page(600, 800)
        font = {"Type": "/Font", "Subtype": "/Type1", "BaseFont": "/Helvetica"}
        page[NameObject("/Resources")] = pdf_object({"Font": {"F1": font}})
        (content := DecodedStreamObject()).set_data(commands.encode())
        page.replace_contents(content)
    added = [writer.add_annotation(0, pdf_object(one)).indirect_reference for one in annotations]
    if added and form:
        writer.root_object[NameObject("/AcroForm")] = pdf_object({"Fields": added})
    return saved(writer.write)
