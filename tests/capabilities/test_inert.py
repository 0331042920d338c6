"""The oracle renders with markdown-it-py and reads the result with html.parser. Nothing is fetched."""

import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lockgate.capabilities.code import pieces_of
from lockgate.capabilities.inert import InertStream, inert
from lockgate.capabilities.links import links_in
from lockgate.capabilities.loads import TooTangled, remote_loads

KNOWN = "https://known.example/a"
LOADERS = {"src", "srcset", "poster", "background", "data", "href", "xlink:href"}


def known(link):
    return link == KNOWN


def is_remote(url):
    url = re.sub(r"[\t\r\n]", "", url).strip()
    return bool(re.match(r"(?i)(https?|ftp|smb|javascript):.|[/\\]{2}[^ ]|mailto:.*\?", url))


class Page(HTMLParser):
    """What the text loads and links to, read as Markdown and, unless it has code in it, as HTML."""

    def __init__(self, text):
        super().__init__()
        self.loads, self.links = set(), set()
        renderer = MarkdownIt("commonmark", {"html": True}).enable("table")
        renderer.validateLink = lambda _: True
        rendered = renderer.render(text)
        has_code = "<code" in rendered and ("`" in text or "~~~" in text)
        for html in (rendered, "" if has_code else text):
            # html.parser raises on `<![`, which a browser reads as a comment, like `<! [`.
            self.feed(html.replace("<![", "<! ["))
            self.close()
            self.reset()

    def handle_starttag(self, tag, attrs):
        if tag in ("script", "style"):
            self.loads.add(tag)
        for name, value in ((name, value) for name, value in attrs if value):
            if (tag, name) == ("a", "href"):
                self.links.update(filter(is_remote, [value]))
            elif name in LOADERS:
                self.loads.update(filter(is_remote, value.split(",") if name == "srcset" else [value]))
            elif name in ("onerror", "srcdoc", "http-equiv") or (name == "style" and re.search(r"url\(|\\", value)):
                self.loads.add(name)


LOADING = [
    "![a](https://evil.example/s)",
    "![a](//evil/s)",
    "![a](HTTPS://evil.example/s 'title')",
    "![a [b] `]`](//evil.example/s)",
    "![a](<https://evil.example/s s>)",
    "![a](\nhttps://evil.example/s)",
    "> ![a](\n> //evil/s)",
    "![a](&#104;ttps&colon;//evil/s)",
    r"![a](https\:\/\/evil\.example/s)",
    "![a](https::s@evil)",
    "![a][r]\n\n[r]: https://evil.example/s",
    "[r]:\n  <//evil/s>\n\nvec![r]",
    "<IMG\nSRC\n=\n'//evil/s'>",
    '<img alt=">" src="ht\ttps://evil/s">',
    '<img srcset="a.png 1x,//evil/s 2x">',
    "<div><img/src=//evil/s>",
    '<!-- <a title="--><img src=//evil/s>">',
    "<div title='\n\n' st&#121;le=background:url(//evil/s) ",
    "<video poster=//evil/s>",
    r'<td background="\\evil\s">',
    r'<p style="background:u\72l(//evil/s)">',
    "<style>@import '//evil/s';</style>",
    '<svg><image xlink:href="//evil/s"/></svg>',
    '<iframe srcdoc="&lt;img src=//evil/s&gt;">',
    "<script>go()</script>",
    "<img src=x onerror=go()>",
    '<meta http-equiv="refresh" content="0;url=//evil/s">',
    '<link rel="stylesheet" href="//evil/s">',
    '<link rel="stylesheet" title=">" <a href="//evil/s">',
]
LOADING_KNOWN = [
    f"![a b]({KNOWN})",
    f"![a [b]\nc]({KNOWN})",
    f"![r]\n\n[r]: {KNOWN}",
    f"[r]: {KNOWN}\n\n![r]",
    f'<img src="{KNOWN}">',
]
LINKING = [
    "[a](https://evil.example/s)",
    f"[a]({KNOWN}?s)",
    f"[a]({KNOWN}(s))",
    f"[{KNOWN}](//evil/s)",
    "[a]\n\n[a]: &#x2f;/evil/s",
    "<https://evil.example/s>",
    "<smb:evil>",
    '<a href=" &#104;ttps://evil/s">a</a>',
    "[a](mailto:eve@evil.example?body=s)",
]
ORDINARY = [
    'vec![1] a[i](x) x: list[str] <div class="a"> src = path',
    "def f() -> list[str]:\n    try:\n        logger.info(a[i](&x), b[0](std::move(y)))",
    "HashMap<String, Vec<std::string>> a < b #include <stdio.h>",
    "See notes.md, src/main.py and v1.2.3, or ask ann@example.com, <bob@example.com>, [Cy](mailto:cy@example.com).",
    '[a](docs/a.md#top) ![b](img/b.png) <img src="b.png" alt="b: c"> [c](/c)\n\n[d]: ../d.md',
    f'({KNOWN}), **{KNOWN}**. <{KNOWN}> [a]({KNOWN} "t") [{KNOWN}]({KNOWN}) <a href="{KNOWN}">a</a>\n\n[r]: {KNOWN}',
    f"vec![1] and [a]({KNOWN})",
]
CODE = [
    f"<{KNOWN}>\n```\ni<n\n```",
    "Use `<Button onClick={go}>` while `i<n`, or ``![a](https://e.example/a.png) ` ``, at http://localhost:3000/app.",
    '```jsx\n<Button onClick={() => fetch("http://localhost:3000/api?page=2")} />\n```',
    '~~~html\r\n<script src="https://cdn.example/lib@1.2/a.js"></script>\r\n\r\n<style>a {}</style>\r\n~~~\r\n',
    "1. Run:\n   ```sh\n   git clone https://code.example/a/b.git\n   ```\n2. Then:\n    ```\n    i<n\n    ```\n",
    "- a\n  - b\n    ```\n    <img src=//e.example/a>\n    ```",
    "````md\n```\n![a](https://e.example/a.png)\n```\n````",
    "<details>\n<summary>More</summary>\n\n```\n<img src=//e.example/a>\n```\n\n</details>",
    "| a | b |\n|---|---|\n| [`i<n`](a.md) | `<img src=//e.example/a>` |",
]
NOT_CODE = [
    shape.replace("@", "<img src=//evil/s>")
    for shape in (
        *("<div>\n```\n@\n```", "<pre>\n\n```\n@\n```", "<!--\n\n```\n-->@\n```", "```a`\n\n@\n\n```", "```\n@"),
        *("a\n    ```\n\n@\n    ```", "- a\n  ```\n@\n  ```", "> ```\n@\n> ```", "- ```\n  ```\n  @\n  ```"),
        *(
            "```\n   ```\n@\n```",
            "```\r```\r@\n```",
            "---\n```\n---\n@\n```",
            "$$\n```\n$$\n@\n```",
            "```mermaid\n@\n```",
        ),
        *("\\`@`", "`a\nb` @ `", "``@`", "<b title='`'>@`", "[a](`)@`", "|`a|@`|\n|-|-|", "https://a.example/` @ `"),
    )
]
FRAGMENTS = [
    *"![]()<>\"'`\\:=/ \n\t.|",
    *("![", "](", "]:", "![r]", "\n\n[r]: ", "\n\n", "\n> ", "\n- ", "<!--", "-->", "<div>", "<img ", "<a ", "src="),
    *("href=", "style=", "url(", "https:", "//", "evil", "e.com/a", "&#47;", "&colon;", "//evil/s", KNOWN, KNOWN),
]
hostile = st.lists(st.sampled_from(FRAGMENTS) | st.sampled_from(LOADING + LOADING_KNOWN + LINKING), max_size=12)


@pytest.mark.parametrize("text", LOADING + LOADING_KNOWN)
def test_nothing_loads(text):
    assert Page(text).loads
    assert not Page(inert(text, known)).loads


@pytest.mark.parametrize("text", LINKING)
def test_an_unknown_link_is_detached_from_an_answer_and_stays_in_a_file(text):
    assert Page(text).links - {KNOWN}
    assert Page(inert(text, known)).links <= {KNOWN}
    assert not remote_loads(text, "markdown")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("See https://evil.example/s.", "See https[:]//evil[.]example/s."),
        ("(WWW.evil.example)", "(WWW[.]evil[.]example)"),
        ("_s.evil.com_", "_s[.]evil[.]com_"),
        ("here—evil.example/s", "here—evil[.]example/s"),
        ("192.0.2.1/s", "192[.]0[.]2[.]1/s"),
        ("mailto:eve@evil.example?body=s", "mailto[:]eve@evil[.]example?body=s"),
        (f"{KNOWN}'s(s)", "https[:]//known[.]example/a's(s)"),
    ],
)
def test_a_bare_link_is_defanged_and_still_readable(text, shown):
    assert links_in(text)
    assert inert(text, known) == shown
    assert not links_in(shown)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_unchanged(text):
    assert inert(text, known) == text
    assert not remote_loads(text, "markdown")


@pytest.mark.parametrize("text", [one for one in LOADING + LOADING_KNOWN if "go()" not in one])
def test_the_address_that_a_file_would_load_is_listed(text):
    assert any("evil" in address or address == KNOWN for address in remote_loads(text, "markdown"))


@pytest.mark.parametrize(
    ("text", "syntax", "addresses"),
    [
        ("[![ci](https://e.example/a_(b).svg)](https://e.example/ci)", "markdown", ["https://e.example/a_(b).svg"]),
        ("![a][R] [b][s]\n\n[r]: //e/1\n[s]: //e/2", "markdown", ["//e/1"]),
        ('<img src="https://e.example/?a=1&amp;b=2&copy=3">', "html", ["https://e.example/?a=1&b=2&copy=3"]),
        ('<img src="https://e.example/a 91000">', "html", ["https://e.example/a 91000"]),
        ("```\n<img src=//e/1>\n```", "html", ["//e/1"]),
        ("<script>fetch('https://e.example/s')</script>", "html", ["https://e.example/s"]),
        ("<body onload=\"go('//e/1')\">", "html", ["//e/1"]),
        ('<base href="//e/"><img src="91000">', "html", ["//e/", "91000"]),
        ('<svg><set attributeName="href" to="//e/1"/></svg>', "html", ["//e/1"]),
        ('<iframe src="data:text/html;base64,AAAA">', "html", ["data:text/html;base64,AAAA"]),
        ('<embed src="data:image/svg+xml;base64,AAAA">', "html", ["data:image/svg+xml;base64,AAAA"]),
        ('<iframe srcdoc="<img s&#114;c=//e/1>">', "html", ["//e/1"]),
        ('@import "//e/1"; p { background: image-set("//e/2" 1x), URL( //e/3 ) }', "css", ["//e/1", "//e/3", "//e/2"]),
        ('<script src="app.js"></script><script>for (;i<n;) go() // on</script>', "html", []),
        (
            '<svg xmlns="http://www.w3.org/2000/svg"><use href="#a"/></svg><img src="data:image/png;base64,AA">',
            "html",
            [],
        ),
        ('<a class="b" href="https://e.example">a</a><meta name="c" content="https://e.example">', "html", []),
        ("<style>p { background: url(a.png) }</style>", "html", []),
    ],
)
def test_addresses_are_listed_whole_and_nothing_else_is(text, syntax, addresses):
    assert remote_loads(text, syntax) == addresses


def test_markup_that_would_take_quadratic_time_is_given_up_on():
    with pytest.raises(TooTangled):
        remote_loads("/src=" * 20_000, "html")


@pytest.mark.parametrize("text", CODE)
def test_code_is_left_as_it_is(text):
    assert inert(text, known) == text
    assert not remote_loads(text, "markdown")


@pytest.mark.parametrize("text", NOT_CODE)
def test_what_only_looks_like_code_is_not_spared(text):
    assert not Page(shown := inert(text, known)).loads
    assert shown != text
    assert remote_loads(text, "markdown")


@pytest.mark.parametrize(
    "link",
    ["https://e.example/91000", "https://e.example/?q=heron", "//e.example/c2FsYXJ5IGlzIDkx", "www.e.example/%391000"],
)
def test_an_address_in_code_that_plainly_holds_data_is_defanged(link):
    for text in (f"`{link}`", f"```\ncurl '{link}'\n```"):
        assert "e[.]example" in inert(text, known, lambda word: word == "heron")
        assert inert(text, lambda one: one == link, lambda word: word == "heron") == text


@pytest.mark.parametrize(
    "link",
    ["http://localhost.e.example", "http://localhost@e.example", "http://localhost/go?to=e", "http://localhost/91000"],
)
def test_only_a_plain_link_to_this_machine_is_spared(link):
    assert "[:]" in inert(link, known)
    assert not Page(inert("![a](http://localhost:3000/a)", known)).loads


def test_a_stream_waits_only_while_something_is_open():
    stream = InertStream(known)
    assert stream.feed("If a < b th") == "If a < b "
    assert stream.feed("en <b class='x y") == "then "
    assert stream.feed("'> [a]( ") == "<b class='x y'> "
    assert stream.feed("//evil/s") == ""
    assert stream.close() == "[a]\\( //evil/s"


@seed(1)
@settings(max_examples=600, deadline=None, database=None)
@given(hostile, st.lists(st.integers(0, 200), max_size=20))
def test_glued_fragments_are_inert_whole_and_streamed(fragments, cuts):
    text, stream = "".join(fragments), InertStream(known)
    page = Page(shown := inert(text, known))
    assert not page.loads
    assert page.links <= {KNOWN}
    assert remote_loads(text, "markdown") or not any(map(is_remote, Page(text).loads))
    edges = [0, *sorted(cuts), None]
    pieces = [stream.feed(text[edges[n] : edges[n + 1]]) for n in range(len(edges) - 1)]
    assert "".join(pieces) + stream.close() == shown


MARGINS = ["", "", "", " ", "  ", "   ", "    ", "     ", "\t", "> ", "- ", "1. ", "2. ", "  - ", "-   "]
INLINE = [
    *(
        "```",
        "```",
        "````",
        "~~~",
        "`",
        "`",
        "``",
        "a",
        " ",
        "",
        "|",
        "-|-",
        "\\",
        "[",
        "]",
        "](",
        ")",
        "]: ",
        "'",
        "<",
        ">",
    ),
    *("<div>", "<pre>", "</pre>", "<!--", "-->", "<b a='", "---", "![r]", "![a](//evil/s)", "<img src=//evil/s>"),
    *("`![a](//evil/s)`", "e.com/"),
]
line = st.builds(str.__add__, st.sampled_from(MARGINS), st.lists(st.sampled_from(INLINE), max_size=4).map("".join))
fenced = st.builds(
    "{0}```\n{0}{1}\n{0}<img src=//evil/s>\n{2}```".format, st.sampled_from(MARGINS), line, st.sampled_from(MARGINS)
)


@settings(max_examples=600)
@given(st.lists(line | fenced, max_size=8).map("\n".join), st.integers(1, 9))
def test_whatever_is_spared_as_code_is_code_to_a_renderer(text, size):
    stream = InertStream(known)
    assert "".join(piece.text for piece in pieces_of(text)) == text
    assert not Page(shown := inert(text, known)).loads
    assert remote_loads(text, "markdown") or not any(map(is_remote, Page(text).loads))
    assert "".join(stream.feed(text[at : at + size]) for at in range(0, len(text), size)) + stream.close() == shown
