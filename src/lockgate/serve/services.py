"""The table of services."""

from lockgate.serve.host import Host
from lockgate.serve.restarting import Service


async def services(host: Host) -> dict[str, Service]:
    """By the name under which each is logged. None has started yet, so this is where `host.channel` is first set."""
    return {}
