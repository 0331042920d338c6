"""The bundled web tool. Redirects, decompression and the size limit are the kernel's work."""

import re
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus

from lockgate.workers import Item, NotText, Response, ToolError, Url, tool
from lockgate.workers.tools import documents
from lockgate.workers.tools.paging import PageNumber, Piece, page_of

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_EXCERPT = 500
_LIKELY_IMPORTS = ("lockgate.workers.tools.markup",)


@tool
def fetch(url: Url, page: PageNumber = 1) -> Item:
    """Fetch a web page as readable text with its links. Text, JSON, PDF, office documents and images work too.

    A long one comes in pages of about 40,000 characters. Scripts are not run.
    """
    response = url.get()
    if not 200 <= response.status < 300:
        raise ToolError(_http_error(response))
    shown = page_of(_pieces(response), page)
    return shown.item(
        "" if shown.text.strip() else "The response has no text. A page may need scripts to show any.",
        f"Redirected to {response.url}" if response.url != url.url else "",
    )


def _pieces(response: Response) -> Iterable[Piece]:
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    with suppress(NotText):
        if kind := documents.kind_of(response.content, media_type=media_type):
            return documents.read(kind, response.content)
        if media_type in _HTML_TYPES or (not media_type and _looks_like_html(response.content)):
            return _from_html(response)
        # Some servers name a charset for everything, images included.
        if "\0" not in (text := response.text):
            return [text]
    what = f"{media_type or 'of no stated type'}, {len(response.content):,} bytes"
    raise ToolError(f"{response.url} is binary ({what}). {documents.READABLE}")


def _looks_like_html(content: bytes) -> bool:
    return bool(re.search(rb"<(!doctype html|html|head|body)\b", content[:1_024], re.IGNORECASE))


def _from_html(response: Response) -> Iterable[str]:
    from bs4.dammit import EncodingDetector

    from lockgate.workers.tools.markup import readable

    charset = response.charset or EncodingDetector.find_declared_encoding(response.content, is_html=True)
    return readable(response.decode(charset), response.url)


def _http_error(response: Response) -> str:
    phrase = next((f" {status.phrase}" for status in HTTPStatus if status == response.status), "")
    message = f"{response.url} answered HTTP {response.status}{phrase}."
    if wait := response.headers.get("retry-after"):
        message += f" Retry-After: {wait:.60}."
    try:
        said = " ".join(page_of(_pieces(response), 1).text.split())[:_EXCERPT]
    except ToolError:
        return message
    return f"{message} It said: {said}" if said else message
