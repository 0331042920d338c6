"""Finds the contacts whom the person named. A miss costs one prompt, so whatever is in doubt is a miss.

A name counts only whole, and only if one contact alone has it. A name of one word could be an ordinary
word, so it also needs a capital that its place in the sentence does not explain, or quotation marks.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lockgate.capabilities.relayed import MAX_ALIASES, MAX_PEOPLE, MatchNames, Named
from lockgate.capabilities.requests import Failed
from lockgate.workers.channel import Channel
from lockgate.workers.contacts import Contact, read_contacts
from lockgate.workers.errors import ToolError, failed
from lockgate.workers.handles import Link

LONGEST_NAME = 6
"""In words."""

_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_ALWAYS_CAPITALISED = f"""
    {_DAYS} january february march april may june july august september october november december jan mar
    christmas easter christian english french german dutch
    adelaide america asia austin brooklyn carolina chad charlotte chelsea china dakota dallas denver florence
    geneva georgia india israel jordan kenya london madison montana orlando paris phoenix savannah sofia sydney
    victoria virginia washington
"""
"""Names that are also dates, places or languages, so that a capital shows nothing."""
_NOUNS = "art bill dawn faith grant hope jack mark pat ray rose sky summer will"
"""At the start of a sentence, "Bill's due" is not about Bill."""
_BESIDE_A_NAME = f"""
    i i'm i'll i've i'd {_DAYS} mr mrs ms dr prof please
    send email e-mail mail message text write tell ask invite remind thank answer forward give show let add cc bcc
    use check read get see update summarise summarize cancel move put ping notify contact include copy
    call meet book find did does has is was can could will would should if when to for from with and
"""
"""Words that are no part of the name next to them, even with a capital."""

# An address, a URL or a file's name is one word, so no name is found inside it.
_WORD = re.compile(r"\w++(?>(?:['.@/:+=?&#-]++\w++)*)")
_QUOTED = re.compile(r"""(?<!\w)["'`“‘]([^"'`“”‘’\n]{1,200})["'`”’](?!\w)""")  # noqa: RUF001

Name = tuple[str, ...]
Person = tuple[str, ...]
"""All of one contact's addresses."""


@dataclass(frozen=True)
class _Word:
    text: str
    folded: str
    """In lower case, and without a possessive ending."""
    possessive: bool
    follows: bool
    """Nothing but spaces, or the stop after an initial or a title, parts it from the word before."""
    opens: bool
    """It may start a sentence, a line or a quotation, and so have a capital whatever it means."""

    @property
    def may_be_a_name(self) -> bool:
        return self.text[0].isupper() and self.folded not in _BESIDE_A_NAME.split()


def match_names(channel: Channel, order: MatchNames) -> Named | Failed:
    try:
        contacts = read_contacts(Link(channel).stream(order.stream))
    except (ToolError, OSError) as error:
        return failed(str(error))
    return Named(people=named_in(order.text, contacts) if order.whole is None else called(order.whole, contacts))


def called(names: Sequence[str], contacts: Sequence[Contact]) -> tuple[Person, ...]:
    """For each name, the one contact who has it, or nobody."""
    bearers = _bearers(contacts)
    found = (bearers.get(key, set()) if (key := _key(name)) else set() for name in names)
    people = (next(iter(some)) if len(some) == 1 else () for some in found)
    return tuple(person if len(person) <= MAX_ALIASES else () for person in people)


def named_in(text: str, contacts: Sequence[Contact]) -> tuple[Person, ...]:
    bearers = _bearers(contacts)
    names = [*_names_in(_words(text), bearers), *_quoted_in(text, contacts)]
    people = (next(iter(bearers[name])) for name in names if len(bearers[name]) == 1)
    # Cutting a person's addresses short could leave out the one that wrote something.
    return tuple(dict.fromkeys(person for person in people if 0 < len(person) <= MAX_ALIASES))[:MAX_PEOPLE]


def _bearers(contacts: Sequence[Contact]) -> dict[Name, set[Person]]:
    """Cards with the same addresses are one person. A card with none still makes its names ambiguous."""
    bearers: dict[Name, set[Person]] = defaultdict(set)
    for contact in contacts:
        names = [_key(name) for name in contact.names]
        given = _key(contact.given)
        first = [given, given[:1]] if given else [name[:1] for name in names]
        for name in (*names, *first, *map(_key, contact.nicknames)):
            bearers[name].add(tuple(sorted(contact.addresses)))
    return bearers


def _names_in(words: list[_Word], known: dict[Name, set[Person]]) -> Iterator[Name]:
    """The longest name at each place uses up its words: "Ann Lee" names neither another Ann nor a Lee."""
    start = 0
    while start < len(words):
        name = max((name for name in _phrases(words, start) if name in known), key=len, default=())
        if name and _stands_alone(words, start, start + len(name)) and (len(name) > 1 or _is_a_name(words[start])):
            yield name
        start += len(name) or 1


def _quoted_in(text: str, contacts: Sequence[Contact]) -> list[Name]:
    """A full name or nickname, letter for letter, as in "the 'team' list". Never a first name."""
    whole = {name for contact in contacts for name in (*contact.names, *contact.nicknames)}
    return [name for quoted in _QUOTED.findall(text) if quoted in whole and (name := _key(quoted))]


def _phrases(words: list[_Word], start: int) -> Iterator[Name]:
    phrase: Name = ()
    for word in words[start : start + LONGEST_NAME]:
        if phrase and not word.follows:
            return
        phrase = (*phrase, word.folded)
        yield phrase


def _stands_alone(words: list[_Word], start: int, end: int) -> bool:
    """It is not part of a longer name that the book lacks, nor of a heading in capitals."""
    before = start > 0 and words[start].follows and words[start - 1].may_be_a_name
    after = end < len(words) and words[end].follows and words[end].may_be_a_name
    return not before and not after


def _is_a_name(word: _Word) -> bool:
    """Tells "send Mark this" from "mark this", "Mark this" and "in May"."""
    if len(word.folded) < 2 or word.folded in _ALWAYS_CAPITALISED.split() or not word.text[0].isalpha():
        return False
    owns = word.possessive and word.folded not in _NOUNS.split()
    return not word.text[0].islower() and not word.text.isupper() and (owns or not word.opens)


def _words(text: str) -> list[_Word]:
    text = unicodedata.normalize("NFKC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    words: list[_Word] = []
    end = 0
    for match in _WORD.finditer(text):
        gap, end = text[end : match.start()].strip(" "), match.end()
        folded, last = match[0].casefold(), words[-1] if words else None
        abbreviated = last is not None and gap == "." and _is_abbreviation(last)
        follows = last is not None and not last.possessive and (not gap or abbreviated)
        opens = last is None or gap not in ("", ",", "&")
        words.append(_Word(match[0], folded.removesuffix("'s"), folded.endswith("'s"), follows, opens))
    return words


def _is_abbreviation(word: _Word) -> bool:
    return len(word.text) == 1 or word.folded in ("mr", "mrs", "ms", "dr", "prof", "st")


def _key(name: str) -> Name:
    return tuple(word.folded for word in _words(name))
