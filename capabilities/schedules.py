"""A schedule as the policy compiler hands it to `lockgate serve`. The kernel passes it on unread."""

from lockgate.capabilities.events import Deliver
from lockgate.capabilities.values import Value


class Timing(Value):
    cron: tuple[str, ...] = ()
    """It is due at each time that any of these names."""
    every: float | None = None
    """Seconds, in place of `cron`."""
    timezone: str | None = None
    """None for the computer's."""


class Schedule(Value):
    name: str
    task: str
    grants: tuple[str, ...]
    """As they would be typed in `folder`."""
    folder: str
    timing: Timing
    when: str
    """The timing, for a person."""
    deliver: Deliver
    level: str | None
    route: str | None
    catch_up: bool
    enabled: bool
