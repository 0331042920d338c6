"""Says whether an HTML tag is plainly harmless, whatever surrounds it. Anything in doubt is not.

A tag must close on its own line. One left open takes its attributes from the text after it, in which a Markdown
renderer has by then decoded entities and backslashes.
"""

import re
from collections.abc import Callable

_MAY_BE_REMOTE = re.compile(
    r"""
      (?:https?|ftps?|wss?|file|mailto):
    | [a-z][a-z0-9.+-]*+(?::(?!:)|\[:\])                         # any scheme, but not `std::move`
    | [a-z0-9.+-]*+(?:&\#|&\w++;|\\|[\x00-\x09\x0b\x0c\x0e-\x1f\ufeff])  # an escape that could hide one
    | /[/\\&\x00-\x09\x0b\x0c\x0e-\x1f](?![ ])
    """,
    re.IGNORECASE | re.VERBOSE,
)
_AUTOLINK = re.compile(r"<([a-z][a-z0-9.+-]*+(?::|\[:\])[^\s<>]*+)>", re.IGNORECASE)
_ADDRESS_WITH_QUERY = re.compile(r"<[^\s<>?]*+\?[^\s<>@]*+@")
_NAME = re.compile(r"<(\?xml-stylesheet|[a-z][^\s/<>]*+)", re.IGNORECASE | re.ASCII)
_WITHOUT_VALUES = re.compile(r"<(?>(?:[^<>=\r\n]*+<){0,8})[^<>=\r\n]*+>")  # `Vec<Option<T>>` too
_ATTRIBUTE = re.compile(r"""[ \t]++([\w:-]++)(?: *= *("[^"<>\r\n]*+"|'[^'<>\r\n]*+'|[^\s"'=<>`]++))?""")
_TAG_END = re.compile(r"[ \t]*+/?>")
_TEXT_ATTRIBUTE = re.compile(r"alt|title|class|id|name|placeholder|xmlns(?::\w+)?|aria-\w+")
_ACTIVE_ATTRIBUTE = re.compile(r"on\w+|srcdoc|http-equiv|attributename")
_ATTRIBUTE_IN_LINK = re.compile(r"""[/"'][\w:-]++=""")
_LOADING_CSS = re.compile(r"(?:url|src|image|image-set)\(|@import|\\|&(?!(?:amp|lt|gt|nbsp);)[#\w]", re.IGNORECASE)


def may_be_remote(text: str, at: int = 0) -> bool:
    """False only if the destination that starts here is relative, however its escapes are read."""
    return _MAY_BE_REMOTE.match(text, at) is not None


def is_harmless_tag(text: str, at: int, may_link: Callable[[str], bool]) -> bool:
    """Whether the `<` at this place can stay."""
    if (autolink := _AUTOLINK.match(text, at)) and may_be_remote(autolink[1]):
        # Inside a block of raw HTML, an autolink is read as a tag.
        return may_link(autolink[1]) and not _ATTRIBUTE_IN_LINK.search(autolink[1])
    if _ADDRESS_WITH_QUERY.match(text, at):
        return False
    if not (name := _NAME.match(text, at)):
        return True
    element = name[1].lower()
    if element.rpartition(":")[2] in ("script", "?xml-stylesheet") or element.endswith("style"):
        return False
    if _WITHOUT_VALUES.match(text, at):
        return True
    at = name.end()
    while attribute := _ATTRIBUTE.match(text, at):
        if not _is_harmless_attribute(element, attribute[1].lower(), attribute[2] or "", may_link):
            return False
        at = attribute.end()
    return element != "base" and _TAG_END.match(text, at) is not None


def _is_harmless_attribute(element: str, name: str, quoted: str, may_link: Callable[[str], bool]) -> bool:
    value = quoted[1:-1] if quoted.startswith(("'", '"')) else quoted
    if _ACTIVE_ATTRIBUTE.fullmatch(name):
        return False
    if _TEXT_ATTRIBUTE.fullmatch(name):
        return True
    if element == "a" and name == "href":
        return not may_be_remote(value.strip()) or may_link(value)
    if _LOADING_CSS.search(value):
        return False
    # `srcset` and `ping` hold lists.
    return name == "style" or not any(may_be_remote(part) for part in re.split("[ ,]", value))
