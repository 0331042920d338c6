"""`[schedules.NAME]`: a task that `lockgate serve` runs at set times, with grants of its own."""

import datetime
import re
from collections.abc import Sequence
from typing import Annotated, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from lockgate.capabilities import schedules
from lockgate.capabilities.commands import MAX_TASK
from lockgate.capabilities.durations import parse_duration
from lockgate.capabilities.events import Deliver
from lockgate.capabilities.labels import Name
from lockgate.capabilities.typed_grants import stored_grant
from lockgate.workers.policy.calendars import Zone
from lockgate.workers.policy.parts import Folded, Level, Listed, Location, Section

_WEEK = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_GROUPS = {"weekdays": "mon,tue,wed,thu,fri", "weekends": "sat,sun"}


def _time(value: object) -> str:
    """TOML has times of its own, without quotes."""
    text = value.isoformat() if isinstance(value, datetime.time) else str(value).strip()
    if not (found := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(:00)?", text)):
        raise ValueError(f'{text[:40]!r} is not a time of day; write one such as "07:30" or "19:00"')
    return f"{int(found[1]):02}:{found[2]}"


def _day(name: str) -> str:
    if name not in _GROUPS and not any(len(name) >= 3 and day.startswith(name) for day in _WEEK):
        raise ValueError(f'{name[:40]!r} is not a day; write one such as "mon", or "weekdays" or "weekends"')
    return name if name in _GROUPS else name[:3]


def _interval(text: str) -> str:
    if not 60 <= parse_duration(text) <= 366 * 86_400:
        raise ValueError("should be at least a minute and at most a year")
    return text


def _cron(text: str) -> str:
    if len(text.split()) != 5:
        raise ValueError('should have five fields (minute, hour, day, month, weekday), as in "30 7 * * 1-5"')
    try:
        next(CronSim(text, datetime.datetime(2000, 1, 1)))
    except CronSimError as error:
        raise ValueError(f"cannot be read: {str(error).lower()}") from None
    except StopIteration:
        raise ValueError("names no day that ever comes") from None
    return " ".join(text.split())


_Times = Annotated[
    list[Annotated[str, BeforeValidator(_time)]],
    Field(min_length=1, max_length=48),
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
]
_Days = Annotated[list[Annotated[str, Folded, AfterValidator(_day)]], Field(min_length=1, max_length=7), Listed]


class Schedule(Section):
    task: Annotated[str, Field(max_length=MAX_TASK)]
    grants: Annotated[list[str], Field(max_length=255), Listed]
    at: _Times | None = None
    days: _Days | None = None
    every: Annotated[str, Field(max_length=100), AfterValidator(_interval)] | None = None
    cron: Annotated[str, Field(max_length=500), AfterValidator(_cron)] | None = None
    timezone: Zone | None = None
    deliver: Annotated[Deliver, Folded] = "dashboard"
    folder: Location | None = None
    level: Level | None = None
    route: Name | None = None
    catch_up: bool = True
    enabled: bool = True

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.task.strip():
            raise ValueError("task may not be empty")
        if self.days is not None and self.at is None:
            raise ValueError("days goes with at, the time of day")
        return self._one_of("at", "every", "cron")

    def check_grants(self, name: str, resources: Sequence[str]) -> None:
        """Whether a path exists is found out at each run."""
        for text in self.grants:
            try:
                stored_grant(text, resources, lambda path, _: path)
            except ValueError as error:
                raise ValueError(f"schedules.{name}.grants: cannot grant {text[:200]!r}: {error}") from None

    def compiled(self, name: str) -> schedules.Schedule:
        days = ",".join(_GROUPS.get(day, day) for day in self.days or "*")
        cron = (self.cron,) if self.cron else tuple(f"{at[3:]} {at[:2]} * * {days}" for at in self.at or ())
        every = parse_duration(self.every) if self.every else None
        daily = f"{', '.join(self.days or ['daily'])} at {', '.join(self.at or ())}"
        when = f"every {self.every}" if self.every else f"{self.cron or daily} {self.timezone or ''}"
        return schedules.Schedule(
            name=name,
            task=self.task,
            grants=tuple(self.grants),
            folder=self.folder or "~",
            timing=schedules.Timing(cron=cron, every=every, timezone=self.timezone),
            when=when.strip(),
            deliver=self.deliver,
            level=self.level,
            route=self.route,
            catch_up=self.catch_up,
            enabled=self.enabled,
        )
