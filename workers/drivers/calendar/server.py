"""A calendar as its driver sees it. The kernel makes each request, adds the credential and follows redirects."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from lockgate.capabilities.dav import Query
from lockgate.capabilities.driving import Serve
from lockgate.capabilities.fields import CHUNK
from lockgate.capabilities.replies import Chunk, Response
from lockgate.capabilities.scopes import CalendarScope
from lockgate.capabilities.values import Value
from lockgate.workers.channel import Channel, Refusal


class Settings(Value):
    """What the policy says of one calendar. A feed's URL is not here."""

    caldav: str | None = None
    path: str | None = None
    name: str | None = None
    """Which of an account's calendars."""
    user: str | None = None
    timezone: str | None = None
    machine_zone: str = "UTC"
    owner: list[str] = []  # noqa: RUF012


@dataclass(frozen=True)
class Stored:
    data: bytes
    etag: str

    @property
    def version(self) -> str:
        return hashlib.sha256(self.etag.encode()).hexdigest()


class Server:
    def __init__(self, channel: Channel, order: Serve) -> None:
        assert isinstance(order.scope, CalendarScope)
        self.channel, self.scope = channel, order.scope
        self.settings = Settings.model_validate(order.settings)

    def ask(self, query: Query) -> tuple[Response, Iterator[bytes]]:
        response = self.channel.ask(query, Response)
        return response, self.channel.chunks(Chunk(stream=response.stream, data=b"", last=False))

    def read(self, query: Query, status: int) -> Iterator[bytes]:
        response, pieces = self.ask(query)
        self.expect(response, status)
        return pieces

    def event(self) -> Stored:
        """The handle's own."""
        response, pieces = self.ask(Query())
        if response.status in (404, 410):
            raise Refusal(
                "missing", f"There is no event {self.scope.name}/{self.scope.event}; use an id from a listing."
            )
        self.expect(response, 200)
        if (etag := dict(response.headers).get("etag")) is None:
            raise self.fault("its server gives no ETag, so a change could overwrite someone else's")
        if len(data := b"".join(pieces)) > CHUNK:
            raise self.fault(f"the answer is over the limit of {CHUNK // 2**20} MiB")
        return Stored(data, etag)

    def expect(self, response: Response, status: int) -> None:
        if response.status != status:
            raise self.fault(f"its server answered HTTP {response.status}")

    def fault(self, why: str) -> Refusal:
        return Refusal("failed", f"The calendar {self.scope.name}: {why}.")


def zone_of(calendar: str, settings: Settings) -> str:
    zone = settings.timezone or settings.machine_zone
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        advice = f"set `timezone` under [calendars.{calendar}]"
        raise Refusal("failed", f"This machine's time zone has no name; {advice}.") from None
    return zone
