"""Keeps a service running: one that fails is started again, after a pause that doubles while it keeps failing."""

from collections.abc import Awaitable, Callable

import trio

from lockgate.serve.host import Host, describe

Service = Callable[[Host], Awaitable[None]]
"""It runs until it is cancelled. One that returns has nothing to do, and is not started again."""

SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 300.0


async def keep_running(name: str, service: Service, host: Host) -> None:
    pause = SHORTEST_PAUSE
    while True:
        began = trio.current_time()
        try:
            return await service(host)
        except Exception as error:
            if trio.current_time() - began > LONGEST_PAUSE:
                pause = SHORTEST_PAUSE
            host.log(f"{name} failed, and starts again in {pause:.0f} s: {describe(error)}")
        await trio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)
