"""Waits for the address to which an authorisation server sends the browser: on loopback, or pasted by the person."""

import contextlib
import os
import socket
from collections.abc import Callable
from urllib.parse import parse_qsl

import h11
import trio

from lockgate.client.connection import LockgateError

SECONDS, SECONDS_FOR_A_REQUEST = 900, 10
MAX_REQUEST = 64 * 1024


async def redirect_to(listener: socket.socket, state: str, typed: int | None, on_other: Callable[[], None]) -> str:
    """The first address with that `state`. `typed` is a descriptor for pasted lines; `on_other` hears of others."""
    found: list[str] = []

    def awaited(address: str) -> bool:
        return ("state", state) in parse_qsl(address.partition("?")[2].partition("#")[0])

    async def answer(stream: trio.SocketStream) -> None:
        target = ""
        async with stream:
            with trio.move_on_after(SECONDS_FOR_A_REQUEST), contextlib.suppress(trio.BrokenResourceError):
                target = await _target(stream)
                status, text = ("200 OK", "Go back to the terminal.") if awaited(target) else ("404 Not Found", "")
                await stream.send_all(f"HTTP/1.0 {status}\r\nContent-Type: text/plain\r\n\r\n{text}".encode())
        if awaited(target):
            found.append(f"http://127.0.0.1{target}")
            nursery.cancel_scope.cancel()

    async def read(descriptor: int) -> None:
        while (line := await _line(descriptor)) is not None:
            if awaited(line):
                found.append(line if "://" in line.partition("?")[0] else f"http://{line}")
                nursery.cancel_scope.cancel()
            elif line:
                on_other()

    with trio.move_on_after(SECONDS):
        async with trio.open_nursery() as nursery:
            listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(listener))]
            nursery.start_soon(trio.serve_listeners, answer, listeners)
            if typed is not None:
                nursery.start_soon(read, typed)
    if not found:
        raise LockgateError(f"the login was not finished within {SECONDS // 60} minutes")
    return found[0]


async def _target(stream: trio.SocketStream) -> str:
    """Empty unless it is an HTTP request."""
    connection = h11.Connection(h11.SERVER, MAX_REQUEST)
    try:
        while (event := connection.next_event()) is h11.NEED_DATA:
            connection.receive_data(bytes(await stream.receive_some()))
    except h11.ProtocolError:
        return ""
    return event.target.decode(errors="replace") if isinstance(event, h11.Request) else ""


async def _line(descriptor: int) -> str | None:
    """None at the end. It reads no further than the line, which leaves the rest for a later question."""
    line = b""
    with contextlib.suppress(OSError):  # A file, or /dev/null, cannot be waited for.
        while len(line) < MAX_REQUEST and not line.endswith(b"\n"):
            await trio.lowlevel.wait_readable(descriptor)
            if not (byte := os.read(descriptor, 1)):
                break
            line += byte
    return line.decode(errors="replace").strip() if line else None
