"""The bundled file tools, through the real kernel and sandbox."""

import io

import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

FRENCH = "Le café coûte 3 € à Besançon.\nIl était très tôt, et la crème brûlée n'était pas prête.\n"
RUSSIAN = "Привет, это отчёт за прошлый месяц, задачи выполнены вовремя.\n"
JAPANESE = "これは先月の作業についての報告書です。\nすべての作業は予定どおりに終わりました。\n"


def names(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def pdf(*texts, password=None):
    writer = PdfWriter()
    font = names(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in texts:
        page = writer.add_blank_page(200, 200)
        page[NameObject("/Resources")] = names(Font=names(F1=font))
        content = DecodedStreamObject()
        content.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(output := io.BytesIO())
    return output.getvalue()


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
async def test_unicode_text_comes_back_exactly(call, folder, encoding):
    fill(folder, {"a.txt": FRENCH.replace("\n", "\r\n").encode(encoding)})
    assert (await call("read_file", path="a.txt")).text == FRENCH


@pytest.mark.parametrize(("text", "encoding"), [(FRENCH, "cp1252"), (RUSSIAN, "cp1251"), (JAPANESE, "cp932")])
async def test_a_legacy_encoding_is_read_and_named(call, folder, text, encoding):
    fill(folder, {"a.txt": text.encode(encoding)})
    assert (await call("read_file", path="a.txt")).text.startswith(f"{text}[Not UTF-8: read as {encoding}.")
    assert (await call("read_file", path="a.txt", encoding=encoding)).text == text


async def test_a_long_file_is_paged_and_can_be_entered_at_a_line(call, folder):
    fill(folder, {"a.txt": "".join(f"{number:099}\n" for number in range(1, 501))})
    first = (await call("read_file", path="a.txt")).text
    assert first.endswith("400\n[Lines 1 to 400. There is more: call again with page=2.]")
    second = (await call("read_file", path="a.txt", page=2)).text
    assert second.endswith("500\n[Lines 401 to 500, the end of the file.]")
    assert (await call("read_file", path="a.txt", line=401)).text == second
    assert "the last is page 2" in (await call("read_file", path="a.txt", page=3)).text


async def test_a_pdf_is_read_and_searched(call, folder):
    fill(folder, {"a.pdf": pdf("First words", "Last words", password="")})
    assert "[PDF page 2 of 2]\nLast words" in (await call("read_file", path="a.pdf")).text
    assert "First" not in (await call("read_file", path="a.pdf", pdf_page=2)).text
    assert (await call("search_files", query="last")).text == "a.pdf:PDF page 2: Last words\n"


async def test_files_as_exports_and_servers_leave_them(call, folder):
    fill(folder, {"padded.pdf": b"\xef\xbb\xbf\r\n\r\n" + pdf("First words"), "empty": "", "nul": f"{FRENCH}a\0\n"})
    assert "[PDF page 1 of 1]\nFirst words" in (await call("read_file", path="padded.pdf")).text
    assert (await call("read_file", path="empty")).text == "[The file is empty.]"
    assert "NUL byte" in (await call("read_file", path="nul")).text
    assert (await call("read_file", path="nul", encoding="utf-8")).text == f"{FRENCH}a\0\n"


async def test_what_cannot_be_read_says_why(call, folder):
    files = {
        "binary": b"\x7fELF" + bytes(range(256)),
        "encrypted": pdf("Hidden", password="word"),
        "damaged": b"%PDF-1.7\nnonsense",
    }
    for reason, content in files.items():
        fill(folder, {"file": content})
        result = await call("read_file", path="file")
        assert result.error
        assert reason in result.text


async def test_listing_passes_over_bulk_and_secrets_and_says_so(call, folder):
    files = ["a.md", "src/b.py", "node_modules/x/c.js", "env311/pyvenv.cfg", ".env"]
    fill(folder, dict.fromkeys(files, "abc"))
    *entries, closing = (await call("list_files")).text.splitlines()
    assert entries == ["a.md\t3", "env311/", "node_modules/", "src/", "src/b.py\t3"]
    assert "1 entry is hidden" in closing
    assert "env311, node_modules" in closing
    assert "node_modules/x/c.js" in (await call("list_files", path="node_modules")).text
    assert "node_modules/x/c.js" in (await call("list_files", glob="node_modules/**/*.js")).text
    assert (await call("list_files", glob="*.{py,js}")).text.splitlines()[:-1] == ["src/b.py\t3"]


async def test_search_decodes_like_read_file_and_skips_binaries(call, folder):
    long_line = "x" * 5000 + "CAFÉ" + "x" * 5000
    fill(folder, {"a.txt": FRENCH.encode("utf-16"), "b.bin": bytes(99) + "café".encode(), "c/d": long_line})
    first, second, closing = (await call("search_files", query="café")).text.splitlines()
    assert first == "a.txt:1: Le café coûte 3 € à Besançon."
    assert second.startswith("c/d:1: …") and "CAFÉ" in second and len(second) < 400
    assert closing == "[Binary files skipped: 1.]"


async def test_search_takes_one_file_and_a_regex(call, folder):
    fill(folder, {"a.txt": "a.c\nabc\nABC\n"})
    assert (await call("search_files", query="a.c", path="a.txt")).text == "a.txt:1: a.c\n"
    found = await call("search_files", query="^a[b]c$", path="a.txt", regex=True, case_sensitive=True)
    assert found.text == "a.txt:2: abc\n"
    assert "not a valid regular" in (await call("search_files", query="(", regex=True)).text


async def test_write_file_writes_exactly_its_content(call, folder):
    assert not (await call("write_file", path="new/a.txt", content="é\r\nb")).error
    assert (folder / "new/a.txt").read_bytes() == "é\r\nb".encode()


@pytest.mark.parametrize(
    ("bom", "encoding"),
    [("", "cp1252"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-be"), ("\ufeff", "utf-16-le")],
)
async def test_an_edit_keeps_encoding_bom_and_line_endings(call, folder, bom, encoding):
    def saved(text):
        return (bom + text.replace("\n", "\r\n")).encode(encoding)

    fill(folder, {"a.txt": saved(FRENCH)})
    await call("edit_file", path="a.txt", old="Besançon.\nIl", new="Orléans.\n\nIl")
    assert (folder / "a.txt").read_bytes() == saved(FRENCH.replace("Besançon.", "Orléans.\n"))


@pytest.mark.parametrize(("old", "new", "after"), [("b", "1\r2\r\n", b"a\r\n1\r2\r\n"), ("a\r\n", "a\n", b"a\nb")])
async def test_an_edit_that_spells_out_a_carriage_return_is_taken_as_it_is(call, folder, old, new, after):
    fill(folder, {"a.txt": b"a\r\nb"})
    await call("edit_file", path="a.txt", old=old, new=new)
    assert (folder / "a.txt").read_bytes() == after


async def test_an_edit_leaves_stray_bytes_and_mixed_endings_alone(call, folder):
    fill(folder, {"a.txt": b"one\r\n\xff two\nthree\r"})
    await call("edit_file", path="a.txt", old="two", new="2\n2", encoding="utf-8")
    assert (folder / "a.txt").read_bytes() == b"one\r\n\xff 2\n2\nthree\r"


async def test_an_edit_needs_one_match_or_replace_all(call, folder):
    fill(folder, {"a.txt": "cat cat"})
    assert "occurs 2 times" in (await call("edit_file", path="a.txt", old="cat", new="dog")).text
    assert "not in the file" in (await call("edit_file", path="a.txt", old="cow", new="dog")).text
    assert (folder / "a.txt").read_text() == "cat cat"
    await call("edit_file", path="a.txt", old="cat", new=r"\1", replace_all=True)
    assert (folder / "a.txt").read_text() == r"\1 \1"


async def test_search_honours_gitignore_and_says_how_not_to(call, folder):
    fill(folder, dict.fromkeys(["a.py", "a.log", "out/b.py", "src/keep.log", "vendor/c.log"], "needle"))
    fill(folder, {".gitignore": "*.log\n/out/\n", "src/.gitignore": "!keep.log", "vendor/.git": "gitdir: elsewhere"})

    async def found(**more):
        result = await call("search_files", query="needle", **more)
        return [line.partition(":")[0] for line in result.text.split("\n")]

    *paths, _ = await found()
    assert paths == ["a.py", "src/keep.log", "vendor/c.log"]
    closing = "[Left out by .gitignore unless include_ignored=true: a.log, out.]"
    assert (await call("search_files", query="needle")).text.endswith(closing)
    assert {"a.log", "out/b.py"} < set(await found(include_ignored=True))
    assert "out/b.py" in await found(path="out")
    assert "out/b.py" in await found(glob="out/*.py")
    assert "a.log" in (await call("list_files")).text


@pytest.mark.parametrize("padding", [0, 150_000])
async def test_search_finds_the_same_lines_in_small_and_large_files(call, folder, padding):
    fill(folder, {"a.txt": "\ufeffone\r\n" + "-\n" * padding + "two\rthree \u212aelvin\r\nlast"})
    for query, regex, line in [(r"\Aone$", True, 0), ("^two$", True, 2), ("kelvin", False, 3), ("LAST", False, 4)]:
        found = (await call("search_files", query=query, regex=regex)).text
        assert found.startswith(f"a.txt:{line + padding if line else 1}: ") and found.count("\n") == 1
