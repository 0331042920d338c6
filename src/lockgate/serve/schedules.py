"""Starts each schedule's run when it is due. The policy is read afresh at each look, and so is the wall clock.

However many of its times have passed, a schedule is owed one run, and that waits until its last run has ended.
"""

from datetime import UTC, datetime, timedelta

import trio

from lockgate.capabilities.schedules import Schedule
from lockgate.client import Kernel, UsageError
from lockgate.client.schedules import open_job, schedules_of
from lockgate.serve.finishing import Finisher
from lockgate.serve.host import Host
from lockgate.serve.notebook import Begun, Mark
from lockgate.serve.timetable import next_due, up_to_date

SECONDS_BETWEEN_LOOKS = 5.0
LATE = timedelta(minutes=5)
"""After this, a run counts as missed."""


async def keep_schedules(finisher: Finisher, host: Host) -> None:
    fault = None
    while True:
        try:
            await look(finisher, host, datetime.now(UTC))
            fault = None
        except UsageError as error:
            if fault != (fault := str(error)):
                host.log(f"no schedule runs until this is mended: {fault}")
        await trio.sleep(SECONDS_BETWEEN_LOOKS)


async def look(finisher: Finisher, host: Host, now: datetime) -> None:
    kernel, notebook = await host.kernel(), finisher.notebook
    schedules = [one for one in await schedules_of(kernel) if one.enabled]
    notebook.write({one.name: up_to_date(notebook.pages.marks.get(one.name), one.timing, now) for one in schedules})
    for schedule in schedules:
        if (mark := notebook.pages.marks[schedule.name]).due > now or finisher.running[schedule.name]:
            continue
        moved = Mark(
            timing=schedule.timing, due=next_due(schedule.timing, now, mark.due), made=now, session=mark.session
        )
        if schedule.catch_up or _was_due_lately(schedule, mark, now):
            await _begin(finisher, kernel, schedule, moved)
        else:
            notebook.write(notebook.pages.marks | {schedule.name: moved})
            host.log(f"{schedule.name}: its time was missed, and catch_up is off")


def _was_due_lately(schedule: Schedule, mark: Mark, now: datetime) -> bool:
    return now - mark.due <= LATE or next_due(schedule.timing, now - LATE, mark.due) <= now


async def _begin(finisher: Finisher, kernel: Kernel, schedule: Schedule, moved: Mark) -> None:
    session, fault = await open_job(kernel, schedule)
    begun = Begun(session=session.id, job=schedule.name, deliver=schedule.deliver, task=schedule.task, fault=fault)
    marks = finisher.notebook.pages.marks | {schedule.name: moved.model_copy(update={"session": session.id})}
    finisher.notebook.write(marks, {session.id: begun})
    finisher.start(session.id)
