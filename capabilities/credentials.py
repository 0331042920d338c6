"""Finds credentials in text by their shape, and masks them. Everything around them is left as it was.

The cost is linear in the text: each pattern opens with a literal, and either has bounded repeats or
cannot start again inside what it has just scanned. This catches accidents. It does not catch a
credential that is encoded, split or shaped like ordinary words.
"""

import re
import string
from collections.abc import Iterator
from itertools import pairwise

from lockgate.capabilities.fields import MASK as MASK

_Span = tuple[int, int]

_SHORTEST_TOKEN = 20
_TOKENS = (
    # A literal prefix, and what follows it.
    ("sk-", r"[\w-]{32,}"),  # Anthropic, OpenAI, OpenRouter
    ("sk_", r"(?:live|test)_\w{20,}"),  # Stripe
    ("rk_", r"(?:live|test)_\w{20,}"),
    ("whsec_", r"[\w+/]{32,}=*"),
    ("AKIA", r"[A-Z2-7]{16}\b"),  # AWS
    ("ASIA", r"[A-Z2-7]{16}\b"),
    ("gh", r"[pousr]_\w{36,}"),  # GitHub
    ("github_pat_", r"\w{50,}"),
    ("gl", r"(?:pat|dt|rt|ptt|cbt|oas|soat)-[\w-]{20,}(?:\.\w{2}\.\w{9})?"),  # GitLab
    ("xox", r"[abeprs]-\d[\w-]{20,}"),  # Slack
    ("xapp-", r"\d-[\w-]{20,}"),
    ("hooks.slack.com/", r"(?:services|workflows|triggers)/[\w/]{40,}"),
    ("AIza", r"[\w-]{35}(?![\w-])"),  # Google
    ("GOCSPX-", r"[\w-]{28,}"),
    ("ya29.", r"[\w.-]{40,}[\w-]"),
    ("npm_", r"[A-Za-z0-9]{36,}"),
    ("pypi-", r"AgE[\w-]{50,}"),
    ("hf_", r"[A-Za-z0-9]{34,}"),  # Hugging Face
    ("gsk_", r"[A-Za-z0-9]{48,}"),  # Groq
    ("xai-", r"[A-Za-z0-9]{60,}"),
    ("SG.", r"[\w-]{22}\.[\w-]{43}"),  # SendGrid
    ("AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
    ("eyJ", r"[\w-]{10,}+\.eyJ[\w-]{7,}+\.[\w-]{20,}"),  # A signed JWT
)

# Results are often JSON, so a line break or a quote may come with a backslash.
_QUOTE = r"""(?:\\?["'`])"""
_KEY_LINE = r"[A-Za-z0-9+/=]"
_KEY_KIND = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_KEY_START = rf"(?>(?:(?!-----).){{0,300}}?{_KEY_LINE}{{40,}})"
_KEY_TO_END = rf"(?>(?:[^-]++|-(?!----))*)-----END {_KEY_KIND}"
_KEY_CUT_SHORT = rf"(?>(?:(?>(?:\s|\\[rn])+){_KEY_LINE}{{16,}}+)*)"
_PRIVATE_KEY = rf"(?s)-----BEGIN {_KEY_KIND}{_KEY_START}(?:{_KEY_TO_END}|{_KEY_CUT_SHORT})"

_URL_PASSWORD = r"""://[^\s:/?#"'<>\[\\]{0,128}+:([^\s/?#"'<>\\]{1,256})@[\w\[]"""

# These two are matched against the text in lower case.
_GIVEN = rf"{_QUOTE}?\]?[ \t]{{0,40}}(?:: ?str ?=|:=|=>|[:=])[ \t]{{0,40}}"
_AUTHORIZATION = (
    rf"authorization{_GIVEN}{_QUOTE}?(?:(?:bearer|basic|token|bot|apikey) ([\w.~+/-]{{12,}}+=*)|([\w.~+/-]{{20,}}+=*))"
)
_LITERAL = rf"""(?:b?{_QUOTE}([^\s"'`\\]{{12,512}}+){_QUOTE}|([\w.~+/!@#%^*-]{{12,}}+=*+)(?![(\[]))"""
_SECRET_NAMES = (
    "pass(?:word|wd|phrase)",
    "secret(?:[_-]?key(?:_base)?)?",
    # Tokens that page through results must reach the model, and are named in many ways.
    "token(?:(?<![a-z_-]token)|"
    + "|".join(
        f"(?<={kind}token)|(?<={kind}[_-]token)"
        for kind in ("access", "api", "auth", "bearer", "bot", "refresh", "secret", "session", "private", "vault")
    )
    + ")",
    "key(?:"
    + "|".join(
        f"(?<={kind}key)|(?<={kind}[_-]key)"
        for kind in ("access", "account", "api", "auth", "encryption", "master", "private", "signing")
    )
    + ")",
)

_PLACEHOLDER = r"(?i)example|placeholder|redacted|change_?me|dummy|your[_-]|xxxxx|\*\*\*|\.\.\.|1234567|abcdefg"
_TEMPLATE = r"^[$%]\(?\w+\)?[s%]?$|^\$[{(]|^\{.*\}$|^\[.*\]$|%s"
_TYPE_NAME = r"[\w.]{0,40}(?:Key|Token|Secret|Password)[A-Za-z]{0,20}"
_STAND_IN_PASSWORD = r"(?i)(?:my|the|your|a|db|url)?[_ -]?(?:pass(?:word|wd)?|pwd?|secret|token|bar|test|.)\d?"


def mask_credentials(text: str) -> str:
    """The text with `MASK` in place of each credential."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted(_credentials(text)):
        if start >= done:
            pieces += (text[done:start], MASK)
        done = max(done, end)
    return "".join((*pieces, text[done:]))


def holds_credential(text: str) -> bool:
    return next(_credentials(text), None) is not None


def _credentials(text: str) -> Iterator[_Span]:
    # One character for each, so that positions hold, which `str.lower` alone does not promise.
    plain = text.encode("ascii", "replace").decode()
    yield from _tokens(plain)
    yield from (match.span() for match in re.finditer(_PRIVATE_KEY, plain))
    yield from _url_passwords(text)
    yield from _named_values(plain)


def _tokens(text: str) -> Iterator[_Span]:
    long_words = _long_words(text)
    for prefix, rest in _TOKENS:
        if prefix not in long_words:
            continue
        literal = re.escape(prefix)
        starts_a_word = rf"(?:(?<![\w-]{literal})|(?<=\\[nrt]{literal})|(?<=%3D{literal}))"
        for match in re.finditer(literal + starts_a_word + rest, text):
            body = match[0].removeprefix(prefix)
            if len(set(body)) >= 8 and not _is_placeholder(body) and not re.fullmatch(r"[a-z_-]+\d*", body):
                yield match.span()


def _long_words(text: str) -> str:
    """The small part of ASCII text in which a token could lie. Looking there first spares most patterns a pass."""
    in_tokens = (string.ascii_letters + string.digits + "_-+/.").encode()
    shapes = text.encode().translate(bytes.maketrans(in_tokens, b"w" * len(in_tokens)))
    return " ".join(text[run.start() : run.end()] for run in re.finditer(b"w" * _SHORTEST_TOKEN + b"w*", shapes))


def _url_passwords(text: str) -> Iterator[_Span]:
    for match in re.finditer(_URL_PASSWORD, text):
        if not _is_placeholder(match[1]) and not re.fullmatch(_STAND_IN_PASSWORD, match[1]):
            yield match.span(1)


def _named_values(text: str) -> Iterator[_Span]:
    lowered = text.lower()
    for pattern in (_AUTHORIZATION, *(name + _GIVEN + _LITERAL for name in _SECRET_NAMES)):
        for match in re.finditer(pattern, lowered):
            start, end = match.span(1 if match[1] else 2)
            if _looks_random(text[start:end]):
                yield start, end


def _is_placeholder(value: str) -> bool:
    """Past 100 characters, a real credential is likely enough to spell one of these words by chance."""
    return re.search(_PLACEHOLDER, value[:100]) is not None or re.search(_TEMPLATE, value[:100]) is not None


def _looks_random(value: str) -> bool:
    """Names, paths and phrases keep to one kind of character for a word at a time. Random text does not."""
    if _is_placeholder(value) or "://" in value or len(set(value)) < 8:
        return False
    if re.fullmatch(_TYPE_NAME, value):
        return False
    kinds = [(one.isdigit(), one.isupper()) for one in value[:256] if one.isalnum()]
    capital, small = (False, True), (False, False)
    changes = sum(before != after and (before, after) != (capital, small) for before, after in pairwise(kinds))
    return changes >= max(4, len(kinds) / 5)
