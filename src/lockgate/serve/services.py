"""The table of services."""

import functools

from lockgate.serve.channel.service import serve_channel
from lockgate.serve.finishing import Finisher
from lockgate.serve.host import Host
from lockgate.serve.restarting import Service
from lockgate.serve.schedules import keep_schedules


async def services(host: Host) -> dict[str, Service]:
    """By the name under which each is logged."""
    finisher = Finisher(host)
    await finisher.take_over()
    return {
        "schedules": functools.partial(keep_schedules, finisher),
        "channel": functools.partial(serve_channel, finisher),
    }
