"""Serves the dashboard on loopback, and only while its beacon keeps every kernel's workers off the port."""

import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any

import trio
from hypercorn.config import Config
from hypercorn.trio import serve

from lockgate.capabilities.beacon import dashboard_beacon
from lockgate.client import LockgateError
from lockgate.dashboard.app import application
from lockgate.dashboard.board import Board
from lockgate.dashboard.guard import ADDRESS, Access, Guard


@contextlib.asynccontextmanager
async def open_dashboard(policy: str | None, state: str | None, port: int = 0) -> AsyncIterator[Board]:
    """Serve for as long as the block lasts. Port 0 is any free one."""
    with _bound(port) as web, _beacon(port := web.getsockname()[1]) as beacon:
        async with contextlib.AsyncExitStack() as kernels:
            board = Board(Access(port), kernels, policy, state)
            await board.kernel()
            async with trio.open_nursery() as nursery:
                board.background = nursery
                nursery.start_soon(_answer_probes, beacon)
                nursery.start_soon(board.checks.serve, board.kernel)
                app: Any = Guard(application(board), board.access)
                await nursery.start(serve, app, _config(web))
                yield board
                nursery.cancel_scope.cancel()


def _bound(port: int) -> socket.socket:
    """Not yet listening: nothing can connect before the beacon is up."""
    web = socket.socket()
    try:
        web.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        web.bind((ADDRESS, port))
    except OSError as error:
        web.close()
        raise LockgateError(f"cannot listen on {ADDRESS}:{port}: {error.strerror}; choose another --port") from None
    return web


def _beacon(port: int) -> socket.socket:
    try:
        return socket.create_server(dashboard_beacon(port), family=socket.AF_UNIX)
    except OSError:
        raise LockgateError(
            f"cannot keep workers off port {port}: its beacon could not be opened; choose another --port"
        ) from None


async def _answer_probes(beacon: socket.socket) -> None:
    """A kernel learns all that it needs from being able to connect."""
    beacon.setblocking(False)
    while True:
        await trio.lowlevel.wait_readable(beacon)
        with contextlib.suppress(BlockingIOError, ConnectionError):
            beacon.accept()[0].close()


def _config(web: socket.socket) -> Config:
    config = Config()
    config.bind = [f"fd://{web.dup().detach()}"]
    config.loglevel = "WARNING"
    config.include_server_header = False
    return config
