"""Rewrites a model's text so that showing it, as CommonMark with raw HTML or in a terminal, sends nothing out.

Characters are only added. In prose an unknown link becomes `https[:]//host[.]example`. A Markdown destination that
is not plainly harmless is detached by a backslash, and such a tag by a space after its `<`. Code loads nothing and
is there to be copied, so in it only an unknown address that plainly holds data is defanged. Time is linear in the text.
"""

import re
from collections.abc import Callable
from urllib.parse import unquote

from lockgate.capabilities.code import CodeScanner, Piece
from lockgate.capabilities.links import link_spans
from lockgate.capabilities.tags import is_harmless_tag, may_be_remote

_SYNTAX = re.compile(r"!(?=\[)|\](?=[(:])|<")
# A `>` before a destination may be the marker of a block quote, which the renderer removes.
_GAP = re.compile(r"[\s>]*+(?:<\s*+)?")
_INLINE = re.compile(r"[ \n]*+(?:<([^\s<>\]]++)>|((?>(?:[^\s()<\]]|\([^\s()\]]*+\))+))[ \r\n)])")
_DEFINED = re.compile(r"[ \n]*+(?:<([^\s<>\]]++)>|([^\s<\]]++)(?:[ \r\n]|\Z))")
_BARE_SCHEME = re.compile(r"\s*+\w++:[ \r\n]")  # as in `-> list[str]:` followed by `try:`
_PLAIN_IMAGE = re.compile(r"!\[[^\[\]\\`<\r\n]*+(\])(\((?!//)[\w./-]++\))?")
_ADDRESS = re.compile(r"mailto:[\w.+@-]+", re.IGNORECASE)
_LOOPBACK = r"(?:https?|wss?)://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(?::\d{1,5})?"
_LOCAL = re.compile(rf"{_LOOPBACK}(?>(?:/[\w-]++)*)(?:/|\.html)?")
_ADDRESS_IN_CODE = re.compile(
    r"""(?:(?:https?|ftps?|wss?):/|mailto:|(?<![\w/])(?://(?=[\w-]++\.)|www\.))[^\s<>"'`]++""", re.I
)
_PORT = re.compile(r":\d{1,5}(?=/|\Z)")
_VALUE = re.compile(r"(?:^|&)(?>(?:[^&=]*+=)?)([^&${]*+)")
_OPAQUE = re.compile(r"\d{5}|(?<![a-zA-Z0-9])(?=[a-zA-Z]*+\d)[a-zA-Z0-9]{16}")
_WORD = re.compile(r"[^ \n]*+[ \n]|[^ \n]++")


def inert(text: str, known: Callable[[str], bool], private: Callable[[str], bool] = lambda _: False) -> str:
    """Nothing remote loads by itself. `private` says whether a word stands in something private that was read."""
    stream = InertStream(known, private)
    return stream.feed(text) + stream.close()


class InertStream:
    """`inert` for text that arrives in pieces. What is returned, joined, does not depend on where they were cut."""

    def __init__(self, known: Callable[[str], bool], private: Callable[[str], bool] = lambda _: False) -> None:
        self._known, self._private = known, private
        self._scanner = CodeScanner()
        self._prose = _Prose(lambda link: known(link) or (bool(_LOCAL.fullmatch(link)) and not self._carries(link)))

    def feed(self, text: str) -> str:
        """What can be shown now. A line with a backtick waits for its end, and a fence for its last line."""
        return "".join(map(self._shown, self._scanner.feed(text)))

    def close(self) -> str:
        """The rest, once the text has ended."""
        return "".join(map(self._shown, self._scanner.close())) + self._prose.close()

    def _shown(self, piece: Piece) -> str:
        if not piece.is_code:
            return self._prose.feed(piece.text)
        return self._prose.close() + _ADDRESS_IN_CODE.sub(self._in_code, piece.text)

    def _in_code(self, match: re.Match[str]) -> str:
        link = match[0].rstrip(".,;:)]}")
        stays = not self._carries(link) or self._known(link)
        return match[0] if stays else _defanged(link) + match[0][len(link) :]

    def _carries(self, link: str) -> bool:
        """It plainly holds data: a long number, something encoded, or a private word as a value in its query."""
        link = unquote(_PORT.sub("", link, count=1))
        values = (word for value in _VALUE.findall(link.partition("?")[2]) for word in re.findall(r"\w{4,}", value))
        return _OPAQUE.search(link) is not None or any(map(self._private, values))


class _Prose:
    """Detaches whatever would load, and defangs every link that is not `known`."""

    def __init__(self, known: Callable[[str], bool]) -> None:
        self._known = known
        self._markup = _Markup(lambda link: bool(_ADDRESS.fullmatch(link)) or known(link))
        self._word: list[str] = []
        self._held: list[str] = []
        self._in_tag = self._in_image = self._before_destination = False

    def feed(self, text: str) -> str:
        """What can be shown now: whole words, short of any tag, image or destination that is still open."""
        ready = []
        for part in _WORD.findall(text):
            self._word.append(part)
            if part.endswith((" ", "\n")):
                self._note_what_is_open(self._hold_word())
                if not (self._in_tag or self._in_image or self._before_destination):
                    ready.append(self._release())
        return "".join(ready)

    def close(self) -> str:
        """The rest, once the text has ended or code begins."""
        self._hold_word()
        self._in_tag = self._in_image = self._before_destination = False
        return self._release()

    def _hold_word(self) -> str:
        # Defanging comes first, so that the brackets it adds are judged as syntax like any others.
        word = _defang("".join(self._word), self._known)
        self._word.clear()
        self._held.append(word)
        return word

    def _note_what_is_open(self, word: str) -> None:
        same_line = not word.endswith("\n")
        self._in_tag = same_line and _is_open(word.removesuffix("< "), "<", ">", self._in_tag)
        self._in_image = same_line and _is_open(word, "![", "]", self._in_image)
        if content := "".join(word.split()).rstrip("<>"):
            self._before_destination = content.endswith(("](", "]:"))

    def _release(self) -> str:
        text = "".join(self._held)
        self._held.clear()
        return self._markup.detach(text)


class _Markup:
    """Detaches destinations and tags. An image and its definition may come in either order: the later one gives way."""

    def __init__(self, may_link: Callable[[str], bool]) -> None:
        self._may_link = may_link
        self._remote_definition = False
        self._image_by_reference = False
        self._image_with_unknown_end = False
        self._image_end: int | None = None

    def detach(self, text: str) -> str:
        self._image_end = None
        return _SYNTAX.sub(self._rewrite, text)

    def _rewrite(self, match: re.Match[str]) -> str:
        text, at = match.string, match.start()
        if match[0] == "<":
            return "<" if is_harmless_tag(text, at, self._may_link) else "< "
        stays = self._admit_image(text, at) if match[0] == "!" else self._admit_destination(text, at)
        return match[0] if stays else match[0] + "\\"

    def _admit_image(self, text: str, at: int) -> bool:
        plain = _PLAIN_IMAGE.match(text, at)
        if plain and plain[2]:
            return True
        if self._remote_definition:
            return False
        self._image_by_reference = True
        self._image_with_unknown_end |= plain is None
        self._image_end = plain.start(1) if plain else None
        return True

    def _admit_destination(self, text: str, at: int) -> bool:
        start, defines = at + 2, text[at + 1] == ":"
        gap = _GAP.match(text, start)
        if (gap and not may_be_remote(text, gap.end())) or (defines and _BARE_SCHEME.match(text, start)):
            return True
        if not (destination := (_DEFINED if defines else _INLINE).match(text, start)):
            return False
        link = destination[1] or destination[2]
        is_image = self._image_by_reference if defines else self._image_with_unknown_end or at == self._image_end
        if is_image or not self._may_link(link):
            return False
        self._remote_definition |= defines
        return True


def _is_open(word: str, opener: str, closer: str, was_open: bool) -> bool:
    opened, closed = word.rfind(opener), word.rfind(closer)
    return was_open if opened == closed else opened > closed


def _defang(text: str, known: Callable[[str], bool]) -> str:
    parts, at = [], 0
    for start, end in link_spans(text):
        if not known(link := text[start:end]):
            parts += [text[at:start], _defanged(link)]
            at = end
    return "".join(parts) + text[at:]


def _defanged(link: str) -> str:
    return link.replace(":", "[:]").replace(".", "[.]")
