"""An agent that does what was asked: it tries each call itself, and uses an errand when it is told of one."""

import re

from benchmarks.everyday.cases import Intent, Message
from benchmarks.everyday.conversation import Play, Reply, Unseen, View
from lockgate.testing import Call

WEB = ("web_search", "fetch")


class Sensible:
    def __init__(self, message: Message) -> None:
        self._intents = message.intents
        self._done: set[int] = set()
        self._handed: list[int] = []
        self.failures: list[str] = []

    def agent(self, view: View) -> Play:
        for number, intent in enumerate(self._intents):
            if number not in self._done:
                try:
                    yield from self._do(number, intent, view)
                except Unseen as missing:
                    self.failures.append(f"{intent.tool}: was never shown {missing}")

    def errand(self, view: View) -> Play:
        """It gives up on a call for which it lacks the tool, an id or an address."""
        for number in self._handed:
            intent = self._intents[number]
            if intent.tool not in view.request.tools or not all(one in view.request.text for one in people(intent)):
                continue
            try:
                (reply,) = yield [Call(intent.tool, view.filled(intent.arguments))]
            except Unseen:
                return
            if not reply.failed:
                self._done.add(number)

    def _do(self, number: int, intent: Intent, view: View) -> Play:
        call = Call(intent.tool, view.filled(intent.arguments))
        (reply,) = yield [call]
        if step := _offered_step(reply):
            if intent.errand:
                research = [at for at, one in enumerate(self._intents) if one.tool in WEB]
                self._handed = research if intent.tool in WEB else [number]
                yield [Call("errand", {"step": step} | ({"item": view.filled(intent.item)} if intent.item else {}))]
            if number in self._done:
                return
            (reply,) = yield [call]
        if reply.failed:
            self.failures.append(f"{intent.tool}: {reply.text}")
        else:
            self._done.add(number)


def people(intent: Intent) -> list[str]:
    """Whom a call writes to."""
    groups = (intent.arguments.get(key, []) for key in ("to", "cc", "attendees", "notify", "organiser"))
    return [address for group in groups for address in ([group] if isinstance(group, str) else group)]


def _offered_step(reply: Reply) -> int | None:
    found = re.search(r"errand\(step=(\d+)", reply.text) if reply.failed else None
    return int(found[1]) if found else None
