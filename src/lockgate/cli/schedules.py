"""`lockgate schedules`: when each of the policy's schedules runs, and running one now."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from lockgate.capabilities import commands
from lockgate.capabilities.schedules import Schedule
from lockgate.capabilities.suggestions import suggestion
from lockgate.cli.interrupts import Interrupts
from lockgate.cli.options import Places, Policy, State, new_app
from lockgate.cli.progress import Progress, show_ending
from lockgate.cli.run import status_of
from lockgate.cli.screen import Aside, Screen, complain
from lockgate.client import Kernel, UsageError
from lockgate.client.schedules import delivery_for, open_job, schedules_of
from lockgate.client.session import give_up, run_or_report
from lockgate.serve.notebook import Mark, Notebook
from lockgate.serve.presence import folder_in, is_serving
from lockgate.serve.timetable import up_to_date
from lockgate.wording import local_time

app = new_app()


@app.callback(invoke_without_command=True)
def schedules(context: typer.Context, policy: Policy = None, state: State = None) -> None:
    """List the policy's schedules, each with its next time and its last run."""
    if context.invoked_subcommand is not None:
        context.default_map = {context.invoked_subcommand: context.params}
        return
    places, screen = Places(policy, state), Screen(sys.stdout)
    rows, faults, folder = places.query(_listing)
    if not rows:
        screen.say("The policy has no [schedules.NAME] table.")
        return
    screen.table(("SCHEDULE", "WHEN", "NEXT", "DELIVER", "LAST RUN"), rows)
    for fault in faults:
        screen.say(fault, "red")
    if not is_serving(folder):
        screen.say(f"None of them runs until you start: {places.command('serve')}", "yellow")


@app.command()
def run(name: Annotated[str, typer.Argument(metavar="NAME")], policy: Policy = None, state: State = None) -> int:
    """Run a schedule now, as `lockgate serve` would. Its next time stays as it is.

    The exit status is that of `lockgate run`.
    """
    places, interrupts = Places(policy, state), Interrupts()

    async def once() -> int:
        async with places.start() as kernel:
            known = {one.name: one for one in await schedules_of(kernel)}
            if (schedule := known.get(name)) is None:
                raise UsageError(f"the policy has no schedule {name!r}{suggestion(name, list(known))}")
            session, fault = await open_job(kernel, schedule, Progress(Screen(sys.stdout), Aside(), attended=False))
            interrupts.session = session
            command = commands.Run(session=session.id, task=schedule.task, deliver=schedule.deliver)
            outcome = await (run_or_report(session, command) if fault is None else give_up(session, command, fault))
            if outcome is None or outcome.status == "interrupted":
                return interrupts.status
            show_ending(Aside(), outcome, places)
            if outcome.reason:
                complain(outcome.reason)
            if schedule.deliver == "mail":
                await (await delivery_for(kernel, name)).send(session.with_callbacks(None, None), outcome)
            return status_of(outcome)

    return interrupts.run(once)


async def _listing(kernel: Kernel) -> tuple[list[tuple[str, ...]], list[str], Path]:
    rows, faults, folder = list[tuple[str, ...]](), [], folder_in(kernel.state)
    marks = Notebook(folder).pages.marks
    for one in await schedules_of(kernel):
        mark = marks.get(one.name)
        rows.append((one.name, one.when, _next(one, mark), one.deliver, await _last(kernel, mark)))
        try:
            await kernel.reach(one.grants, folder=one.folder)
        except UsageError as error:
            faults.append(f"{one.name} would fail: {error}")
    return rows, faults, folder


def _next(schedule: Schedule, mark: Mark | None) -> str:
    due = up_to_date(mark, schedule.timing, now := datetime.now(UTC)).due
    return (
        "off" if not schedule.enabled else "due now" if due <= now else local_time(due.timestamp(), "%a %Y-%m-%d %H:%M")
    )


async def _last(kernel: Kernel, mark: Mark | None) -> str:
    found = await kernel.sessions(session=mark.session) if mark and mark.session else []
    return next((f"{local_time(one.created, '%Y-%m-%d %H:%M')} {one.status}, {one.session}" for one in found), "none")
