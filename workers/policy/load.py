"""Compiles a policy, and rebuilds the whole of it from what was compiled."""

import functools
import hashlib
import json
import tomllib
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from lockgate.capabilities.compiling import Compile, Compiled, look, order_for, read_policy
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.labels import Label, Levels
from lockgate.capabilities.manifest import Plugin
from lockgate.capabilities.policy import Route, Secret, Table
from lockgate.sandbox import runtime_paths
from lockgate.workers.policy.compiling import table_of
from lockgate.workers.policy.disk import Disk
from lockgate.workers.policy.faults import invalid_key, invalid_toml
from lockgate.workers.policy.guarded import refuse_exposure
from lockgate.workers.policy.labelling import OTHER as OTHER
from lockgate.workers.policy.labelling import USUAL_TOPICS as USUAL_TOPICS
from lockgate.workers.policy.labelling import label_of
from lockgate.workers.policy.packages import find_plugin
from lockgate.workers.policy.parts import Context, Declared
from lockgate.workers.policy.rules import Rule, rule_of
from lockgate.workers.policy.schema import Document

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


def compiled(order: Compile, disk: Disk) -> Compiled:
    policy, document = _checked(order, disk)
    refuse_exposure((*order.runtime, *policy.document.plugin_paths), policy.table.guards)
    return Compiled(table=policy.table, document=document)


def rebuild(compiled: Compiled) -> Policy:
    """Touches no file: each path and plugin is as the compiler found it."""
    source, paths, plugins = json.loads(compiled.document)

    def found(*place: str | None) -> Plugin:
        return Plugin.model_validate_json(plugins[json.dumps(place)])

    document, rules = _validated(source, Context(_level_names(source), paths.__getitem__, found, checked_before=True))
    return Policy(document, compiled.table, rules)


def load(path: str | None, state: str | None = None) -> Policy:
    """Compiles in this process, for a program that holds no secret."""
    return checked(read_policy(path), path, state)


def checked(data: bytes | None, path: str | None, state: str | None = None) -> Policy:
    order = order_for(data, path, state, runtime_paths())
    return _checked(order, Disk(functools.partial(look, order)))[0]


def _checked(order: Compile, disk: Disk) -> tuple[Policy, bytes]:
    data = BUILT_IN if order.text is None else order.text
    try:
        return _parse(data, order, disk)
    except ValidationError as error:
        fault = invalid_key(error)
    except tomllib.TOMLDecodeError as error:
        fault = invalid_toml(error)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        fault = f"line {line} is not UTF-8; save the file as UTF-8"
    except RecursionError:
        fault = "it is nested too deeply"
    except ValueError as error:
        fault = str(error)
    # The fault may quote a key or a path, which can hold any character.
    fault = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in fault)
    raise Misuse(f"{order.path or 'the built-in policy'}: {fault}")


def _parse(data: bytes, order: Compile, disk: Disk) -> tuple[Policy, bytes]:
    """The bytes are what `rebuild` needs: the file's tables, and every answer that the disk gave about them."""
    source = tomllib.loads(data.decode(json.detect_encoding(data)))
    paths: dict[str, str] = {}
    plugins: dict[str, str] = {}

    def resolve(path: str) -> str:
        return paths.setdefault(path, disk.resolve(path))

    def find(*place: str | None) -> Plugin:
        plugin = find_plugin(disk, order.sites, *place)
        plugins[json.dumps(place)] = plugin.model_dump_json()
        return plugin

    document, rules = _validated(source, Context(_level_names(source), resolve, find, checked_before=False))
    table = table_of(document, hashlib.sha256(data).hexdigest()[:16], order, disk)
    return Policy(document, table, rules), json.dumps([source, paths, plugins], default=str).encode()


def _validated(source: dict[str, Any], context: Context) -> tuple[Document, tuple[Rule, ...]]:
    document = Document.model_validate(source, context=context)
    if document.search is not None:
        services = document.services | {"search": document.search.as_service(document.levels[0])}
        document = document.model_copy(update={"services": services})
    return document, tuple(rule_of(number, rule, context.resolve) for number, rule in enumerate(document.rules, 1))


def _level_names(table: dict[str, Any]) -> list[str]:
    """Levels are needed to check the rest of the file, so they are read ahead of it."""
    names = table.get("levels")
    return [str(name).strip().lower() for name in names] if isinstance(names, list) else list(Levels().names)
