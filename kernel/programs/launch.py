"""Runs an unmodified program under a warden. Nothing runs unconfined, and nothing outlives the block."""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.programs import Program
from lockgate.kernel.core import Kernel
from lockgate.kernel.programs.tether import Message, Running


@contextlib.asynccontextmanager
async def launch(
    kernel: Kernel, program: Program, journal: int | None = None, spare: Running | None = None
) -> AsyncIterator[Running]:
    """A command that cannot be found or run ends as in a shell: status 127 or 126, and a line on standard error.

    With no `journal`, its changes are guarded and not kept. A `spare` is used if it has the same plan and is alive.
    """
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(spare.close if spare else lambda: None)
        _check_words(program)
        (plan, order), running = messages_for(kernel, program), None
        if spare is not None and spare.plan == plan and spare.order in (None, order):
            with contextlib.suppress(Failure):
                await spare.confined()
                stack.push_async_callback((running := spare).end)
        if running is None:
            try:
                running = Running(kernel.keepers.warden(kernel.table.sandbox), plan)
            except OSError as error:
                raise Failure(f"cannot start a program: {error.strerror}") from None
            stack.push_async_callback(running.end)
            await running.confined()
        if journal is None:
            journal = stack.enter_context(tempfile.TemporaryFile(dir=kernel.state_path)).fileno()  # noqa: SIM115
            os.write(journal, b'{"version": 1, "autorun": {}}\n')
        running.begin(journal)
        if running.order is None:
            await running.give(order)
        running.set_to_work()
        yield running


def messages_for(kernel: Kernel, program: Program) -> tuple[Message, Message]:
    """How it is confined, and what is run."""
    plan = {name: value for name, value in vars(program).items() if name not in ("argv", "environment", "waits")}
    return plan | {"homes": kernel.keepers.homes}, {"argv": program.argv, "environment": program.environment}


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
