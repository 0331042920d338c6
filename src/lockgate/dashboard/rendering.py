"""Turns values into HTML. Whatever a template prints is escaped, with its hidden characters made visible.

The one exception is `exact`, for a form field that has to come back as it went. It still escapes markup.
"""

import functools
import json
import re

import jinja2
from markupsafe import Markup, escape

from lockgate.capabilities.events import SLIPS
from lockgate.capabilities.hidden import JOINED_OR_HIDDEN
from lockgate.capabilities.place_names import plainly
from lockgate.wording import (
    change_words,
    choice_words,
    count,
    local_time,
    offered_choices,
    question_words,
    quotation_note,
    standing_words,
)


@functools.cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lockgate.dashboard"),
        autoescape=True,
        finalize=_printed,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"exact": escape, "words": words, "count": count, "when": when, "sentence": sentence}
    environment.filters["change_words"] = change_words
    environment.filters |= {"choice_words": choice_words, "standing_words": standing_words}
    environment.filters |= {one.__name__: one for one in (offered_choices, plainly, question_words, quotation_note)}
    environment.globals["SLIPS"] = SLIPS
    return environment


def visible(text: str) -> str:
    return re.sub(JOINED_OR_HIDDEN, lambda piece: f"⟨U+{ord(piece[0]):04X}⟩" if piece["hidden"] else piece[0], text)


def words(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def when(time: str | float, layout: str = "%-d %b %Y, %H:%M") -> str:
    return local_time(time, layout)


def _printed(value: object) -> str:
    return value if isinstance(value, Markup) else visible(str(value))
