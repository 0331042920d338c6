"""The policy's table for an outbound HTTP proxy. No error here repeats its URL, which may hold a password."""

from typing import Annotated, Self

from pydantic import Field, PlainValidator, model_validator

from lockgate.capabilities import policy
from lockgate.capabilities.urls import Url
from lockgate.workers.policy.parts import Hosts, Secret, Section


def _url(value: object) -> Url:
    if isinstance(value, str) and "@" in value:
        raise ValueError('a login may not be in the URL; give user, and password = { env = "NAME" }')
    try:
        url = Url.parse(value) if isinstance(value, str) else None
    except ValueError:
        url = None
    if url is None or url.scheme != "http" or url.target != "/":
        raise ValueError("should look like http://HOST:PORT")
    return url


class Proxy(Section):
    url: Annotated[Url, PlainValidator(_url)]
    user: Annotated[str, Field(pattern=r"^[^:\x00-\x1f]+$")] | None = None
    password: Secret | None = None
    direct: list[Hosts] = []
    resolves: bool = False

    @model_validator(mode="after")
    def _whole_login(self) -> Self:
        if (self.user is None) != (self.password is None):
            raise ValueError("user and password go together")
        return self

    def compiled(self) -> policy.Proxy:
        key = self.password.source if self.password else None
        return policy.Proxy(
            url=self.url, user=self.user or "", key=key, direct=tuple(self.direct), resolves=self.resolves
        )
