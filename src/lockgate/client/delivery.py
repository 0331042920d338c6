"""Mails a job's answer to the owner, with one notice of whatever was held.

The mail is an ordinary call in the job's own session, so the gate decides it and the ledger records it.
If the gate stops it, a fresh session sends a notice that holds only ids, counts and the job's name.
"""

import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import anyio

from lockgate.capabilities.events import Ask, Decision, Outcome, Result
from lockgate.capabilities.failures import MAY_HAVE_GONE
from lockgate.capabilities.hidden import JOINED_OR_HIDDEN
from lockgate.capabilities.inert import inert
from lockgate.capabilities.places import default_policy, default_state
from lockgate.client.connection import LockgateError, UsageError, when_free
from lockgate.client.session import Session
from lockgate.wording import action_words, attempts, count, cut, local_time, quotation_note, set_aside_words

LONGEST_ARGUMENT = 4_000
MAX_QUOTED = 50_000
"""Characters of held calls' arguments in one mail."""
_WHERE = "Answer in the dashboard, or from your phone if it is paired, and the job goes on."
_ENDINGS = {"failed": "failed", "withheld": "answer withheld", "interrupted": "interrupted"}


class Kernel(Protocol):
    """What a delivery needs of `lockgate.Kernel`, which itself delivers."""

    policy: str | None
    state: str

    async def held(self) -> list[Ask]: ...

    async def session(self, grants: Sequence[str], *, job: str) -> Session: ...


@dataclass(frozen=True)
class Delivery:
    kernel: Kernel
    job: str
    owner: str

    @classmethod
    def to_owner(cls, kernel: Kernel, job: str, own_addresses: Sequence[str]) -> "Delivery":
        if not own_addresses:
            raise UsageError(f"--deliver needs a mail account; add one with: {_command(kernel, 'init')}")
        return cls(kernel, job, own_addresses[0])

    def grants(self, given: Sequence[str] | None) -> list[str] | None:
        """With none given, the job has the policy's accounts already, and naming one grant would take the rest."""
        return None if given is None else [*given, f"send:{self.owner}"]

    async def check(self, session: Session) -> None:
        """Before any model is paid for an answer that could not be sent."""
        if "send_mail" not in [offer.spec.name for offer in await session.tools()]:
            raise UsageError("--deliver needs a [mail] account with `smtp`, and this job has none")

    async def send(
        self, session: Session, outcome: Outcome, *, resumed: bool = False, pauses: Sequence[float] = ()
    ) -> None:
        """Raises if the answer was not sent. After each of `pauses` it is tried again, if none of it can have gone."""
        held = [ask for ask in await self.kernel.held() if ask.id in outcome.held]
        subject = self._subject(outcome, resumed=resumed)
        result = await self._mail(session, subject, report := self._report(outcome, held))
        for pause in pauses:
            if result.verdict == "allow" and result.error and MAY_HAVE_GONE not in result.text:
                await anyio.sleep(pause)
                result = await self._mail(session, subject, report)
        if result.verdict == "allow":
            if result.error:
                raise LockgateError(f"the answer was not mailed: {_fault(result)}")
            return
        fresh = await self.kernel.session([f"send:{self.owner}"], job=self.job)
        notice = await self._mail(fresh, subject, self._notice(outcome, held, result))
        instead = f"Nor was a notice: {_fault(notice)}" if notice.error else "A notice was sent in its place."
        raise LockgateError(f"the answer was not mailed: {result.reason} {instead}")

    async def _mail(self, session: Session, subject: str, body: str) -> Result:
        return await when_free(lambda: session.call("send_mail", to=[self.owner], subject=subject, body=body))

    def _subject(self, outcome: Outcome, *, resumed: bool) -> str:
        held = count(len(outcome.held), "call") + " held" if outcome.held else None
        news = ", ".join(filter(None, ["continued" if resumed else None, _ENDINGS.get(outcome.status), held]))
        return f"Lockgate: {_line(self.job)}{f' ({news})' if news else ''}"

    def _report(self, outcome: Outcome, held: list[Ask]) -> str:
        """Lockgate's own part comes first, where no answer can imitate it or push it out of sight."""
        others = [one for one in attempts(outcome) if one.verdict != "ask" or one.call not in outcome.held]
        parts, room = [self._heading(outcome), *map(self._stopped, others)], MAX_QUOTED
        for ask in held:
            room -= len(quoted := _quoted(ask))
            shown = (
                f"  It would be given:\n{quoted}" if room >= 0 else "  Its text is left out, to keep this mail short."
            )
            parts.append(f"Held: {_line(action_words(ask))}\n    {_line(ask.reason)}\n{shown}\n{self._answers(ask)}")
        parts += filter(None, [quotation_note(*others, *held)])
        parts += [
            f"{_line(set_aside_words(one.paths, one.count, one.reason))}\n"
            f"    {_command(self.kernel, 'restore', str(one.id))}"
            for one in outcome.set_aside
        ]
        answer = f"There is no answer: {_line(outcome.reason)}" if outcome.reason else outcome.answer or ""
        return "\n\n".join([*parts, "-" * 40, answer]) + "\n"

    def _stopped(self, one: Decision) -> str:
        how = "Asked about" if one.verdict == "ask" else "Denied"
        why = _command(self.kernel, "explain", one.call)
        return f"{how}: {_line(action_words(one))}\n    {_line(one.reason)}\n    {why}"

    def _notice(self, outcome: Outcome, held: list[Ask], stopped: Result) -> str:
        parts = [
            self._heading(outcome),
            "Lockgate did not let its report be mailed. The dashboard has it, under that session. For why:\n"
            f"    {_command(self.kernel, 'explain', stopped.call)}",
        ]
        if stopped.held:
            parts.append(f"To have it sent:\n    {_command(self.kernel, 'approvals', 'approve', stopped.held)}")
        return "\n\n".join([*parts, *(f"A call is held.\n{self._answers(ask)}" for ask in held)]) + "\n"

    def _heading(self, outcome: Outcome) -> str:
        return f"Job {_line(self.job)}, session {outcome.session}: {outcome.status}."

    def _answers(self, ask: Ask) -> str:
        until = f" It expires on {local_time(ask.expires, '%Y-%m-%d at %H:%M')}." if ask.expires else ""
        commands = (f"    {_command(self.kernel, 'approvals', verb, ask.id)}" for verb in ("show", "approve", "deny"))
        return "\n".join([f"  {_WHERE}{until} Or, in a terminal:", *commands])


def _quoted(ask: Ask) -> str:
    """Each line is marked as quoted. Links are broken, since a mail reader may load one that the gate has held."""
    lines = []
    for name, value in ask.arguments.items():
        if value not in (None, [], ""):
            text = cut(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), LONGEST_ARGUMENT)
            lines += f"{_line(name)}: {inert(text, lambda _: False, lambda _: True)}".splitlines()
    return "\n".join(f"    | {_line(line)}" for line in lines)


def _line(text: str) -> str:
    """On one line, with whatever is invisible spelt out."""

    def shown(piece: re.Match[str]) -> str:
        return piece[0].encode("unicode_escape").decode() if piece["hidden"] else piece[0]

    return re.sub(JOINED_OR_HIDDEN, shown, text.replace("\n", r"\n"))


def _command(kernel: Kernel, *words: str) -> str:
    """One for the person to type, in any folder, which will find the same policy and state."""
    places = (("--policy", kernel.policy, default_policy), ("--state", kernel.state, default_state))
    unusual = [(flag, path) for flag, path, usual in places if path and path != os.path.realpath(usual({}))]
    return shlex.join(["lockgate", *words, *(word for pair in unusual for word in pair)])


def _fault(result: Result) -> str:
    return result.text.strip().removeprefix("Error: ") if result.verdict == "allow" else result.reason
