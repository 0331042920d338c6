"""Recognises account-security mail by its shape, which is much the same in every language.

Such a message is built around one code or one private link. Each code and link gets points for how it stands in the
message, and loses some if the message names another use for it. The guess leans towards withholding.
"""

import re
import tomllib
import unicodedata
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from lockgate.workers.screens.links import URL, has_token, is_for_an_account
from lockgate.workers.screens.phrases import LETTER, fold, languages_in, phrase
from lockgate.workers.screens.readable import subject_and_body

Stem = Literal["code", "password", "sign_in", "minutes", "other_use", "device"]

ENOUGH = 3
"""Points."""
_MOST_WEIGHED = 200
_FEW = 12
"""More codes than this are a table, and more private links a newsletter."""
_SHORT = 400
_BESIDE = 80
_NEAR = 250

_LINK = "\ue000"
_DIGITS = r"(?!(?:19|20)\d\d(?!\d))\d{4,8}|\d{3}[ -]\d{3}|\d{4} \d{4}|\d\d \d\d \d\d|\d(?: \d){3,7}"
_MIXED = r"(?=[A-Z-]{0,14}\d)(?=[\d-]{0,14}[A-Z])(?:[A-Z\d]{5,10}|[A-Z\d]{3,5}(?:-[A-Z\d]{3,5}){1,2})"
_LOWER_CASE = r"(?m:^|(?<=: ))(?=[a-z-]{0,10}\d[\d-]{0,9}[a-z])(?:[a-z\d]{4,5}-[a-z\d]{4,5}|[a-z\d]{6,8})"
_CURRENCY = r"[$€£¥₹₽₩₺円元원]|(?:USD|EUR|GBP|CHF|kr|zl|Kc)\b"
# Not part of a word, an amount, a date, a telephone number or a numbered reference.
_CODE = (
    rf"(?<![A-Za-z\d#№$€£¥₹/+=_@&])(?<!\d[ .,:-])(?<!\) )(?<![A-Z]{{2}}-)(?![A-Z]+-\d{{4}})"
    rf"(?:{_DIGITS}|{_MIXED}|{_LOWER_CASE})"
    rf"(?![A-Za-z\d%/@_]|[.,:-]\d| \d{{3}}| ?(?:{_CURRENCY}))"
)
_DOMAIN = r"\b[a-z]++\.[a-z]{2,}"
_AMOUNT_OR_TIME = rf"{_CURRENCY}|\d[.,]\d\d(?!\d)|\d[:h]\d\d(?!\d)"


@dataclass(frozen=True)
class _Message:
    subject: str
    text: str
    """The subject and the body, with one mark for each link."""

    @property
    def is_short(self) -> bool:
        return len(self.text) <= _SHORT

    def around(self, match: re.Match[str], reach: int) -> str:
        return fold(self.text[max(0, match.start() - reach) : match.end() + reach])

    def clause_before(self, match: re.Match[str]) -> str:
        return fold(re.split(r"[.,!?] |[。、]", self.text[max(0, match.start() - _BESIDE) : match.start()])[-1])

    def names_another_use(self, match: re.Match[str]) -> bool:
        """A word in a domain name is only what a service is called."""
        return _has("other_use", re.sub(_DOMAIN, "", f"{fold(self.subject)}\n{self.around(match, _BESIDE)}"))


def has_security_shape(text: str) -> bool:
    """`text` has been made `readable` and `visible`."""
    subject, body = subject_and_body(text)
    whole = f"{subject}\n{body}".replace(_LINK, "")
    lines = (" ".join(line.split()).strip(" >|*_`") for line in re.sub(URL, _LINK, whole).splitlines())
    digits = re.sub(r"(?![0-9])\d", _ascii_digit, "\n".join(filter(None, lines)))
    # HTML mail often gives each digit a box of its own.
    message = _Message(subject, re.sub(r"(?m)(?<=^\d)\n(?=\d$)", " ", digits))
    return (
        _gives_code(message)
        or _gives_link(message, re.findall(URL, whole))
        or _gives_password(message)
        or _reports_device(message)
    )


def _gives_code(message: _Message) -> bool:
    codes = list(re.finditer(_CODE, message.text))
    count = len({code[0] for code in codes})
    return any(_code_points(message, code, count, code is codes[0]) >= ENOUGH for code in codes[:_MOST_WEIGHED])


def _code_points(message: _Message, code: re.Match[str], count: int, first: bool) -> int:
    beside, near = message.around(code, _BESIDE), message.around(code, _NEAR)
    six_digits = re.fullmatch(r"(?:\d[ -]?){6}", code[0]) is not None
    stands_alone = f"\n{code[0]}\n" in f"\n{message.text[max(0, code.start() - 1) : code.end() + 1]}\n"
    return (
        2 * (stands_alone and count <= _FEW)
        + 2 * (_has("code", beside) or _has("password", message.clause_before(code)))
        + 2 * _is_urgent(near)
        + _has("sign_in", beside)
        + _has("sign_in", near)
        + (count == 1 or (first and stands_alone))
        + six_digits * (1 + (count == 1 and message.is_short))
        - (re.search(_AMOUNT_OR_TIME, beside, re.IGNORECASE) is not None)
        - 4 * message.names_another_use(code)
    )


def _gives_link(message: _Message, urls: list[str]) -> bool:
    marks = zip(urls, re.finditer(_LINK, message.text), strict=True)
    private = [(url, mark) for url, mark in marks if has_token(url)]
    count = len({url for url, _ in private})
    # The links of a footer are private too, where a sender counts clicks, so being the first is what stands out.
    return any(
        _link_points(message, url, mark, count) + (url == private[0][0]) >= ENOUGH
        for url, mark in private[:_MOST_WEIGHED]
    )


def _link_points(message: _Message, url: str, mark: re.Match[str], count: int) -> int:
    near, clause = message.around(mark, _NEAR), message.clause_before(mark)
    return (
        2 * is_for_an_account(url)
        + max(2 * _names_access(fold(message.subject)), 2 * _names_access(clause), _names_access(near))
        + _is_urgent(near) * (1 + (count == 1))
        - (count > _FEW)
        - 3 * message.names_another_use(mark)
    )


def _gives_password(message: _Message) -> bool:
    """A label that names a password, and after its colon one word that is not all letters."""
    values = re.finditer(r"(?m): ?(?=\S{0,40}\d)(?=\S{0,40}[A-Za-z])[!-~]{8,40}$", message.text)
    return any(
        _has("password", message.clause_before(value)) and not message.names_another_use(value) for value in values
    )


def _reports_device(message: _Message) -> bool:
    """A sign-in from a named browser, system or address is the subject, or comes with a caution."""
    start = fold(message.text[: 2 * _SHORT])
    titled = _has("sign_in", fold(message.subject)) and not re.match(r"(?i)(re|aw|sv):", message.subject)
    return _has("device", start) and _has("sign_in", start) and (titled or _cautions(start))


def _names_access(folded: str) -> bool:
    return _has("password", folded) or _has("sign_in", folded)


def _is_urgent(folded: str) -> bool:
    """It lasts some minutes, or is not to be shared."""
    return re.search(rf"(?<![\d:.,])\d\d? ?(?:{_stem('minutes').pattern})", folded) is not None or _cautions(folded)


def _cautions(folded: str) -> bool:
    return any(phrase(language, "caution").search(folded) for language in languages_in(folded))


def _has(stem: Stem, folded: str) -> bool:
    return _stem(stem).search(folded) is not None


def _ascii_digit(digit: re.Match[str]) -> str:
    return str(unicodedata.digit(digit[0]))


@cache
def _stem(stem: Stem) -> re.Pattern[str]:
    table = tomllib.loads(Path(__file__).with_name("stems.toml").read_text(encoding="utf-8"))
    choices = "|".join(fold(table[stem]).splitlines())
    return re.compile(choices.replace("<", f"(?<!{LETTER})").replace(">", f"(?!{LETTER})"))
