"""Starts the kernel, the dashboard and the services, and stops them in the opposite order."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable

import trio

from lockgate.client import LockgateError
from lockgate.dashboard.server import open_dashboard
from lockgate.sandbox.linux import process_descriptor
from lockgate.serve.host import Host
from lockgate.serve.presence import claimed, folder_in
from lockgate.serve.restarting import keep_running
from lockgate.serve.services import services


@contextlib.asynccontextmanager
async def open_serve(
    policy: str | None, state: str | None, log: Callable[[str], None], port: int = 0
) -> AsyncIterator[Host]:
    """Serve for as long as the block lasts. It fails if the kernel dies, so that whoever started it starts afresh."""
    async with open_dashboard(policy, state, port) as board:
        kernel = await board.kernel()
        with claimed(folder_in(kernel.state), board.access.url) as folder:
            async with trio.open_nursery() as nursery:
                host = Host(board.kernel, folder, log, nursery)
                nursery.start_soon(_watch_kernel, kernel.pid)
                for name, service in (await services(host)).items():
                    nursery.start_soon(keep_running, name, service, host)
                yield host
                nursery.cancel_scope.cancel()


async def _watch_kernel(pid: int) -> None:
    process = process_descriptor(pid)
    try:
        await trio.lowlevel.wait_readable(process)
    finally:
        os.close(process)
    raise LockgateError("the kernel stopped unexpectedly")
