"""The kernel's clocks."""

import datetime
import functools
import time
from pathlib import Path

from lockgate.capabilities.values import Value


def now() -> float:
    """Seconds since boot. It cannot be set, and it runs on while the machine is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def timestamp() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


@functools.cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


class Deadline(Value):
    """A moment that can be stored. Within one boot, setting the calendar back does not put it off."""

    epoch: float
    boot: str
    since_boot: float

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(epoch=time.time() + seconds, boot=_boot(), since_boot=now() + seconds)

    def left(self) -> float:
        by_calendar = self.epoch - time.time()
        return min(by_calendar, self.since_boot - now()) if self.boot == _boot() else by_calendar
