"""The kernel's end of one worker: its channel, its output and its death."""

import contextlib
import os
import signal
import socket
import time

import trio

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.frames import PIECE
from lockgate.capabilities.orders import Reap, Reaped
from lockgate.kernel.templates import Template
from lockgate.kernel.wire import Wire

MAX_OUTPUT = 1024 * 1024
KEPT_OUTPUT = 64 * 1024


class Worker:
    def __init__(self, number: int, pid: int, template: Template, channel: socket.socket, output: int) -> None:
        self.number = number
        """Names its channel. Unlike a process number, it is never used again."""
        self.wire = Wire(channel)
        self.template = template
        self.pid = pid
        self.offence: str | None = None
        self.killed = False
        self.hung_up = False
        """Its output has closed, as it does when something else kills it."""
        self.started = trio.current_time()
        self.ended = trio.Event()
        self.quoted = True
        """Its last line may be given as its cause of death."""
        self._output = output
        self._tail = b""
        self._code: int | None = None
        self._dying = trio.Event()

    def kill(self, offence: str | None = None) -> None:
        """Its number is safe to signal: the template does not collect it until told to, which is after this."""
        if not self.killed and self.template.alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        if not self.killed:
            self.killed, self.offence = True, offence
            self._dying.set()

    def dismiss(self) -> None:
        self.kill()
        self.wire.close()

    def processor_seconds(self) -> float:
        """From the clock that clock_getcpuclockid(3) gives. /proc counts in ticks longer than most calls."""
        try:
            return round(time.clock_gettime(~self.pid << 3 | 2), 3)
        except OSError:
            return 0.0

    async def tend(self) -> None:
        """Drain its output while it lives, and collect it once it has been killed."""
        try:
            await self._drain()
        finally:
            os.close(self._output)
        self.hung_up = True
        await self._dying.wait()
        with contextlib.suppress(Failure):
            reaped = await self.template.ask(Reap(pid=self.pid))
            self._code = reaped.code if isinstance(reaped, Reaped) else None
        self.ended.set()

    async def cause_of_death(self) -> str:
        """Completes "The worker ...". It may quote the worker's output, so it has the worker's label."""
        self.kill()
        await self.ended.wait()
        if self.offence is not None:
            return self.offence
        if self._code == -signal.SIGXCPU:
            return "used up its processor time"
        if self._code is None or self._code < 0:
            how = "was killed" if self._code is None else f"was killed ({signal.strsignal(-self._code)})"
        else:
            how = f"ended with status {self._code}"
        lines = (await self.printed()).strip().splitlines()
        return f"{how}: {lines[-1][:300]}" if lines and self.quoted else how

    async def printed(self) -> str:
        """The end of its output, once it has been killed."""
        await self.ended.wait()
        return self._tail.decode(errors="replace")

    async def _drain(self) -> None:
        written = 0
        while True:
            await trio.lowlevel.wait_readable(self._output)
            if not (data := os.read(self._output, PIECE)):
                return
            written += len(data)
            self._tail = (self._tail + data)[-KEPT_OUTPUT:]
            if written > MAX_OUTPUT:
                self.kill(f"printed more than {MAX_OUTPUT:,} bytes")
