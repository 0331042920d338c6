"""Releases a run's answer: to an audience only if it is cleared, and with no link that could carry data out."""

import re

from lockgate.capabilities.inert import InertStream
from lockgate.capabilities.links import normal_link
from lockgate.workers.gate.calls.screening import masked, screen, screens_for
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.typed import typed_in


class Withheld(Exception):
    """Says why."""


async def release(context: Context, answer: str) -> str:
    context.session.refresh()
    context.grant()
    sifted = await screen(context, "answer", None, [answer])
    if reason := context.withholds():
        raise Withheld(reason)
    if (text := sifted.texts[0]) is None:
        raise Withheld(f"The answer was not shown: {sifted.reason}")
    if not _at_risk(context):
        return text
    stream = _inert_stream(context)
    return stream.feed(text) + stream.close()


def known_link(context: Context, link: str) -> bool:
    """The person typed it, or it stands letter for letter in something that no model had a hand in."""
    history = context.session.history
    if any(normal_link(link) in typed_in(text).links for text in (history.turn, *history.said)):
        return True
    host = re.split(r"[/?#]", normal_link(link))[0]
    return any(one.quotable and link in one.text and host not in one.given for one in list(context.readings))


class LiveText:
    """The model's text as it arrives, for the owner alone, and only where no screen must see all of it first."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._pending = ""
        self._stream: InertStream | None = None

    def feed(self, text: str, *, last: bool = False) -> str:
        context = self._context
        if context.audience is not None or context.delegated or screens_for(context.policy, "answer"):
            return ""
        # A word is held until it is whole, so that a secret cannot slip through in two halves.
        text = self._pending + text
        end = len(text) if last else max(text.rfind(" "), text.rfind("\n"), len(text) - 4_096) + 1
        ready, self._pending = masked(context, text[:end]), text[end:]
        if self._stream is None and _at_risk(context):
            self._stream = _inert_stream(context)
        if self._stream is None:
            return ready
        ready = self._stream.feed(ready)
        if last:
            ready, self._stream = ready + self._stream.close(), None
        return ready


def _inert_stream(context: Context) -> InertStream:
    def private(word: str) -> bool:
        return any(context.policy.levels.private(one.label) and word in one.text for one in context.readings)

    return InertStream(lambda link: known_link(context, link), private)


def _at_risk(context: Context) -> bool:
    return context.policy.levels.private(context.session.label)
