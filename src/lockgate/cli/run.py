"""`lockgate run`: one task, with its answer on standard output, or mailed, and its progress on standard error."""

import functools
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

import typer

from lockgate.capabilities.commands import MAX_TASK
from lockgate.capabilities.events import Error, Event, Outcome, Text
from lockgate.cli.attachment import read_attachment
from lockgate.cli.interrupts import Interrupts
from lockgate.cli.options import (
    Audience,
    Duration,
    Grants,
    Json,
    Level,
    Places,
    Policy,
    Resume,
    State,
    new_app,
    print_json,
)
from lockgate.cli.progress import Progress, show_ending
from lockgate.cli.prompt import terminal_prompt
from lockgate.cli.screen import Aside, Screen, complain
from lockgate.cli.text import prose
from lockgate.client import Kernel, LockgateError, Session, UsageError
from lockgate.client.delivery import Delivery
from lockgate.client.session import OnEvent

_STATUSES = {"done": 0, "held": 3, "withheld": 4}

Opener = Callable[[Kernel, list[str] | None], Awaitable[Session]]

app = new_app()


@app.command()
def run(
    task: Annotated[str, typer.Argument(metavar="TASK", help="What to do.", show_default=False)] = "",
    grant: Grants = None,
    duration: Duration = None,
    resume: Resume = None,
    attach: Annotated[
        str | None,
        typer.Option(metavar="FILE", help='Attach this file; "-" waits for standard input.'),
    ] = None,
    level: Level = None,
    audience: Audience = None,
    job: Annotated[str | None, typer.Option(metavar="NAME", help="The job to name in the ledger.")] = None,
    deliver: Annotated[
        bool, typer.Option("--deliver", help="Run unattended, and mail you the answer and any held calls.")
    ] = False,
    unattended: Annotated[bool, typer.Option("--unattended", help="Hold calls instead of asking.")] = False,
    as_json: Json = False,
    policy: Policy = None,
    state: State = None,
) -> int:
    """Give the agent a task. Piped input is attached to it as untrusted material.

    Exit status: 0 done, 1 failed, 2 bad usage or policy, 3 done with calls held, 4 answer withheld,
    130 interrupted.
    """
    if not task.strip() and resume is None:
        raise UsageError('give a task, as in: lockgate run "Summarise README.md"')
    if deliver and not job:
        raise UsageError("--deliver needs --job NAME, which becomes the mail's subject")
    check_task(task)
    places = Places(policy, state, for_owner=audience is None and resume is None)
    places = places.absolute() if deliver else places
    this = _Run(places, task, read_attachment(attach), grant, as_json, Interrupts())
    with terminal_prompt(Aside(), wanted=not (unattended or deliver)) as prompt:
        opener = functools.partial(
            Kernel.session,
            duration=duration,
            level=level,
            audience=audience,
            resume=resume,
            job=job,
            on_ask=prompt,
            on_event=_listener(as_json=as_json, deliver=deliver, attended=bool(prompt)),
            warm=True,
        )
        return this.interrupts.run(lambda: this.deliver(opener, job) if deliver and job else this.perform(opener))


def check_task(task: str) -> None:
    if len(task) > MAX_TASK:
        raise UsageError(f"the task is over the limit of {MAX_TASK:,} characters; give long text as a file instead")
    try:
        task.encode()
    except UnicodeEncodeError:
        raise UsageError("the task is not UTF-8 text") from None


def status_of(outcome: Outcome) -> int:
    return _STATUSES.get(outcome.status, 1)


def _listener(*, as_json: bool, deliver: bool, attended: bool) -> OnEvent | None:
    """A delivered run's outcome is reported after its mail, and its progress only to someone who is watching."""
    show: OnEvent = print_json if as_json else Progress(Screen(sys.stdout), Aside(), attended=attended)

    def before_the_answer(event: Event) -> None:
        if not isinstance(event, Outcome | Text):
            show(event)

    if not deliver:
        return show
    return before_the_answer if as_json or sys.stderr.isatty() else None


@dataclass(frozen=True)
class _Run:
    places: Places
    task: str
    attachment: str | bytes | None
    grants: list[str] | None
    as_json: bool
    interrupts: Interrupts

    async def perform(self, open_session: Opener) -> int:
        async with self.places.start() as kernel:
            session = self.interrupts.session = await open_session(kernel, self.grants)
            try:
                outcome = await session.run(self.task, attachment=self.attachment)
            except LockgateError as error:
                status = self._broken(error)
                if self.as_json:
                    print_json(_failure(session, error))
                return status
            if not self.as_json:
                show_ending(Aside(), outcome, self.places)
            return self._ended(outcome)

    async def deliver(self, open_session: Opener, job: str) -> int:
        async with self.places.start() as kernel:
            delivery = Delivery.to_owner(kernel, job, kernel.own_addresses)
            session = await open_session(kernel, delivery.grants(self.grants))
            await delivery.check(session)
            self.interrupts.session = session
            try:
                outcome = await session.run(self.task, attachment=self.attachment, deliver="mail")
                status = self._ended(outcome)
            except LockgateError as error:
                outcome, status = _failure(session, error), self._broken(error)
            return await self._mail(delivery, session, outcome) or status

    async def _mail(self, delivery: Delivery, session: Session, outcome: Outcome) -> int:
        """Whatever stops the mail, even a signal, the answer is then printed."""
        mailed = False
        try:
            await delivery.send(session, outcome)
            mailed = True
        except LockgateError as error:
            self._broken(error)
        finally:
            if self.as_json:
                print_json(outcome)
            elif not mailed:
                if outcome.answer:
                    print(prose(outcome.answer).removesuffix("\n"), flush=True)
                show_ending(Aside(), outcome, self.places)
        return int(not mailed)

    def _ended(self, outcome: Outcome) -> int:
        if outcome.status == "interrupted":
            return self.interrupts.status
        if outcome.reason:
            complain(outcome.reason)
        return status_of(outcome)

    def _broken(self, error: LockgateError) -> int:
        usage = isinstance(error, UsageError)
        complain(str(error))
        if self.as_json:
            print_json(Error(usage=usage, reason=str(error)))
        return 2 if usage else 1


def _failure(session: Session, error: LockgateError) -> Outcome:
    """The kernel gave no outcome, and a reader of JSON, or of the mail, is still owed one."""
    return Outcome(session=session.id, status="failed", label=session.label, answer=None, reason=str(error))
