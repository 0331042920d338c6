"""The policy's table for the chat channel."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from lockgate.capabilities import policy
from lockgate.capabilities.chat_channel import TOKEN_IN_PATH, Settings
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.typed_grants import split_grant, stored_grant
from lockgate.capabilities.urls import Url
from lockgate.workers.policy.parts import BaseUrl, Folded, Level, Location, Secret, Section, context_of

TELEGRAM = "https://api.telegram.org"
_THIS_MACHINE = re.compile(r"localhost|::1|127(\.\d+){3}")


def _grant(text: str, info: ValidationInfo) -> str:
    """Paths are relative to the policy file. The name in `use:NAME` is checked when a session is opened."""
    return stored_grant(text, [split_grant(text)[1]], lambda path, _: context_of(info).resolve(path))


class Channel(Section):
    api: Annotated[Literal["matrix", "telegram"], Folded]
    url: BaseUrl | None = None
    token: Secret
    clearance: Level | None = None
    folder: Location | None = None
    grants: Annotated[list[Annotated[str, AfterValidator(_grant)]], Field(max_length=256)] | None = None
    answer_minutes: Annotated[int, Field(ge=1, le=7 * 24 * 60)] = 60

    @model_validator(mode="after")
    def _safe_url(self) -> Self:
        if self.url is None and self.api == "matrix":
            raise ValueError("matrix needs the url of the bot's homeserver")
        if self.url is not None and self.url.scheme != "https" and not _THIS_MACHINE.fullmatch(self.url.host):
            raise ValueError("the url must start with https://, or anyone on the way could approve calls")
        return self

    def compiled(self, default_level: str, other_secrets: Sequence[policy.Secret]) -> policy.Channel:
        if (token := self.token.source) in other_secrets:
            raise Misuse(f"channel.token: another table uses {token.origin}, so a tool could write to the chat with it")
        url = self.url or Url.parse(TELEGRAM)
        endpoint = policy.Endpoint(
            url=url,
            key=token,
            placement="path" if self.api == "telegram" else "bearer",
            name=TOKEN_IN_PATH,
            headers=(("content-type", "application/json"),),
        )
        settings = Settings(
            api=self.api,
            url=str(url).rstrip("/"),
            folder=self.folder,
            grants=None if self.grants is None else tuple(self.grants),
            answer_minutes=self.answer_minutes,
        )
        clearance = self.clearance or default_level
        return policy.Channel(endpoint=endpoint, clearance=clearance, settings=settings.model_dump(mode="json"))
