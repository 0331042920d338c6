"""Finds what a reader's mail program, terminal or browser would treat as a link, in time linear in the text."""

import hashlib
import re
from collections.abc import Iterator

MAX_LINKS = 1_000

# A bare `notes.md` is a file, so without a scheme, `www.` or a path, only well-known endings count.
_ENDINGS = (
    "com|net|org|edu|gov|info|biz|io|co|ai|app|dev|me|xyz|top|site|online|link|cloud|club|shop|tech|website|icu|tv"
    "|uk|de|fr|nl|eu|us|ru|cn|jp|br|au|ca|ch|cz|dk|es|fi|kr|ly|mx|nz|se|su|tk|tw|ua|za|xn--[a-z0-9-]{1,59}"
)
_WORD = re.compile(r'[^\s<>"]+')
_SCHEME = re.compile(r"(?:https?|ftps?|wss?):[/\\]*|[/\\]{2}(?=[\w-]+\.\w)", re.IGNORECASE)
_START = re.compile(
    rf"""
      (?:https?|ftps?|wss?):(?=[/\\]*+[^\s/\\'`)*,])
    | (?<![a-z0-9])[a-z][a-z0-9]*+://(?=\w)
    | mailto:(?=[^?:]*+[?:])
    | (?<![\w/\\])[/\\]{{2}}(?=[\w-]++\.\w)
    | (?<![\w.-])[._-]*+(?P<bare>
          www\.\w
        | (?<!\w/)[\w.-]*\w\.(?:[a-z]{{2,24}}(?::\d+)?|\d{{1,3}}:\d+|\d{{1,3}}\.\d{{1,3}}\.\d{{1,3}})[/?]\w
        | (?<!\w/)[\w.-]*\w\.[a-z]{{2,24}}(?::\d+)?/[^\w\s]++\w
        | (?<!\w@)(?!(?:self\.|this\.)?\w++\.\w++\()  # neither a mail address nor `logger.info(`
          [\w.-]*\w\.(?:{_ENDINGS})(?!_*+[^\W_]|[.-]\w|(?:\+[\w.+-]{{0,64}})?@\w)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_DESTINATION = re.compile(r"(?>(?:[^()]|\([^()]*+\))*)(?=\))")
_PUNCTUATION = ".,;:!?*_~'`|)]}"


def link_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each link starts and ends. It runs as far as the greediest reader would take it."""
    for word in _WORD.finditer(text):
        at = 0
        while match := _START.search(word[0], at):
            start = _start(match)
            at = max(_end(word[0], start), match.end())
            yield word.start() + start, word.start() + at


def links_in(text: str) -> tuple[str, ...]:
    """Each link once, in the spelling of `normal_link`. Past MAX_LINKS, one that nobody can have supplied."""
    found: dict[str, None] = {}
    for start, end in link_spans(text):
        if link := normal_link(text[start:end]):
            found[link] = None
            if len(found) > MAX_LINKS:
                return (*list(found)[:MAX_LINKS], f"and more, of {len(text)} characters")
    return tuple(found)


def link_start(word: str) -> int | None:
    """Where the link in a run of text without spaces begins, if there is one."""
    match = _START.search(word)
    return _start(match) if match else None


def normal_link(link: str) -> str:
    """Without its scheme or the punctuation of the sentence around it, and with the host in lower case."""
    scheme = _SCHEME.match(link)
    host, slash, rest = link[scheme.end() if scheme else 0 :].rstrip(".,;:!?*_").partition("/")
    return (host.lower() + slash + rest).removesuffix("/")


def supplied_by(party: str, link: str) -> str:
    return hashlib.sha256(f"{party} {link}".encode(errors="replace")).hexdigest()[:24]


def _start(match: re.Match[str]) -> int:
    return match.start("bare") if match["bare"] else match.start()


def _end(word: str, start: int) -> int:
    if word.endswith("](", 0, start) and (destination := _DESTINATION.match(word, start)):
        return destination.end()
    if word.endswith("[", 0, start) and (close := word.find("](", start)) > 0:
        shown = word[start:close]
        if word.startswith((shown, f"https://{shown}", f"http://{shown}"), close + 2):
            return close
    link = word[start:].rstrip(_PUNCTUATION)
    end = start + len(link)
    return end + 1 if link.count("(") > link.count(")") and word.startswith(")", end) else end
