"""Bytes that are read a piece at a time, from a file, a server or a driver."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from lockgate.capabilities.failures import Refuse
from lockgate.kernel.spool import Spool


@dataclass(frozen=True)
class Source:
    read: Callable[[], Awaitable[tuple[bytes, bool]]]
    """Gives a bounded piece, and whether it is the last."""
    close: Callable[[], Awaitable[None]]

    async def whole(self, most: int) -> bytes:
        return bytes(await self.fill(Spool(), most))

    async def fill(self, content: Spool, most: int) -> Spool:
        last = False
        try:
            while not last:
                piece, last = await self.read()
                content.add(piece)
                await trio.lowlevel.checkpoint()
                if len(content) > most:
                    raise Refuse("failed", f"the answer is over the limit of {most // 2**20} MiB")
        finally:
            with trio.move_on_after(5, shield=True):
                await self.close()
        return content


def source_of_bytes(data: bytes | Spool) -> Source:
    pieces, left = iter(Spool(data)), len(data)

    async def read() -> tuple[bytes, bool]:
        nonlocal left
        left -= len(piece := next(pieces, b""))
        return piece, not left

    return Source(read, trio.lowlevel.checkpoint)
