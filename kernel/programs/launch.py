"""Runs an unmodified program under a warden. Nothing runs unconfined, and nothing outlives the block."""

import contextlib
import os
from collections.abc import AsyncIterator

import trio

from lockgate.capabilities.programs import Program
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure
from lockgate.kernel.programs.tether import Running
from lockgate.kernel.programs.wardens import WardenTemplate
from lockgate.sandbox.linux import memory_file
from lockgate.sandbox.programs import private
from lockgate.sandbox.programs.journal import Terms
from lockgate.sandbox.programs.messages import Order, Plan


@contextlib.asynccontextmanager
async def launch(
    kernel: Kernel, program: Program, session: str | None = None, journal: int | None = None
) -> AsyncIterator[Running]:
    """A command that cannot be found or run ends as in a shell: status 127 or 126, and a line on standard error.

    With a `session`, that session's spare is used if it fits. With no `journal`, its changes are guarded and not kept.
    """
    _check_words(program)
    plan, wardens = plan_of(kernel, program), kernel.supervisor.wardens(kernel.policy.table.sandbox)
    order = Order(program.argv, program.environment)
    running = await _spare(wardens, session, plan, order) or await _fresh(wardens, plan)
    try:
        with open(memory_file("journal") if journal is None else os.dup(journal), "wb", buffering=0) as file:
            if journal is None:
                file.write(Terms().encode())
            running.begin(file.fileno())
        if running.order is None:
            await running.give(order)
        running.set_to_work()
        yield running
    finally:
        await _end(running, plan)


def plan_of(kernel: Kernel, program: Program) -> Plan:
    fields = {name: value for name, value in vars(program).items() if name in Plan.__annotations__}
    return Plan(**fields, homes=os.path.join(kernel.state_path, "programs"))


async def _spare(wardens: WardenTemplate, session: str | None, plan: Plan, order: Order) -> Running | None:
    if session is None or (spare := wardens.spares.pop(session, None)) is None:
        return None
    with contextlib.ExitStack() as undo, contextlib.suppress(Failure):
        undo.callback(spare.running.close)
        if spare.plan == plan and spare.running.order in (None, order):
            await spare.running.confined()
            if spare.is_current():
                undo.pop_all()
                return spare.running
    return None


async def _fresh(wardens: WardenTemplate, plan: Plan) -> Running:
    try:
        running = Running(wardens.take(), plan)
    except OSError as error:
        raise Failure(f"cannot start a program: {error.strerror}") from None
    try:
        await running.confined()
    except BaseException:
        await _end(running, plan)
        raise
    wardens.replenish()
    return running


async def _end(running: Running, plan: Plan) -> None:
    await running.end()
    if not running.ended_cleanly:
        with trio.CancelScope(shield=True), contextlib.suppress(OSError):
            await trio.to_thread.run_sync(private.sweep, plan.homes)


def _check_words(program: Program) -> None:
    words = (*program.argv, *program.environment, *program.environment.values(), program.folder or "")
    if any("\0" in word for word in words):
        raise Failure("a program's command, folder and environment cannot hold a NUL character")
    try:
        os.fsencode("".join((*words, *program.readable, *program.writable, *program.hidden, *program.frozen)))
    except UnicodeEncodeError:
        raise Failure("a program's command, environment or paths are not valid text") from None
    if not program.argv[0]:
        raise Failure("a program's command cannot be empty")
    if any(not name or "=" in name for name in program.environment):
        raise Failure("the name of an environment variable cannot be empty or hold '='")
