"""What the person typed. A value counts only whole, and only as the kind of thing it is.

Typing a value is not asking for something to be done with it: "show me file 13" must not delete
that file. So an irreversible call counts as typed only if one clause of the request orders the act
and gives every value in its role. The grammar is small and English. Whatever it misses is asked.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.links import link_start, links_in, normal_link
from lockgate.capabilities.urls import Url

MAX_CLAUSES = 256
LONGEST_CLAUSE = 64

_CHANGES = {"change", "update", "set", "reset", "modify"}
_SYNONYMS = (
    _CHANGES,
    {"delete", "remove", "erase", "destroy", "purge", "wipe"},
    {"pay", "send", "transfer", "wire", "refund"},
    {"book", "reserve"},
    {"buy", "purchase"},
    {"cancel"},
)
_OPENERS = {"please", "kindly", "can", "could", "would", "you", "now", "also", "first", "make", "sure", "to"}
_BREAKS = {"and", "then", "but", "or", "not", "except", "if", "unless", "after", "before", "because", "instead"}
_ID_WORDS = {"id", "uid", "number", "no"}
_CURRENCIES = {"$", "€", "£", "¥", "usd", "eur", "gbp", "chf", "dollar", "euro", "pound", "franc"}
_FILLERS = {"the", "a", "an", "my", "our", "new", "to", "as", "with", "named", "called", *_ID_WORDS, *_CURRENCIES}
_AFTER_A_NUMBER = {"to", "from", "for", "with", "in", "on", "please", "now", "permanently", *_CURRENCIES}
_AMOUNTS = {"amount", "price", "total", "sum", *_CURRENCIES}
_SECRETS = {"password", "passphrase", "passcode", "pin", "secret", "token", "key"}

_WORD = re.compile(r"""[^\s<>"“”‘’`()\[\],;]+""")  # noqa: RUF001
_TOKEN = re.compile(
    r"""(?<!\w)["'`“‘](?P<quoted>[^"'`“”‘’\n]{1,2000})["'`”’](?!\w)"""  # noqa: RUF001
    r"|[$€£¥#]"
    r"|\.{0,2}[^\s$€£¥.,;:!?](?:[^\s$€£¥]*[^\s$€£¥.,;:!?])?"
    r"|(?P<stop>[.,;!?\n])"
)
_NUMBER = re.compile(r"\d{1,20}(?:\.\d{1,8})?")
_GROUPED = re.compile(r"\d{1,3}(?:,\d{3}){1,6}(?:\.\d{1,8})?")


@dataclass(frozen=True)
class Token:
    text: str
    quoted: bool

    @property
    def word(self) -> str | None:
        """An ordinary word, in the singular. One could be picked out of any request, so it is never a value."""
        if self.quoted or re.search(r"[\d_./@]", self.text):
            return None
        return "id" if self.text == "#" else _singular(self.text.lower())


Clause = tuple[Token, ...]


@dataclass(frozen=True)
class Typed:
    addresses: frozenset[str]
    links: frozenset[str]
    clauses: tuple[Clause, ...]
    """Each from its first word that is not a courtesy, which in an order is the verb."""

    def has_url(self, url: str) -> bool:
        return _whole(url) and normal_link(url) in self.links

    def order(self, tool: str, values: tuple[tuple[str, str], ...], spent: tuple[int, ...]) -> int | None:
        """The first clause, of those not yet spent, that orders exactly this call."""
        if not values:
            return None
        act = _Act.of(tool)
        for number, clause in enumerate(self.clauses):
            ordered = number not in spent and clause[0].word in act.verbs
            if ordered and all(act.given(clause, parameter, value) for parameter, value in values):
                return number
        return None


@dataclass(frozen=True)
class _Act:
    """What a tool's name says: `delete_file` is ordered by "delete" or "remove", and acts on a "file"."""

    verbs: set[str]
    nouns: set[str]

    @classmethod
    def of(cls, tool: str) -> "_Act":
        words = _words(tool.rpartition("__")[2])
        verbs = next((group for word in words for group in _SYNONYMS if word in group), set(words[:1]))
        return cls(verbs, set(words) - verbs)

    def given(self, clause: Clause, parameter: str, value: str) -> bool:
        names = set(_words(parameter))
        amount = bool(names & _AMOUNTS) and not names & _ID_WORDS
        places = (place for place in range(1, len(clause)) if _spells(clause[place], value, amount=amount))
        return any(self._in_role(clause, place, names, amount=amount) for place in places)

    def _in_role(self, clause: Clause, place: int, names: set[str], *, amount: bool) -> bool:
        """An identifier, a secret or a new setting follows its noun. The rest may follow the verb or a value."""
        number = _NUMBER.fullmatch(clause[place].text.replace(",", "")) is not None
        following = clause[place + 1].word if place + 1 < len(clause) else None
        if number and following is not None and following not in _AFTER_A_NUMBER:
            # It counts something else, as in "13 days" or "13 June".
            return False
        lead = next(before for before in range(place - 1, -1, -1) if before == 0 or clause[before].word not in _FILLERS)
        marked = any(token.word in _ID_WORDS for token in clause[lead:place])
        nouns = (names & _SECRETS or (names if amount else names | self.nouns)) - _FILLERS
        if clause[lead].word in nouns:
            return True
        if self.verbs == _CHANGES or nouns & _SECRETS:
            return False
        if number and not amount:
            return marked and lead == 0 and not nouns
        return (lead == 0 or clause[lead].word is None) and not (amount and marked)


@functools.lru_cache(maxsize=128)
def typed_in(text: str) -> Typed:
    addresses = {address for word in _WORD.findall(text) if (address := _address(word))}
    clauses = tuple(itertools.islice(_clauses(text), MAX_CLAUSES))
    return Typed(frozenset(addresses), _links(text), clauses)


def _clauses(text: str) -> Iterator[Clause]:
    clause: list[Token] = []
    for match in _TOKEN.finditer(text + "\n"):
        token = Token(match["quoted"] or match[0], quoted=match["quoted"] is not None)
        if match["stop"] or token.word in _BREAKS:
            if clause:
                yield tuple(clause[:LONGEST_CLAUSE])
            # What follows "not", "if" or "before" is no order, so that word stays in the verb's place.
            clause = [] if match["stop"] or token.word in ("and", "then") else [token]
        elif clause or token.word not in _OPENERS:
            clause.append(token)


def _spells(token: Token, value: str, *, amount: bool) -> bool:
    if token.word is not None:
        return False
    if amount and _NUMBER.fullmatch(value):
        digits = token.text.replace(",", "") if _GROUPED.fullmatch(token.text) else token.text
        return _NUMBER.fullmatch(digits) is not None and Decimal(digits) == Decimal(value)
    if token.text == value:
        return True
    if link_start(value) == 0:
        return _whole(value) and normal_link(value) == normal_link(token.text)
    # An address in the call may differ in case, but may not bring a display name of its own.
    return value.lower() == _address(token.text)


def _address(word: str) -> str | None:
    try:
        return parse_address(word.removeprefix("mailto:").strip("'.:!?*").removesuffix("'s"))
    except ValueError:
        return None


def _links(text: str) -> frozenset[str]:
    links = set(links_in(text))
    for word in [*(f"https://{link}" for link in links), *text.split()]:
        # Also as it will be dialled: escaped, without its fragment, and with any brackets of its own.
        with contextlib.suppress(ValueError):
            links.add(normal_link(str(Url.parse(word))))
    return frozenset(links)


def _whole(url: str) -> bool:
    """Links are compared without closing punctuation, in which a URL could otherwise spell a message."""
    return url == url.rstrip(".,;:!?*_")


def _words(name: str) -> list[str]:
    return [_singular(word.lower()) for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _singular(word: str) -> str:
    return word if word in _FILLERS or word.endswith("ss") else word.removesuffix("s")
