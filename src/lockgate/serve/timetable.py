"""When a schedule is next due. The time is passed in.

Each reading of the local clock is due at most once: one that summer time skips falls an hour later, and one that comes
twice counts the first time.
"""

import math
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from lockgate.capabilities.schedules import Timing
from lockgate.serve.notebook import Mark

CLOCK_CORRECTED = timedelta(hours=3)
"""As in cron, a clock that goes back by more than this was wrong. One that goes back by less repeats no run."""


def next_due(timing: Timing, now: datetime, last_due: datetime | None = None) -> datetime:
    """Always later than `now`. An interval keeps in step with `last_due`."""
    if timing.every is not None:
        start, step = last_due or now, timedelta(seconds=timing.every)
        return start + step * (math.floor((now - start) / step) + 1)
    zone = ZoneInfo(timing.timezone) if timing.timezone else None
    local = now.astimezone(zone).replace(tzinfo=None, fold=0)

    def first(cron: str) -> datetime:
        times = (one.replace(tzinfo=zone).timestamp() for one in CronSim(cron, local))
        return datetime.fromtimestamp(next(one for one in times if one > now.timestamp()), UTC)

    return min(map(first, timing.cron))


def up_to_date(mark: Mark | None, timing: Timing, now: datetime) -> Mark:
    """A new or changed schedule is not due at once, and a run that was already owed still is."""
    if mark is not None and (mark.due <= now or (mark.timing == timing and mark.made < now + CLOCK_CORRECTED)):
        return mark
    return Mark(timing=timing, due=next_due(timing, now), made=now, session=mark.session if mark else None)
