"""What the services of one `lockgate serve` share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import trio

from lockgate.client import Kernel

SECONDS_BETWEEN_LOOKS = 1.0


@dataclass
class Host:
    kernel: Callable[[], Awaitable[Kernel]]
    folder: Path
    """For the services' own small files. It is in the state folder, and so outside every grant."""
    log: Callable[[str], None]
    """One line for whoever runs the process. It may go to a system journal, so it holds nothing of a session's."""
    background: trio.Nursery

    def start_soon(self, name: str, work: Callable[[], Awaitable[object]]) -> None:
        """Work that outlives a restart of the service that began it. If it fails, that is logged."""

        async def logged() -> None:
            try:
                await work()
            except Exception as error:
                self.log(f"{name} failed: {describe(error)}")

        self.background.start_soon(logged)


def describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
