"""Runs an unmodified program under a warden. Nothing runs unconfined, and nothing outlives the block."""

import contextlib
from collections.abc import AsyncIterator, Sequence

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.programs import Program
from lockgate.kernel.core import Kernel
from lockgate.kernel.programs.tether import Running, is_silent


@contextlib.asynccontextmanager
async def launch(
    kernel: Kernel,
    program: Program,
    journal: int | None = None,
    spare: Running | None = None,
    streams: Sequence[int] = (),
    shared: Sequence[int] = (),
) -> AsyncIterator[Running]:
    """A command that cannot be found or run ends as in a shell: status 127 or 126, and a line on standard error.

    With no `journal`, its changes are guarded and not kept. A `spare` is used if it is the same program and is alive.
    """
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(spare.close if spare else lambda: None)
        if spare is not None and spare.program == program and await _is_ready(spare):
            stack.push_async_callback((running := spare).end)
        else:
            try:
                running = Running(kernel.keepers.warden(kernel.table.sandbox, shared), program)
                stack.push_async_callback(running.end)
                await running.plan(streams)
            except OSError as error:
                raise Failure(f"cannot start a program: {error.strerror}") from None
            await running.confined()
        running.begin(journal)
        yield running


async def _is_ready(spare: Running) -> bool:
    with contextlib.suppress(Failure):
        await spare.confined()
        return is_silent(spare.warden)
    return False
