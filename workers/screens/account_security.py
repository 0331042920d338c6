"""Recognises password resets, one-time codes, sign-in links and security alerts, by their wording or their shape.

The wording is known in sixteen languages, and a topic is never enough. A message must also carry a code or a link, or
speak to its reader as such messages do, so that mail about passwords gets through. Both are heuristics.
Of a long message they read the first `HEAD` and the last `TAIL` characters of text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lockgate.workers.screens.links import URL, has_token, is_for_an_account, opens_an_account
from lockgate.workers.screens.phrases import Kind, fold, languages_in, phrase, visible
from lockgate.workers.screens.readable import readable
from lockgate.workers.screens.shapes import has_security_shape

HEAD = 50_000
TAIL = 20_000

_BESIDE = 60
_NEAR = 400
_SUBJECT_EXTRAS = 30
"""Room in a subject for a service's name and the like."""

# A link shrinks to one private-use character, so that its length and its digits count for nothing.
_PLAIN_LINK, _TOKEN_LINK, _ACCOUNT_LINK = "\ue000", "\ue001", "\ue002"

_DIGITS = r"(?!(?:19|20)\d\d(?:-\d\d-\d\d)?(?![ -]?\d))\d(?:[ -]?\d){3,9}"
_MIXED = r"(?=[a-z-]{0,9}\d)(?=[\d-]{0,9}[a-z])(?:[a-z\d]{5,10}|[a-z\d]{3,5}-[a-z\d]{3,5})"
_CODE = rf"(?<![a-z\d#$€£/])(?<!\d[ .,:-])(?:{_DIGITS}|{_MIXED})(?![a-z\d%/@]|[.:-]\d|[ ,]\d{3})"
_REFERENCE = r"(?:ticket|issue|bug|order|invoice|build|rfc|pr) [a-z-]{0,8}\d+"
_FORWARD = r"^(?:(?:fwd?|wg|tr|rv|enc): ?)+"


@dataclass(frozen=True)
class _Message:
    text: str
    subjects: tuple[str, ...]
    language: str

    def around(self, kind: Kind, *reaches: int) -> Iterator[tuple[str, ...]]:
        """For each phrase of this kind, the text within each reach of it."""
        for match in phrase(self.language, kind).finditer(self.text):
            yield tuple(self.text[max(0, match.start() - reach) : match.end() + reach] for reach in reaches)

    def says(self, kind: Kind, text: str) -> bool:
        return phrase(self.language, kind).search(text) is not None

    def is_titled(self, kind: Kind) -> bool:
        """Whether such a phrase is most of a subject, and not something that the subject talks about."""
        return any(
            (match := phrase(self.language, kind).match(subject)) and len(subject) - match.end() <= _SUBJECT_EXTRAS
            for subject in self.subjects
        )


def is_security_message(text: str) -> bool:
    """Whether this message, as plain text, HTML, JSON or raw mail, could give away or guard an account."""
    text = _prepared(text)
    messages = _in_each_language(text)
    return _is_worded_so(text, messages) or any(one.is_titled("alert") for one in messages) or has_security_shape(text)


def has_security_wording(text: str) -> bool:
    """For text that may be no message at all: a command's output or a table can have the shape of one."""
    text = _prepared(text)
    return _is_worded_so(text, _in_each_language(text))


def _prepared(text: str) -> str:
    text = readable(text)
    return visible(text if len(text) <= HEAD + TAIL else f"{text[:HEAD]}\n{text[-TAIL:]}")


def _in_each_language(text: str) -> list[_Message]:
    lines = fold(re.sub(URL, _link_mark, text))
    subjects = _subjects(lines)
    words = re.sub(_REFERENCE, "", " ".join(word for word in lines.split() if word.strip(">")))
    return [_Message(words, subjects, language) for language in languages_in(words)]


def _is_worded_so(text: str, messages: list[_Message]) -> bool:
    return any(map(opens_an_account, re.findall(URL, text))) or any(
        _gives_code(one) or _gives_link(one) or _raises_alert(one) for one in messages
    )


def _gives_code(message: _Message) -> bool:
    for beside, near in message.around("code", _BESIDE, _NEAR):
        if message.says("other_use", beside):
            continue
        if re.search(_CODE, beside) or (re.search(_CODE, near) and _is_addressed(message, "code", near)):
            return True
    if any(message.says("other_use", subject) for subject in message.subjects):
        return False
    return any(
        re.search(_CODE, beside) and message.says("caution", near) and not message.says("other_use", near)
        for beside, near in message.around("any_code", _BESIDE, _NEAR // 2)
    )


def _gives_link(message: _Message) -> bool:
    return any(
        _ACCOUNT_LINK in near
        or (_TOKEN_LINK in near and _is_addressed(message, "action", near))
        or (message.says("caution", near) and (_PLAIN_LINK in near or message.is_titled("action")))
        for (near,) in message.around("action", _NEAR)
    )


def _raises_alert(message: _Message) -> bool:
    return any(message.says("caution", near) for (near,) in message.around("alert", _NEAR))


def _is_addressed(message: _Message, kind: Kind, near: str) -> bool:
    return message.says("caution", near) or message.is_titled(kind)


def _subjects(lines: str) -> tuple[str, ...]:
    """The message's own and those that it forwards, without prefixes such as "Fwd:" and "[Acme]"."""
    found = re.findall(r'\bsubject"?: ?"?([^\n"]{1,200})', lines)[:8]
    return tuple(re.sub(r"^(?:\[[^\]]*\] ?)?(?:your )?", "", re.sub(_FORWARD, "", one.strip())) for one in found)


def _link_mark(url: re.Match[str]) -> str:
    if not has_token(url[0]):
        return _PLAIN_LINK
    return _ACCOUNT_LINK if is_for_an_account(url[0]) else _TOKEN_LINK
