"""What a calendar's driver may ask. The kernel chooses the method, and the URL unless it is being discovered."""

import re
from typing import Literal

from lockgate.capabilities.fields import Data, Line
from lockgate.capabilities.urls import Url
from lockgate.capabilities.values import Value


class Query(Value):
    """Read the handle's calendar or event. Reply: `Response`."""

    kind: Literal["query"] = "query"
    data: Data = b""
    url: str = ""
    depth: Literal["0", "1"] = "1"


class WriteEvent(Value):
    """Add `event`, or replace the handle's own if it still has `etag`. No `data` deletes it. Reply: `Done`."""

    kind: Literal["write_event"] = "write_event"
    event: Line
    etag: Line | None
    data: Data
    new_links: tuple[str, ...] = ()


def feed_url(text: str) -> Url:
    """Its error never quotes the URL, which is often all that guards the calendar."""
    try:
        return encrypted(Url.parse(re.sub(r"(?i)^\s*webcals?://", "https://", text)))
    except ValueError:
        raise ValueError("should be an https:// or webcal:// URL, with no user name in it") from None


def encrypted(url: Url) -> Url:
    if url.scheme != "https" and not re.fullmatch(r"localhost|::1|127(\.\d+){3}", url.host):
        raise ValueError("should start with https://, unless the server is on this machine")
    return url
