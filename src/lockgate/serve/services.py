"""The table of services."""

import functools

from lockgate.serve.finishing import Finisher
from lockgate.serve.host import Host
from lockgate.serve.restarting import Service
from lockgate.serve.schedules import keep_schedules


async def services(host: Host) -> dict[str, Service]:
    """By the name under which each is logged. None has started yet, so this is where `host.channel` is first set."""
    finisher = Finisher(host)
    await finisher.take_over()
    return {"schedules": functools.partial(keep_schedules, finisher)}
