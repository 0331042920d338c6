"""The one reader: each format through the real kernel and sandbox, and its details as plain functions."""

import datetime
import io
import random
import subprocess
import sys
import zipfile
from email.message import EmailMessage

import openpyxl
import pptx
import pytest
from PIL import Image

from lockgate.workers import NotText, ToolError
from lockgate.workers.tools import documents, office, pictures
from lockgate.workers.tools.markup import readable
from lockgate.workers.tools.mime import Parsed
from lockgate.workers.tools.paging import page_of
from tests.workers.samples import WORD, at, docx, odf, paragraph, pdf_of, picture, saved, scan, zipped


def read(data, page=1, name=""):
    return page_of(documents.read(documents.kind_of(data, name), data), page).item()


def opened(image):
    return Image.open(io.BytesIO(image.data))


def xlsx(*rows, styles=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell, style in styles:
        book.active[cell].number_format = style
    return saved(book.save)


def deck(text):
    slides = (presentation := pptx.Presentation()).slides
    slide = slides.add_slide(presentation.slide_layouts[6])
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text_frame.text = text
    slide.shapes.add_table(1, 2, 0, 0, 9, 9).table.cell(0, 1).text = "right"
    slide.notes_slide.notes_text_frame.text = "Speak up"
    return saved(presentation.save)


def cell(text="", repeated=1):
    inner = text and f"<text:p>{text}</text:p>"
    return f'<table:table-cell table:number-columns-repeated="{repeated}">{inner}</table:table-cell>'


def table(*rows):
    inner = "".join(f'<table:table-row table:number-rows-repeated="{n}">{row}</table:table-row>' for n, row in rows)
    return f'<table:table table:name="Costs">{inner}</table:table>'


def mail(body="See attached.", html=None, subject="Report", **attachments):
    message = EmailMessage()
    message["From"], message["Subject"] = "ann@example.com", subject
    message.set_content(body, cte="base64")
    if html:
        message.add_alternative(html, subtype="html")
    for name, data in attachments.items():
        message.add_attachment(data, "application", "octet-stream", filename=name.replace("_", "."))
    return message.as_bytes()


async def test_each_format_is_read_and_searched_in_the_sandbox(call, folder):
    files = {
        "a.docx": (docx(paragraph("First") + paragraph("Grüße")), "3"),
        "b.xlsx": (xlsx(["Grüße"]), "Sheet Sheet"),
        "c.pptx": (deck("Grüße"), "Slide 1"),
        "d.odt": (odf("text", "<text:p>Grüße</text:p>"), "1"),
        "e.ods": (odf("spreadsheet", table((1, cell("Grüße")))), "Sheet Costs"),
        "f.eml": (mail(a_xlsx=xlsx(["Grüße"])), "Attachment 1, Sheet Sheet"),
    }
    for name, (data, _) in files.items():
        (folder / name).write_bytes(data)
        assert "Grüße" in (await call("read_file", path=name)).text
    (folder / "g.pdf").write_bytes(pdf_of(scan()))
    *found, closing = (await call("search_files", query="grüße")).text.splitlines()
    assert [line.split(":")[:2] for line in found] == [[name, place] for name, (_, place) in files.items()]
    assert closing == "[Images and scanned pages are not searched, and read_file shows those in g.pdf.]"
    assert (await call("read_file", path="a.docx", line=3)).text == "Grüße\n\n"
    assert "only text files can be edited" in (await call("edit_file", path="a.docx", old="a", new="b")).text
    assert "base64" in (await call("read_file", path="f.eml", encoding="utf-8")).text


async def test_images_and_scans_come_as_images_from_files_and_the_web(call, folder, site):
    for data in picture("TIFF"), picture("AVIF"), pdf_of(scan()):
        (folder / "file").write_bytes(data)
        assert len((await call("read_file", path="file")).images) == 1
    (image,) = (await call("fetch", url=site.serve("/a", picture("BMP")))).images
    assert (image.media_type, opened(image).getpixel((0, 0))) == ("image/png", (255, 0, 0))
    assert (await call("fetch", url=site.serve("/b", docx(paragraph("Words"))))).text == "Words\n\n"
    (folder / "text.pdf").write_bytes(pdf_of(at(9, 9, "Words")))
    shown = [await call("read_file", path="text.pdf", pdf_images=wanted) for wanted in (False, True)]
    assert [len(result.images) for result in shown] == [0, 1]


async def test_a_saved_security_mail_is_neither_read_nor_searched(call, folder):
    (folder / "code.eml").write_bytes(mail("Your verification code is 481516.", subject="Your sign-in code"))
    (folder / "order.eml").write_bytes(mail("We ordered 48 bricks."))
    assert "481516" not in (await call("read_file", path="code.eml")).text
    found = (await call("search_files", query="48")).text
    assert "48 bricks" in found and "481516" not in found


def test_reading_plain_text_loads_no_library_of_a_format():
    heavy = {"PIL", "pypdfium2", "mammoth", "openpyxl", "pptx", "lxml", "chardet", "bs4"}
    script = f"import sys, lockgate.workers.tools.files; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize("text", ["BMW sales\n", "GIF89a is a format\n", "PK and II* are marks", "The ftypheic box"])
def test_text_that_starts_like_a_format_is_still_text(text):
    assert documents.kind_of(text.encode()) is None


def test_a_docx_keeps_its_header_and_says_that_changes_are_tracked():
    changed = '<w:p><w:del w:id="1"><w:r><w:delText>30</w:delText></w:r></w:del>'
    changed += '<w:ins w:id="2"><w:r><w:t>60 days</w:t></w:r></w:ins></w:p>'
    text = read(docx(changed, parts={"word/header1.xml": f"<w:hdr {WORD}>{paragraph('Draft')}</w:hdr>"})).text
    assert "tracked changes" in text and "30" not in text
    assert text.endswith("60 days\n\n[Page header: Draft]\n")


def test_a_docx_loses_no_text_that_its_library_passes_over():
    run = "<w:r><w:t>{}</w:t></w:r>".format
    merged = f'<w:p>{run("To ")}<w:fldSimple w:instr="MERGEFIELD Name">{run("Ann")}</w:fldSimple></w:p>'
    top, late = (f"<w:tc>{paragraph(text)}</w:tc>" for text in ("Top", "9"))
    rows = f'<w:tbl><w:tr>{top * 3}</w:tr><w:tr><w:trPr><w:gridBefore w:val="2"/></w:trPr>{late}</w:tr></w:tbl>'
    text = read(docx(f"{merged}{rows}<w:p><w:unknown>{run('Odd')}</w:unknown></w:p>")).text
    assert text.startswith("To Ann\n") and "|  |  | 9 |" in text
    assert text.endswith("[Text that could not be put in its place: Odd]\n")


def test_a_workbook_keeps_its_columns_and_what_its_numbers_mean():
    rows = [["Day", "Debit", "Credit"], [datetime.date(2026, 3, 1), None, 0.1 + 0.2], [], [1067, 0.19, "=C2*2"]]
    data = xlsx(*rows, styles=[("A4", "00000"), ("B4", "0%"), ("C2", "#,##0.00 [$€-407]")])
    archive = zipfile.ZipFile(io.BytesIO(data))
    wrongly_sized = zipped({name: archive.read(name).replace(b"A1:C4", b"A1:A1") for name in archive.namelist()})
    assert read(data).text == read(wrongly_sized).text
    assert read(data).text.splitlines()[1:-1] == [
        "| Row | A | B | C |",
        "| 1 | Day | Debit | Credit |",
        "| 2 | 2026-03-01 |  | 0.3 € |",
        "| 4 | 01067 | 19% | =C2*2 (no result was saved) |",
    ]


def test_slides_give_groups_tables_and_notes():
    assert read(deck("Hello")).text == "[Slide 1 of 1]\nHello\n|  | right |\nSpeaker's notes: Speak up\n\n"


def test_repeated_cells_of_open_documents_keep_their_columns():
    rows = (1, cell("a") + cell("b") + cell("c")), (1, cell(repeated=2) + cell("9"))
    assert "|  |  | 9 |" in read(odf("text", f"<text:section>{table(*rows)}</text:section>")).text
    padded = table(*rows, (1_000_000, cell(repeated=16_384)), (2, cell("7", 2)))
    assert read(odf("spreadsheet", padded)).text.endswith(
        "| 2 |  |  | 9 |\n| 1000003 | 7 | 7 |\n| 1000004 | 7 | 7 |\n\n"
    )


@pytest.mark.parametrize("entity", ['"ha"', 'SYSTEM "outside.txt"'])
def test_xml_entities_are_refused(entity):
    prolog = f"<!DOCTYPE d [<!ENTITY a {entity}>]>"
    for data in docx(paragraph("&a;"), prolog), odf("text", "<text:p>&a;</text:p>", prolog):
        with pytest.raises(ToolError, match="declares XML entities"):
            read(data)
    assert read(docx(paragraph("R&amp;D"), parts={"word/media/a.svg": f"{prolog}<svg/>"})).text == "R&D\n\n"


def test_a_zip_bomb_is_refused_by_its_size_and_gains_nothing_by_hiding_it():
    bomb = bytearray(docx(paragraph("Hello") + " " * office.MAX_PART))
    with pytest.raises(ToolError, match="unpacks to more than"):
        read(bytes(bomb))
    size = bomb.rindex(b"PK\x01\x02") + 24
    bomb[size : size + 4] = (500).to_bytes(4, "little")
    with pytest.raises(ToolError, match="damaged"):
        read(bytes(bomb))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (lambda: docx("", parts=dict.fromkeys(map(str, range(office.MAX_PARTS)), "")), "more than 10,000 parts"),
        (lambda: docx("<w:p/>" * 1_500_000), "more than 1,500,000 XML tags"),
        (lambda: docx("<w:smartTag>" * 5_000 + "</w:smartTag>" * 5_000), "depth"),
        (lambda: odf("text", "<text:span>" * 300 + "</text:span>" * 300), "depth"),
        (lambda: docx(paragraph("Hello"))[:-30], "damaged"),
        (lambda: odf("text", "", manifest="<encryption-data/>"), "password"),
        (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), "Save it as DOCX"),
        (lambda: picture("JPEG", (400, 400))[:700], "damaged"),
        (lambda: picture(size=(11_000, 11_000), mode="1", colour=0), "more than 120,000,000 pixels"),
    ],
)
def test_what_cannot_be_read_says_why(data, reason):
    with pytest.raises(ToolError, match=reason):
        read(data())


def test_another_zip_archive_is_binary():
    with pytest.raises(NotText):
        read(zipped({"word/a.txt": "a"}))


def test_saved_mails_are_read_three_deep():
    three = mail(a_eml=mail(b_eml=mail("Innermost")))
    assert "Innermost" in read(b"\xef\xbb\xbf" + three.replace(b"\n", b"\r\n"), name="A.EML").text
    text = read(mail(c_eml=three), name="a.eml").text
    assert "Innermost" not in text and "only 3 deep" in text


def test_a_photo_is_turned_upright_shrunk_and_loses_its_metadata():
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "Ann at home"})
    (image,) = read(picture("JPEG", (4_000, 1_000), exif=exif, comment="Ann at home")).images
    assert opened(image).size == (500, 2_000) and b"Ann at home" not in image.data


def test_an_image_of_too_many_bytes_is_made_to_fit():
    noise = Image.frombytes("RGB", (1_900, 1_100), random.Random(0).randbytes(1_900 * 1_100 * 3))
    (image,) = read(saved(noise.save, "BMP")).images
    assert image.media_type == "image/jpeg" and len(image.data) <= pictures.MAX_BYTES


def test_transparent_and_deep_images_look_as_they_do_to_a_person():
    assert opened(read(picture(mode="RGBA", colour=(0, 0, 0, 0))).images[0]).getpixel((0, 0)) == (255, 255, 255)
    (deep := Image.new("I;16", (2, 1), 65_535)).putpixel((0, 0), 13_200)
    assert opened(read(saved(deep.save, "TIFF")).images[0]).getpixel((0, 0)) == 51


def test_long_scans_are_paged_and_each_page_comes_once():
    greys = range(0, 140, 20)
    first, *rest = (Image.new("L", (9, 9), grey) for grey in greys)
    for data in pdf_of(*map(scan, greys)), saved(first.save, "TIFF", save_all=True, append_images=rest):
        pages = read(data), read(data, 2)
        shown = [[round(opened(one).convert("L").getpixel((4, 4)), -1) for one in page.images] for page in pages]
        assert shown == [[0, 20, 40, 60, 80], [100, 120]]
        assert pages[0].text.endswith("page=2.]") and "6 of 7" in pages[1].text.splitlines()[0]


def test_a_scan_with_a_stamped_line_is_shown_as_well_as_read():
    result = read(pdf_of(scan() + at(50, 20, "Received 3 March")))
    assert result.text == "[PDF page 1 of 1]\n(Page 1 is given as an image.)\nReceived 3 March\n\n"
    assert len(result.images) == 1
    with_a_logo = read(pdf_of(f"q .1 0 0 .1 0 0 cm {scan()} Q" + at(50, 700, "Dear Ann"), ""))
    assert with_a_logo.text == "[PDF page 1 of 2]\nDear Ann\n\n[PDF page 2 of 2]\n(This page is blank.)\n\n"


def test_a_filled_form_gives_its_values_beside_their_labels():
    name = {"Subtype": "/Widget", "FT": "/Tx", "T": "f1", "V": "Zoë Müller", "Rect": [150, 697, 300, 711]}
    box = {"Subtype": "/Widget", "FT": "/Btn", "T": "f2", "V": "/Yes", "AS": "/Yes", "Rect": [150, 677, 162, 690]}
    typed = {"Subtype": "/FreeText", "Contents": "Köln", "Rect": [150, 657, 300, 671]}
    labels = at(50, 700, "Name") + at(50, 680, "Married") + at(50, 660, "Town")
    assert read(pdf_of(labels, annotations=[name, box | {"AP": {"N": {"Yes": {}}}}, typed])).text.splitlines()[1:4] == [
        "| Name | [f1: Zoë Müller] |",
        "| Married | [f2: ticked] |",
        "| Town | [Note: Köln] |",
    ]
    assert "Zoë Müller" in read(pdf_of(labels, annotations=[name], form=False)).text


@pytest.mark.parametrize("turn", ["", "0 1 -1 0 800 0 cm "], ids=["upright", "sideways"])
@pytest.mark.parametrize("shift", [0, 45], ids=["under", "right of"])
@pytest.mark.parametrize("order", [lambda cell: -cell[1], lambda cell: cell[0]], ids=["rows", "columns"])
def test_a_debit_in_a_pdf_stays_a_debit(turn, shift, order):
    cells = [(50, 700, "Item"), (200, 700, "Debit"), (300, 700, "Credit"), (50, 685, "Rent")]
    cells += [(200 + shift, 685, "900.00"), (50, 670, "Salary"), (300 + shift, 670, "900.00")]
    assert read(pdf_of(turn + "".join(at(*one) for one in sorted(cells, key=order)))).text.splitlines()[1:4] == [
        "| Item | Debit | Credit |",
        "| Rent | 900.00 |  |",
        "| Salary |  | 900.00 |",
    ]


def test_a_table_that_goes_on_without_its_headings_says_so():
    rows = "".join(at(50, y, "3 March") + at(150, y, "Rent") + at(300, y, "900.00") for y in (700, 685))
    assert "No headings were found" in read(pdf_of(rows)).text


def test_columns_of_prose_are_read_one_after_the_other():
    lines = [f"This is line {number} of some running text in a paper" for number in range(8)]
    page = "".join(at(50 + 250 * (number // 4), 700 - 12 * (number % 4), line) for number, line in enumerate(lines))
    assert read(pdf_of(page)).text.splitlines()[1:-1] == lines


def test_merged_cells_of_html_keep_the_columns():
    html = "<table><tr><th>Day<th>Debit<th>Credit<tr><td rowspan=2>1|2<td>5<td><tr><td><td>6<tr><td colspan=2>Sum<td>7"
    assert "".join(readable(html)).splitlines()[2:5] == ["| 1\\|2 | 5 |  |", "|  |  | 6 |", "| Sum |  | 7 |"]


def body(data):
    return "".join(Parsed(data).body()).strip()


def test_an_html_mail_keeps_its_footer():
    html = '<p>News</p><footer role="contentinfo"><a href="https://a.example/stop">Unsubscribe</a></footer>'
    assert body(mail("", html)) == "News\n\n[Unsubscribe](https://a.example/stop)"


def test_a_plain_part_is_read_only_if_it_says_what_the_html_does():
    html = "<style>p { color: red }</style><p>Your flight leaves at <b>9</b> from gate 4.</p>"
    for stub in "Please use an HTML client.", "请使用支持 HTML 的邮件客户端", "View online: https://a.example/1":
        assert body(mail(stub, html)) == "Your flight leaves at **9** from gate 4."
    assert body(mail("Your flight leaves at 9 from gate 4.", html)) == "Your flight leaves at 9 from gate 4."
    assert "All of it is here" in body(mail("All of it is here", "<img src=a.png><p>Offer</p>"))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("姓名,金额\n张三,100", "gbk"),
        ("明天下午三点开会", "gbk"),
        ("내일 오후 세 시에 회의", "cp949"),
        ("Preis: 5 €", "cp1252"),
    ],
)
def test_a_short_attachment_is_read_in_its_own_encoding_and_names_the_guess(text, encoding):
    (part,) = Parsed(mail(a_txt=text.encode(encoding))).attachments
    assert "".join(documents.attached(part)).startswith(f"{text}\n[It names no encoding, and was read as ")


@pytest.mark.parametrize(
    ("header", "text"),
    [
        ("=?gb2312?B?zfWGtLXEsai45g==?=", "王喆的报告"),
        ("Re: =?GB2312?B?zfWG?=\n =?gb2312?B?tA==?= (2)", "Re: 王喆 (2)"),
        ("=?iso-8859-1?q?=935_=80=94?=", "“5 €”"),
        ("=?ks_c_5601-1987?b?jGM=?=", "똠"),
        ("=?shift_jis?b?h0A=?= =?x-gbk?b?hrQ=?=", "①喆"),
        ("=?us-ascii?q?caf=C3=A9?= über =?utf-8*de?q?K=C3=B6ln?=", "café über Köln"),
        ("=?base64?q?plain?= and =?utf-8?b?a?=", "plain and =?utf-8?b?a?="),
    ],
)
def test_a_charset_in_a_header_means_what_it_does_in_a_body(header, text):
    assert Parsed(f"Subject: {header}\n\n".encode()).header("subject") == text


def test_so_does_one_in_a_file_name():
    message = Parsed(b"Content-Disposition: attachment; filename*=gb2312''%CD%F5%86%B4.txt\n\nx")
    assert message.attachments[0].name == "王喆.txt"
