"""What the policy's tables are made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from lockgate.capabilities import policy
from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.labels import Name
from lockgate.capabilities.manifest import Plugin
from lockgate.capabilities.suggestions import suggestion as suggestion
from lockgate.capabilities.urls import HostPattern, Url


@dataclass(frozen=True)
class Context:
    """All that checking one table needs from outside it."""

    levels: list[str]
    resolve: Callable[[str], str]
    find_plugin: Callable[[str | None, str | None, str | None], Plugin]
    checked_before: bool


def context_of(info: ValidationInfo) -> Context:
    assert isinstance(info.context, Context)
    return info.context


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("should be a string")
    return value


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _located(path: str, info: ValidationInfo) -> str:
    """A path is relative to the policy file, and is kept with its links resolved."""
    if not path.strip():
        raise ValueError("a path may not be empty")
    return context_of(info).resolve(path)


def _level(name: str, info: ValidationInfo) -> str:
    levels = context_of(info).levels
    if name not in levels:
        raise ValueError(f"{name!r} is not a level{suggestion(name, levels)}")
    return name


def _base_url(value: object) -> Url:
    url = Url.parse(_text(value))
    if "?" in url.target:
        raise ValueError("a base URL may not have a query")
    return url


def _address_or_domain(text: str) -> str:
    """`*@example.com` parses as an address, and stands for everyone there."""
    address = parse_address(text)
    if "*" in address.removeprefix("*@"):
        raise ValueError("the only pattern for addresses is *@DOMAIN")
    return address


def _each_once(table: object, validate: ValidatorFunctionWrapHandler) -> object:
    """Two spellings of one key would leave only the later entry, which may be the laxer."""
    entries = validate(table)
    if isinstance(table, dict) and len(entries) < len(table):
        keys = [next(iter(validate({key: value}))) for key, value in table.items()]
        raise ValueError(f"{next(key for key in keys if keys.count(key) > 1)} is named twice")
    return entries


Folded = BeforeValidator(_folded)
EachOnce = WrapValidator(_each_once)
Listed = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Patterns = Annotated[list[Annotated[str, Field(min_length=1)]], Listed]
Word = Annotated[Name, Folded]
Level = Annotated[str, Folded, AfterValidator(_level)]
Location = Annotated[str, AfterValidator(_located)]
Hosts = Annotated[HostPattern, PlainValidator(lambda value: HostPattern.parse(_text(value)))]
BaseUrl = Annotated[Url, PlainValidator(_base_url)]
Address = Annotated[str, AfterValidator(parse_address)]
Addresses = Annotated[str, AfterValidator(_address_or_domain)]
Count = Annotated[int, Field(ge=1, le=10**12)]
Command = Annotated[list[Annotated[str, Field(pattern=r"^[^\x00]*$")]], Field(min_length=1)]
"""A command and its arguments."""
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9-]+$")]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: object) -> object:
        if not isinstance(table, dict):
            raise ValueError(f"should be a table, with keys from {', '.join(cls.model_fields)}")
        for key in table:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}{suggestion(key, list(cls.model_fields))}")
        return table

    def _one_of(self, *keys: str) -> Self:
        if sum(getattr(self, key) is not None for key in keys) != 1:
            raise ValueError(f"give exactly one of {', '.join(keys)}")
        return self


class Secret(Section):
    env: str | None = None
    file: Location | None = None
    command: Command | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        return self._one_of("env", "file", "command")

    @property
    def source(self) -> policy.Secret:
        """As the table has it."""
        return policy.Secret(env=self.env, file=self.file, command=self.command)


class Declared(Section):
    """A source's label. What is left out takes that kind of source's default."""

    level: Level | None = None
    topics: list[Word] | None = None
    readers: list[Address] = []
    trusted: bool = False
