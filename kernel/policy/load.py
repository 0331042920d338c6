"""Reads the policy: from the file given, from the user's config folder, or else the built-in one."""

import hashlib
import json
import os
import tomllib
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from lockgate.capabilities.labels import Label, Levels
from lockgate.capabilities.policy import Route, Secret, Table
from lockgate.capabilities.values import first_fault
from lockgate.kernel.errors import Misuse
from lockgate.kernel.gate.values import Rule
from lockgate.kernel.policy import schema
from lockgate.kernel.policy.compiling import table_of
from lockgate.kernel.policy.labelling import OTHER as OTHER
from lockgate.kernel.policy.labelling import USUAL_TOPICS as USUAL_TOPICS
from lockgate.kernel.policy.labelling import label_of
from lockgate.kernel.policy.parts import Declared
from lockgate.kernel.policy.schema import Document

MAX_POLICY = 1024 * 1024
BUILT_IN = b'working_folder = "ask"\nweb.hosts = ["*"]\nshell = { hosts = ["*"], grant_only = true }\n'


@dataclass(frozen=True)
class Policy:
    document: Document
    table: Table
    rules: tuple[Rule, ...]

    @property
    def path(self) -> str | None:
        return self.table.path

    @property
    def digest(self) -> str:
        return self.table.digest

    @property
    def levels(self) -> Levels:
        return self.table.levels

    @property
    def routes(self) -> tuple[Route, ...]:
        return self.table.routes

    @property
    def usual(self) -> str:
        return self.table.default_level

    @property
    def ceiling(self) -> str:
        return self.table.ceiling_for(gateway=False)

    @property
    def folder(self) -> str:
        return self.table.folder

    def ceiling_for(self, *, gateway: bool) -> str:
        return self.table.ceiling_for(gateway=gateway)

    def route_for(self, level: str) -> Route | None:
        return self.table.route_for(level)

    def secrets(self) -> list[Secret]:
        return list(self.table.secrets)

    def topics(self) -> set[str]:
        return set(self.table.topics)

    def label(
        self,
        source: str,
        declared: Declared | None,
        *,
        level: str,
        topics: tuple[str, ...] = (),
        party: str | None = None,
    ) -> Label:
        return label_of(self.levels, source, declared, level=level, topics=topics, party=party)


def load(path: str | None, state: str | None = None) -> Policy:
    return checked(BUILT_IN if path is None else _read(path), path, state)


def checked(data: bytes, path: str | None, state: str | None = None) -> Policy:
    try:
        return parse(data, path, state)
    except ValidationError as error:
        fault = first_fault(error).replace("Value error, ", "").replace("Field required", "is required")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        fault = f"line {line} is not UTF-8; save the file as UTF-8"
    except RecursionError:
        fault = "it is nested too deeply"
    except ValueError as error:
        fault = str(error)
    # The fault may quote a key or a path, which can hold any character.
    fault = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in fault)
    raise Misuse(f"{path or 'the built-in policy'}: {fault}")


def parse(data: bytes, path: str | None, state: str | None = None) -> Policy:
    table = tomllib.loads(data.decode(json.detect_encoding(data)))
    context: dict[str, Any] = {"folder": os.path.dirname(path or "/"), "levels": _level_names(table)}
    document = Document.model_validate(table, context=context)
    levels = Levels(tuple(document.levels))
    if document.search is not None:
        services = document.services | {"search": document.search.as_service(levels.lowest)}
        document = document.model_copy(update={"services": services})
    compiled = table_of(document, hashlib.sha256(data).hexdigest()[:16], path, state, os.environ)
    rules = tuple(_rule(number, rule, context["folder"]) for number, rule in enumerate(document.rules, 1))
    return Policy(document, compiled, rules)


def _rule(number: int, rule: schema.Rule, folder: str) -> Rule:
    def listed(names: list[str] | None) -> tuple[str, ...] | None:
        return None if names is None else tuple(names)

    def located(pattern: str) -> str:
        is_path = pattern.startswith(("/", "~", "./", "../"))
        if "://" in pattern or (not is_path and "/" in pattern):
            raise ValueError(
                f"rules.{number - 1}.destination: give a host, an address, a service or a path from / or ~"
            )
        return os.path.realpath(os.path.join(folder, os.path.expanduser(pattern))) if is_path else pattern

    return Rule(
        name=rule.name or str(number),
        verdict=rule.verdict,
        tools=listed(rule.tool),
        destinations=listed(rule.destination and [located(pattern) for pattern in rule.destination]),
        topics=listed(rule.topic),
        after=listed(rule.after),
        unless_after=listed(rule.unless_after),
        more_than=rule.more_than,
        reason=rule.reason,
    )


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            data = file.read(MAX_POLICY + 1) if os.path.isfile(path) else None
    except OSError as error:
        raise Misuse(f"cannot read the policy {path}: {error.strerror}") from None
    if data is None or len(data) > MAX_POLICY:
        raise Misuse(f"{path}: a policy is a regular file of at most {MAX_POLICY:,} bytes")
    return data


def _level_names(table: dict[str, Any]) -> list[str]:
    """Levels are needed to check the rest of the file, so they are read ahead of it."""
    names = table.get("levels")
    return [str(name).strip().lower() for name in names] if isinstance(names, list) else list(Levels().names)
