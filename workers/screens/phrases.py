"""Reads phrases.toml, and folds text and phrases alike so that only their wording matters."""

import re
import tomllib
import unicodedata
from functools import cache
from pathlib import Path
from typing import Literal

Kind = Literal["code", "any_code", "other_use", "action", "alert", "caution"]

# Accents, Arabic vowel signs, variation selectors, fillers, and format characters such as zero-width spaces.
_IGNORED = (
    "[\u00ad\u0300-\u036f\u061c\u0640\u064b-\u065f\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\ufe00-\ufe0f\ufeff\U000e0000-\U000e01ef]"
)
_LOOK_ALIKES = (("[\u2010-\u2015\u2212]", "-"), ("[\u2018\u2019]", "'"), ("\u0131", "i"), ("\u0142", "l"))
# Only these scripts can be relied on to put spaces around words.
LETTER = "[a-z\u0430-\u044f]"


def visible(text: str) -> str:
    """Compatibility forms unified, and accents and invisible characters left out."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", re.sub(_IGNORED, "", unicodedata.normalize("NFKD", text)))


def fold(text: str) -> str:
    text = visible(text).casefold()
    for pattern, plain in _LOOK_ALIKES:
        text = re.sub(pattern, plain, text)
    return text


def languages_in(folded: str) -> list[str]:
    """Those that are worth trying. The patterns of the rest are never compiled."""
    return [name for name, table in _tables().items() if any(hint in folded for hint in table["hints"].split("|"))]


@cache
def phrase(language: str, kind: Kind) -> re.Pattern[str]:
    choices = "|".join(_tables()[language][kind].splitlines())
    choices = choices.replace("(", "(?:").replace("*", r"[^\W\d]{0,12}").replace("~", ".{0,40}?")
    return re.compile(f"(?<!{LETTER})(?:{choices})(?!{LETTER})")


@cache
def _tables() -> dict[str, dict[str, str]]:
    tables = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text(encoding="utf-8"))
    return {name: {kind: _folded(kind, choices) for kind, choices in table.items()} for name, table in tables.items()}


def _folded(kind: str, choices: str) -> str:
    """An umlaut is often spelled with an e after the vowel. Hints are plain strings, and cannot allow for that."""
    return fold(choices if kind == "hints" else re.sub("[äöü]", r"\g<0>e?", choices))
