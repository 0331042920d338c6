"""Mails a job's answer to the owner, with one notice of whatever was held.

The mail is an ordinary call in the job's own session, so the gate decides it and the ledger records it.
If the gate stops it, a fresh session sends a notice that holds only ids, counts and the job's name.
"""

from dataclasses import dataclass

from lockgate.cli.options import Places
from lockgate.cli.progress import attempts
from lockgate.cli.text import line
from lockgate.client import Kernel, LockgateError, Outcome, Result, Session, UsageError
from lockgate.wording import action_words, count, quotation_note, set_aside_words

_ENDINGS = {"failed": "failed", "withheld": "answer withheld", "interrupted": "interrupted"}


@dataclass(frozen=True)
class Delivery:
    kernel: Kernel
    places: Places
    job: str
    owner: str

    @classmethod
    def to_owner(cls, kernel: Kernel, places: Places, job: str) -> "Delivery":
        if not kernel.own_addresses:
            raise UsageError(f"--deliver needs a mail account; add one with: {places.command('init')}")
        return cls(kernel, places, job, kernel.own_addresses[0])

    def grants(self, given: list[str] | None) -> list[str] | None:
        """With none given, the job has the policy's accounts already, and naming one grant would take the rest."""
        return None if given is None else [*given, f"send:{self.owner}"]

    async def check(self, session: Session) -> None:
        """Before any model is paid for an answer that could not be sent."""
        if "send_mail" not in [offer.spec.name for offer in await session.tools()]:
            raise UsageError("--deliver needs a [mail] account with `smtp`, and this job has none")

    async def send(self, session: Session, outcome: Outcome) -> None:
        """Raises if the answer was not sent. A mail that the gate allowed is never tried again."""
        result = await self._mail(session, outcome, self._report(outcome))
        if result.verdict == "allow":
            if result.error:
                raise LockgateError(f"the answer was not mailed: {_fault(result)}")
            return
        fresh = await self.kernel.session([f"send:{self.owner}"], job=self.job)
        notice = await self._mail(fresh, outcome, self._notice(outcome, result))
        instead = f"Nor was a notice: {_fault(notice)}" if notice.error else "A notice was sent in its place."
        raise LockgateError(f"the answer was not mailed: {result.reason} {instead}")

    async def _mail(self, session: Session, outcome: Outcome, body: str) -> Result:
        held = [f"{count(len(outcome.held), 'call')} held"] if outcome.held else []
        news = ", ".join([*([_ENDINGS[outcome.status]] if outcome.status in _ENDINGS else []), *held])
        subject = f"Lockgate: {line(self.job)}{f' ({news})' if news else ''}"
        return await session.call("send_mail", to=[self.owner], subject=subject, body=body)

    def _report(self, outcome: Outcome) -> str:
        """Lockgate's own part comes first, where no answer can imitate it or push it out of sight."""
        stopped = [
            f"{'Held' if one.verdict == 'ask' else 'Denied'}: {line(action_words(one))}\n"
            f"    {line(one.reason)}\n    {self.places.command('explain', one.call)}"
            for one in attempts(outcome)
        ]
        answer = f"There is no answer: {line(outcome.reason)}" if outcome.reason else outcome.answer or ""
        aside = [
            f"{line(set_aside_words(one.paths, one.count, one.reason))}\n"
            f"    {self.places.command('restore', str(one.id))}"
            for one in outcome.set_aside
        ]
        notice = [*stopped, *filter(None, [quotation_note(*attempts(outcome))]), *aside, *self._answers(outcome.held)]
        return "\n\n".join([self._heading(outcome), *notice, "-" * 40, answer]) + "\n"

    def _notice(self, outcome: Outcome, stopped: Result) -> str:
        parts = [
            self._heading(outcome),
            "Lockgate did not let its report be mailed. It went to the job's standard output instead. For why:\n"
            f"    {self.places.command('explain', stopped.call)}",
        ]
        if stopped.held:
            parts.append(f"To have it sent:\n    {self.places.command('approvals', 'approve', stopped.held)}")
        return "\n\n".join([*parts, *self._answers(outcome.held)]) + "\n"

    def _heading(self, outcome: Outcome) -> str:
        return f"Job {line(self.job)}, session {outcome.session}: {outcome.status}."

    def _answers(self, held: tuple[str, ...]) -> list[str]:
        return [
            f"To see held call {number} of {len(held)} whole, to allow it just this once, or to refuse it:\n"
            + "\n".join(f"    {self.places.command('approvals', verb, id)}" for verb in ("show", "approve", "deny"))
            for number, id in enumerate(held, 1)
        ]


def _fault(result: Result) -> str:
    return result.text.strip().removeprefix("Error: ") if result.verdict == "allow" else result.reason
