"""The bundled web tool, through the real kernel and sandbox, against a server on loopback."""

import subprocess
import sys

import pytest

HTML = {"Content-Type": "text/html"}


async def test_a_page_becomes_text_with_absolute_links(call, site):
    url = site.serve(
        "/docs/page",
        b"<title>Tea</title><style>p {}</style><nav>Menu</nav><h1>Brewing</h1>"
        b"<p>See <a href='pots'>pots</a>.<script>track()</script><footer>Legal</footer>",
        headers=HTML,
    )
    text = (await call("fetch", url=url)).text
    assert text == f"Title: Tea\n\n# Brewing\n\nSee [pots]({url.removesuffix('page')}pots).\n\n"


async def test_the_charset_comes_from_the_header_or_the_page(call, site):
    body = "<p>Привет</p>".encode("koi8-r")
    by_header = site.serve("/a", body, headers={"Content-Type": "text/html; charset=KOI8-R"})
    by_meta = site.serve("/b", b"<meta charset=koi8-r>" + body, headers=HTML)
    for url in (by_header, by_meta):
        assert (await call("fetch", url=url)).text.strip() == "Привет"


async def test_json_comes_back_as_it_is(call, site):
    url = site.serve("/a", b'{"a": "<b>"}', headers={"Content-Type": "application/json"})
    assert (await call("fetch", url=url)).text == '{"a": "<b>"}'


async def test_an_http_error_is_named(call, site):
    result = await call("fetch", url=site.serve("/a", b"<p>Gone away</p>", status=404, headers=HTML))
    assert result.error
    assert "HTTP 404 Not Found. It said: Gone away" in result.text


async def test_binary_content_is_refused_clearly(call, site):
    url = site.serve("/a", bytes(range(256)), headers={"Content-Type": "image/png; charset=utf-8"})
    assert "is binary (image/png, 256 bytes)" in (await call("fetch", url=url)).text


async def test_a_huge_page_is_paged(call, site):
    url = site.serve("/a", b"<p>Some words in a paragraph.</p>" * 100_000, headers=HTML)
    text = (await call("fetch", url=url, page=2)).text
    assert text.endswith("[There is more: call again with page=3.]")
    assert len(text) < 41_000


@pytest.mark.parametrize("name", ["web", "search"])
def test_the_html_parser_is_loaded_while_a_spare_waits_and_not_for_the_manifest(name):
    script = f"""if True:
        import sys
        from lockgate.capabilities.manifest import Plugin
        from lockgate.workers import plugins

        plugins.describe(loaded := plugins.load(Plugin(module="lockgate.workers.tools.{name}")))
        for hurried, thoroughly in (False, False), (True, True), (False, True):
            plugins.prepare(loaded, lambda: hurried, thoroughly=thoroughly)
            print("bs4" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "False", "True"]
