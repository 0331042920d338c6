"""The policy's tables for MCP servers."""

import hashlib
import json
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from lockgate.capabilities.specs import Parameter
from lockgate.capabilities.urls import Url
from lockgate.workers.policy.oauth import ServerOAuth
from lockgate.workers.policy.parts import (
    Command,
    Count,
    Declared,
    Folded,
    HeaderName,
    Level,
    Secret,
    Section,
    Word,
)
from lockgate.workers.policy.programs import Confined

Effect = Annotated[Literal["read", "fetch", "write", "send"], Folded]
Addressed = Literal["address", "url", "user", "channel", "account", "item"]


def _url(value: object) -> Url:
    if not isinstance(value, str):
        raise ValueError("should be a string")
    return Url.parse(value)


def _kind_and_name(key: str) -> str:
    if not re.fullmatch(r"(user|channel|account|item):\S(.*\S)?", key):
        raise ValueError("should be user:NAME, channel:NAME, account:NAME or item:NAME")
    return key


class KnownName(Section):
    mine: bool = False
    """No one but the owner gets what is sent there."""
    vouched: bool = False
    topics: list[Word] | None = None
    clearance: Level | None = None


class McpTool(Section):
    enabled: bool = True
    effect: Effect | None = None
    irreversible: bool = False
    destinations: Annotated[dict[Parameter, Addressed], Field(max_length=15)] = {}
    """The arguments that say where it sends."""
    encloses: list[Parameter] = []
    """The arguments that make the server send something that it stores."""
    label: Declared | None = None

    @property
    def name_parameters(self) -> dict[str, str]:
        return {parameter: kind for parameter, kind in self.destinations.items() if kind not in ("address", "url")}


class Mcp(Confined):
    command: Command | None = None
    url: Annotated[Url, PlainValidator(_url)] | None = None
    key: Secret | None = None
    key_header: HeaderName | None = None
    key_query: Annotated[str, Field(min_length=1)] | None = None
    oauth: ServerOAuth = None
    headers: dict[HeaderName, Annotated[str, Field(pattern=r"^[ -~]*$")]] = {}
    clearance: Level | None = None
    vouched: bool = False
    topics: list[Word] | None = None
    label: Declared | None = None
    effect: Effect | None = None
    """Of the tools that declare none."""
    seconds: Count = 60
    names: dict[Annotated[str, AfterValidator(_kind_and_name)], KnownName] = {}
    names_readers: bool = False
    """Its word on who may already see an item, and on who wrote it, is believed."""
    tools: dict[str, McpTool] = {}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        remote = ("key", "key_header", "key_query", "headers", "oauth")
        misplaced = remote if self.url is None else tuple(Confined.model_fields)
        if wrong := [name for name in misplaced if name in self.model_fields_set]:
            raise ValueError(f"{wrong[0]} goes with {'url' if self.url is None else 'command'}")
        if self.oauth and (self.key or self.key_header or self.oauth.provider):
            raise ValueError("oauth takes the place of key, and has an issuer here, not a provider")
        if self.key_query and (self.key_header or not self.key):
            raise ValueError("key_query goes with key, and not with key_header")
        return self._one_of("command", "url")

    @property
    def has_network(self) -> bool:
        return bool(self.url or self.hosts or self.credentials)

    @property
    def has_credential(self) -> bool:
        return bool(self.key or self.oauth or self.credentials or self.real_secrets) or "?" in str(self.url)

    @property
    def identity(self) -> str:
        """What is pinned of the server itself. Its environment can change what a command runs."""
        return self.shown_url or json.dumps({"command": self.command, "env": self.env}, sort_keys=True)

    @property
    def shown_url(self) -> str:
        """Its query may hold a key, so a digest stands for it."""
        place, _, query = str(self.url or "").partition("?")
        return f"{place}?[hidden {hashlib.sha256(query.encode()).hexdigest()[:12]}]" if query else place

    def secrets(self) -> list[Secret]:
        return [*super().secrets(), *([self.key] if self.key else [])]

    def effect_of(self, tool: str) -> str | None:
        """The tool's own, or else its server's."""
        return self.tool(tool).effect or self.effect

    def tool(self, name: str) -> McpTool:
        return self.tools.get(name) or McpTool.model_construct()
