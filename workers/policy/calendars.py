"""The policy's tables for calendars. A credential or a private URL crosses a network only under TLS."""

import zoneinfo
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, model_validator

from lockgate.capabilities.dav import encrypted, feed_url
from lockgate.capabilities.urls import Url
from lockgate.workers.policy.oauth import AccountOAuth
from lockgate.workers.policy.parts import BaseUrl, Declared, Level, Location, Secret, Section, context_of


def domain_of(url: Url) -> str:
    """A neighbouring name may be a stranger's, as under co.uk. iCloud has hosts such as p42-caldav.icloud.com."""
    return "icloud.com" if url.host == "caldav.icloud.com" else url.host


def is_zone(name: str) -> bool:
    try:
        zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return True


def _feed(value: object, info: ValidationInfo) -> Url | Secret:
    return feed_url(value) if isinstance(value, str) else Secret.model_validate(value, context=info.context)


def _zone(name: str, info: ValidationInfo) -> str:
    if not context_of(info).checked_before and not is_zone(name):
        raise ValueError(f"{name[:80]!r} is not a time zone; write one such as Europe/Berlin")
    return name


Zone = Annotated[str, AfterValidator(_zone)]


class Calendar(Section):
    caldav: Annotated[BaseUrl, AfterValidator(encrypted)] | None = None
    """A calendar's own URL, or its account's."""
    name: str | None = None
    """Which of an account's calendars."""
    user: Annotated[str, Field(pattern=r"^[^:\x00-\x1f]+$")] | None = None
    password: Secret | None = None
    token: Secret | None = None
    oauth: AccountOAuth | None = None
    path: Location | None = None
    url: Annotated[Url | Secret, PlainValidator(_feed)] | None = None
    timezone: Zone | None = None
    label: Declared | None = None
    clearance: Level | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._one_of("caldav", "path", "url")
        if self.caldav is None:
            keys = ("name", "user", "password", "token", "oauth")
            if stray := [key for key in keys if getattr(self, key) is not None]:
                raise ValueError(f"{stray[0]} goes only with caldav")
            return self
        if (self.user is None) != (self.password is None):
            raise ValueError("user and password go together")
        return self._one_of("password", "token", "oauth")

    @property
    def writable(self) -> bool:
        return self.caldav is not None

    def secrets(self) -> list[Secret]:
        return [one for one in (self.password, self.token, self.url) if isinstance(one, Secret)]
