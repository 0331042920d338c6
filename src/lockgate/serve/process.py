"""Starts the kernel, the dashboard and the services, and stops them in the opposite order."""

import contextlib
import fcntl
import os
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

import trio

from lockgate.client import LockgateError
from lockgate.dashboard.server import open_dashboard
from lockgate.sandbox.linux import process_descriptor
from lockgate.serve.host import Host
from lockgate.serve.restarting import keep_running
from lockgate.serve.services import services

ADDRESS_FILE = "address"


@contextlib.asynccontextmanager
async def open_serve(
    policy: str | None, state: str | None, log: Callable[[str], None], port: int = 0
) -> AsyncIterator[Host]:
    """Serve for as long as the block lasts. It fails if the kernel dies, so that whoever started it starts afresh."""
    async with open_dashboard(policy, state, port) as board:
        kernel = await board.kernel()
        with _claimed(Path(kernel.state, "serve"), board.access.url) as folder:
            async with trio.open_nursery() as nursery:
                host = Host(board.kernel, folder, log, nursery)
                nursery.start_soon(_watch_kernel, kernel.pid)
                for name, service in (await services(host)).items():
                    nursery.start_soon(keep_running, name, service, host)
                yield host
                nursery.cancel_scope.cancel()


@contextlib.contextmanager
def _claimed(folder: Path, address: str) -> Iterator[Path]:
    """The lock is on the folder, and the system releases it if this process dies."""
    folder.mkdir(mode=0o700, exist_ok=True)
    with contextlib.ExitStack() as held:
        held.callback(os.close, lock := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LockgateError(f"another `lockgate serve` is already running on {folder.parent}") from None
        file = folder / ADDRESS_FILE
        held.callback(file.unlink, missing_ok=True)
        file.touch(mode=0o600)
        file.write_text(f"{address}\n")
        yield folder


async def _watch_kernel(pid: int) -> None:
    process = process_descriptor(pid)
    try:
        await trio.lowlevel.wait_readable(process)
    finally:
        os.close(process)
    raise LockgateError("the kernel stopped unexpectedly")
