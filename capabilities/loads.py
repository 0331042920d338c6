"""Lists the remote addresses that a document would load by itself when it is previewed.

It errs towards listing: an attribute counts wherever it stands, since parsers disagree on where tags and comments end,
and so does one that appears only once escapes are decoded. An address that a script puts together is not found.
"""

import html
import re
from collections.abc import Iterator
from typing import Literal

from lockgate.capabilities.code import TAG, pieces_of

Syntax = Literal["markdown", "html", "css"]

_DECODINGS = 4
_IGNORED = re.compile(r"[\t\r\n]")
_BLANKS = "".join(map(chr, range(33))) + "\ufeff"
_SCHEME = r"(?:https?|ftps?|wss?|file|smb):"
_REMOTE = re.compile(rf"{_SCHEME}.|[a-z][a-z0-9.+-]*+://|[/\\]{{2}}[^ ]", re.IGNORECASE)
_IN_LIST = re.compile(rf"(?:^|(?<=[\s,;='\"]))[\x00-\x08\x0b\x0e-\x1f]*+((?:{_SCHEME}|[/\\]{{2}})\S++)", re.IGNORECASE)
_IN_SCRIPT = re.compile(rf"""(["'`])\s*+((?:{_SCHEME}|//(?=[\w\[]))(?>(?:(?!\1)[^\n])+))""", re.IGNORECASE)
_EMBEDDED = re.compile(
    r"(?:data:(?!image/(?:png|jpe?g|gif|webp|avif|x-icon|svg\+xml)[;,]|font/|application/(?:x-)?font|,\Z)|javascript:)",
    re.I,
)
_FRAME = re.compile(r"<i?frame[\s/]|<object|<embed|<use|http-equiv\W*+refresh", re.IGNORECASE)
"""An embedded SVG loads nothing as an image, but may as a page."""
_NAMESPACE = re.compile(r"http://www\.w3\.org/(?:2000/svg|1999/xhtml|1999/xlink)")
_ATTRIBUTE = re.compile(
    r"""(?<![\w.?&-])
    (?: (?P<list>(?:image)?srcset|values|archive) | (?P<script>on[a-z]{3,30}) | (?P<refresh>content)
      | src|href|poster|background|data|codebase|manifest|lowsrc|dynsrc|to|from|base
    ) \s*+=\s*+ (?="(?P<double>[^"]*+)|'(?P<single>[^']*+)|(?P<bare>[^ \t\r\n\f>]*+))""",
    re.IGNORECASE | re.VERBOSE,
)
_PLAIN_ATTRIBUTES = r"""(?:\s++[\w:-]++(?>(?:=(?:"[^"<>]*+"|'[^'<>]*+'|[\w-]++))?))*?\s++"""
_CLICKED = re.compile(
    rf"""<(?:a|area){_PLAIN_ATTRIBUTES}(?:xlink:)?(?=href\s*+=)
       | <link\s++rel=["']?(?:canonical|author|license|me)["']?\s++(?=href=)""",
    re.IGNORECASE | re.VERBOSE,
)
_OPEN_LOADER = re.compile(
    rf"""(?=<(?:[\w.-]++:)?(?:link|base|image|feimage|use|script|pattern|filter|tref|cursor|mpath|textpath|\w+gradient)[\s/])
         (?!{TAG}) | <\?xml-stylesheet""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_REFRESH = re.compile(r"\s*+[\d.]++[\s;,]++(?:url\s*+=\s*+)?['\"]?(.*)", re.IGNORECASE | re.DOTALL)
_BASE = re.compile(r"<base[\s/]|xml:base", re.IGNORECASE)
_SCRIPT = re.compile(r"<(?:\w++:)?script(?![\w-])(?![^<>]{0,200}application/ld\+json\"?>)", re.IGNORECASE)
_STYLE = re.compile(r"style(?:sheet)?\s*+[=>/\s]|url\(", re.IGNORECASE)
_CSS_ESCAPE = re.compile(r"\\(?:([0-9a-f]{1,6})\s?|\r?\n|(.))", re.IGNORECASE | re.DOTALL)
_CSS_URL = re.compile(
    r"""(?:(?<![\w.])(?:url|src)\(|@import(?>(?:\s|/\*(?>(?:[^*]|\*(?!/)){0,200})\*/)*)(?=["'/]))\s*+
    (?="(?P<double>[^"]*+)|'(?P<single>[^']*+)|(?P<bare>[^)]*+))""",
    re.IGNORECASE | re.VERBOSE,
)
_CSS_STRINGS = re.compile(r"image(?:-set)?\(|@import\s*+/\*", re.IGNORECASE)
_MARGIN = re.compile(r"(?<=[\r\n])[ \t>]++")
_ESCAPED = re.compile(r"\\([!-/:-@\[-`{-~])")
_IMAGE = re.compile(r"!\[(?:([^\[\]\\`<]*+)\](?:\[([^\[\]\\`<]*+)\]|(?!\[)))?")
_DESTINATION = re.compile(r"\s*+(?:<((?>(?:\\.|[^>\n])*))|([^ \t\r\n]*+))")
_INLINE = re.compile(r"\]\(")
_DEFINITION = re.compile(r"(?:\[([^\[\]\\]*+))?\]:")
_BLANK_LINE = re.compile(r"\n\r?\n|\Z")
_PARENTHESES = re.compile(r"\\.|[()]")


class TooTangled(Exception):
    """Reading the document to the end would take more than linear time."""


def remote_loads(text: str, syntax: Syntax) -> list[str]:
    """Each once, as a browser would ask for it. A page that is embedded in its own address counts as remote."""
    search = _Search(len(text))
    if syntax == "markdown":
        text = "".join("``" if piece.is_code else piece.text for piece in pieces_of(text))
        # A blank line in a quote is left with a space, so that it does not pass for the end of a paragraph.
        text = _MARGIN.sub(lambda margin: " " if margin.string.startswith(("\r", "\n"), margin.end()) else "", text)
    found = [*search.images(text)] if syntax == "markdown" else []
    for view in _decodings(text, syntax):
        found += search.styles(view) if syntax == "css" else search.markup(view)
    addresses = dict.fromkeys(_IGNORED.sub("", one).strip(_BLANKS) for one in found)
    remote = [one for one in addresses if _REMOTE.match(one) or _EMBEDDED.match(one)]
    if _FRAME.search(text):
        remote += [one for one in addresses if one.lower().startswith("data:image/svg")]
    # Under a remote base, a relative address is remote too.
    return [one for one in addresses if one] if remote and search.has_remote_base else remote


def _decodings(text: str, syntax: Syntax) -> Iterator[str]:
    """A frame's `srcdoc` is decoded before it is parsed, and so is Markdown that follows a tag left open."""
    yield text
    if syntax == "markdown" and re.search("<[a-zA-Z]", text):
        yield (text := _unescaped(_ESCAPED.sub(r"\1", text)))
    for _ in range(_DECODINGS):
        if "srcdoc" not in text.lower() or (decoded := _unescaped(text)) == text:
            return
        yield (text := decoded)
    raise TooTangled


class _Search:
    """Matches may overlap, so what they cover is counted."""

    def __init__(self, size: int) -> None:
        self._left = 40 * size + 100_000
        self.has_remote_base = False

    def markup(self, text: str) -> Iterator[str]:
        # In a tag that is left open, `<a` is only the name of an attribute.
        clicked = set() if _OPEN_LOADER.search(text) else {match.end() for match in _CLICKED.finditer(text)}
        bases = [range(tag.start(), tag.end() + len(self._until(text, "<", tag.end()))) for tag in _BASE.finditer(text)]
        for match in _ATTRIBUTE.finditer(text):
            value = _unescaped(self._value(match))
            plain = _IGNORED.sub("", value).strip(_BLANKS)
            if match["list"]:
                yield from (one.rstrip(",;") for one in _IN_LIST.findall(value))
            elif match["script"] or plain.lower().startswith("javascript:"):
                yield from _quoted_addresses(value)
            elif match["refresh"]:
                yield from (refresh[1].rstrip("'\"") for refresh in [_REFRESH.match(value)] if refresh)
            elif match.start() not in clicked:
                self._spend(len(bases))
                self.has_remote_base |= any(match.start() in base for base in bases) and bool(_REMOTE.match(plain))
                yield value
        for match in _SCRIPT.finditer(text):
            yield from _quoted_addresses(self._until(text, "</script>", match.end()).partition(">")[2])
        if _STYLE.search(text):
            yield from self.styles(_unescaped(text))

    def styles(self, text: str) -> Iterator[str]:
        text = _CSS_ESCAPE.sub(_css_character, text)
        yield from (self._value(match) for match in _CSS_URL.finditer(text))
        for match in _CSS_STRINGS.finditer(text):
            yield from _quoted_addresses(self._until(text, "}", match.end()))

    def images(self, text: str) -> Iterator[str]:
        labels, any_label, searched = set(), False, 0
        for image in _IMAGE.finditer(text):
            if image[1] is not None:
                labels |= {_label(image[1]), _label(image[2] or "")}
                if text.startswith("(", image.end()):
                    yield self._destination(text, image.end() + 1, inline=True)
            elif image.start() >= searched:
                # Where its description ends is in doubt, so any destination in its paragraph may be its own.
                end = _BLANK_LINE.search(text, image.end())
                any_label, searched = True, end.start() if end else len(text)
                for link in _INLINE.finditer(text, image.end(), searched):
                    yield self._destination(text, link.end(), inline=True)
        for definition in _DEFINITION.finditer(text):
            if any_label or (definition[1] is not None and _label(definition[1]) in labels):
                yield self._destination(text, definition.end(), inline=False)

    def _destination(self, text: str, at: int, *, inline: bool) -> str:
        match = _DESTINATION.match(text, at)
        assert match is not None
        self._spend(len(match[0]) // 8)
        destination = match[1] if match[1] is not None else _balanced(match[2]) if inline else match[2]
        self._spend(len(destination))
        return _unescaped(_ESCAPED.sub(r"\1", destination))

    def _value(self, match: re.Match[str]) -> str:
        value = match["double"] or match["single"] or match["bare"] or ""
        self._spend(len(value))
        return value

    def _until(self, text: str, end: str, at: int) -> str:
        found = text.find(end, at)
        part = text[at : None if found < 0 else found]
        self._spend(len(part))
        return part

    def _spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise TooTangled


def _quoted_addresses(source: str) -> Iterator[str]:
    found = (match[2] for match in _IN_SCRIPT.finditer(source.replace("\\/", "/")))
    return (address for address in found if not _NAMESPACE.fullmatch(address))


def _balanced(word: str) -> str:
    depth = 0
    for match in _PARENTHESES.finditer(word):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if depth < 0:
            return word[: match.start()]
    return word


def _label(text: str) -> str:
    return "".join(text.split()).lower().upper().casefold()


def _unescaped(text: str) -> str:
    """As in an attribute, where `&copy=1` is not an entity."""
    try:
        return re.sub(r"&(?:#\w++;?|\w++;|(?:amp|lt|gt|quot)(?![\w=]))", lambda one: html.unescape(one[0]), text)
    except ValueError:
        raise TooTangled from None


def _css_character(escape: re.Match[str]) -> str:
    return chr(min(int(escape[1], 16), 0xD7FF)) if escape[1] else escape[2] or ""
