"""Finds what in a valid policy would protect nothing, or stop every call. `doctor` and the dashboard's preview show it.

None of it keeps a policy from loading. Plugins and screens are loaded confined, as for a call.
"""

import fnmatch
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from lockgate.capabilities.commands import ListReach, OpenSession
from lockgate.capabilities.compiling import read_policy
from lockgate.capabilities.events import Finding, ToolReach
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.frames import ProtocolError, codec_of
from lockgate.capabilities.places import locate
from lockgate.capabilities.policy import PathEntry, Table
from lockgate.capabilities.relayed import Described, Screen
from lockgate.capabilities.stored.record import OTHER
from lockgate.capabilities.suggestions import suggestion
from lockgate.capabilities.values import Value
from lockgate.client.connection import Connection, LockgateError, UsageError, build

Written = Mapping[str, Any]
"""A table as the file has it, with no default filled in."""
_VOUCHABLE = ("hosts", "recipients", "services", "mcp")
_UNLISTED_TOOLS = ("errand", "exec")
"""Rules apply to these too, but only a plan or `lockgate exec` brings them."""


async def review(connection: Connection, draft: str | None = None) -> list[Finding]:
    """Of the draft, or else of the policy in force. Raises `UsageError` if that does not load."""
    table = await connection.table(draft)
    written = _read(table.path, draft)
    plugins = [await _plugin(connection, draft, table, name) for name in written.get("tools", {})]
    screens = [await _screen(connection, draft, table, name) for name in table.screens]
    rules, tools = written.get("rules", []), None
    if (rules or plugins) and all(one.grade == "ok" for one in plugins):
        try:
            tools = await _tools(connection, draft)
        except LockgateError as error:
            plugins.append(_finding("tools", "names", "", "fail", f"{error}. Until then, no task can call a tool"))
    return [
        *(_folder(entry, written["files"][entry.name], table) for entry in table.paths),
        *plugins,
        *screens,
        *(found for number, rule in enumerate(rules) for found in _rule(number, rule, table, tools)),
        *_vouching(written),
    ]


def _read(path: str | None, draft: str | None) -> Written:
    try:
        data = draft.encode() if draft is not None else read_policy(path) or b""
        return tomllib.loads(data.decode(json.detect_encoding(data)))
    except (Misuse, ValueError):
        raise UsageError(f"{path} changed while it was being checked; try again") from None


def _finding(area: str, name: str, key: str, grade: Literal["ok", "note", "fail"], detail: str) -> Finding:
    return Finding(area=area, name=name, grade=grade, detail=detail, key=key)


def _folder(entry: PathEntry, written: Written, table: Table) -> Finding:
    key, faults = "path", []
    if not written["path"].startswith(("/", "~")):
        faults.append(f"{written['path']} is relative to the policy file, so it means {entry.path}")
    if not os.path.exists(entry.path):
        faults.append(f"{'that' if faults else entry.path} does not exist")
    if not faults and (fault := _unmeant_access(entry, written, table)):
        key, faults = "access", [fault]
    detail = "; ".join(faults) or f"{entry.path} ({entry.access})"
    return _finding("files", entry.name, f"files.{entry.name}.{key}", "note" if faults else "ok", detail)


def _unmeant_access(entry: PathEntry, written: Written, table: Table) -> str | None:
    if entry.access == "inherit" and written.keys() <= {"path", "access"}:
        return f"this gives {entry.path} no access and no label, so it does nothing"
    around = table.access_to(os.path.dirname(entry.path))
    if entry.label and "access" not in written and around in ("write", "none"):
        effect = "read-only" if around == "write" else "readable"
        return f'with no access given, this also makes {entry.path} {effect}; access = "inherit" would only label it'
    return None


def _code_key(table: str, name: str, path: str | None) -> str:
    return f"{table}.{name}.{'path' if path else 'package'}"


async def _plugin(connection: Connection, draft: str | None, table: Table, name: str) -> Finding:
    plugin = table.resources[name].plugin
    key = _code_key("tools", name, plugin.path if plugin else None)
    try:
        tools = codec_of(Described).decode((await connection.attempt("plugin", name, draft=draft)).encode()).tools
    except (LockgateError, ProtocolError) as error:
        reason = str(error).removeprefix(f"cannot load [tools.{name}]: ")
        return _finding("tools", name, key, "fail", f"it does not load, which stops every task's calls. {reason}")
    return _finding("tools", name, key, "ok", ", ".join(spec.name for spec in tools))


async def _screen(connection: Connection, draft: str | None, table: Table, name: str) -> Finding:
    path, stages = table.screens[name].path, table.screen_stages[name]
    key, nothing = _code_key("screens", name, path), Screen(stage="input", tool=None, texts=())
    try:
        if path and not os.path.exists(path):
            raise LockgateError(f"{path} does not exist")
        await connection.attempt("screen", name, nothing.model_dump_json(), draft)
    except LockgateError as error:
        return _finding("screens", name, key, "fail", f"it does not load, which stops all that it screens. {error}")
    if not stages:
        return _finding("screens", name, f"screens.{name}.on", "note", "its list is empty, so it screens nothing")
    return _finding("screens", name, key, "ok", ", ".join(stages))


async def _tools(connection: Connection, draft: str | None) -> list[ToolReach]:
    command = build(ListReach, session=OpenSession(folder="/"), draft=draft)
    return [one for one in await connection.collect(command, Value) if isinstance(one, ToolReach)]


def _rule(number: int, rule: Written, table: Table, tools: list[ToolReach] | None) -> Iterator[Finding]:
    name = f"rule {rule.get('name', number + 1)}"
    for key in ("tool", "after", "unless_after", "destination", "topic"):
        patterns = rule.get(key, [])
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            if key == "topic":
                fault = _unknown_topic(pattern, table)
            elif key == "destination":
                fault = _unknown_destination(pattern, table)
            else:
                fault = _as_one_name(pattern) or (_unknown_tool(pattern, table, tools) if tools else None)
            if fault:
                yield _finding("rules", name, f"rules.{number}.{key}", "note", fault)


def _as_one_name(pattern: str) -> str | None:
    if not re.search(r"[\s,;|]", pattern):
        return None
    apart = json.dumps(re.findall(r"[^\s,;|]+", pattern), ensure_ascii=False)
    return f"{pattern!r} is read as one name, so it matches nothing; write one on each line, or in the file {apart}"


def _unknown_tool(pattern: str, table: Table, tools: list[ToolReach]) -> str | None:
    names, lowered = [*(one.spec.name for one in tools), *_UNLISTED_TOOLS], pattern.lower()
    if any(fnmatch.fnmatchcase(name.lower(), lowered) for name in names):
        return None
    # A server's tools are not known until it has been pinned.
    listed, start = {one.plugin for one in tools}, re.split(r"[*?\[]", lowered)[0]
    unknown = (f"{name.lower()}__" for name, one in table.resources.items() if one.kind == "mcp" and name not in listed)
    if any(start.startswith(prefix) or (start != lowered and prefix.startswith(start)) for prefix in unknown):
        return None
    return f"{pattern!r} matches no tool of this policy{_closest(pattern, names)}"


def _unknown_destination(pattern: str, table: Table) -> str | None:
    if pattern.startswith(("/", "~", "./", "../")):
        path = locate(pattern, table.folder)
        return None if re.search(r"[*?\[]", path) or os.path.exists(path) else f"{path} does not exist"
    entry = next((one for one in table.paths if one.name == pattern and pattern not in table.resources), None)
    if entry is not None:
        return f"{pattern!r} is read as a host or a service; for that folder, write {entry.path}"
    return None if "/" in pattern else _as_one_name(pattern)


def _unknown_topic(topic: str, table: Table) -> str | None:
    if topic.strip().lower() in (*table.topics, OTHER):
        return None
    return f"the policy gives no source the topic {topic!r}{_closest(topic, list(table.topics))}"


def _closest(word: str, known: list[str]) -> str:
    return hint if "did you mean" in (hint := suggestion(word, known)) else ""


def _vouching(written: Written) -> Iterator[Finding]:
    tables = {f"{kind}.{name}": one for kind in _VOUCHABLE for name, one in written.get(kind, {}).items()}
    for key, entry in (tables | {"search": written.get("search", {})}).items():
        name, label = key.partition(".")[2] or key, entry.get("label", {})
        # A service's label often has topics of its own, and then it has a level too.
        mistaken = label.get("topics") and (key.startswith("hosts.") or "level" not in label)
        if entry.get("vouched") and "topics" not in entry and mistaken:
            detail = (
                "it is vouched for whatever a session has read. The topics of its label only describe what comes from "
                'it; to limit what may go there, use "Only for these topics", which is `topics` beside `vouched`'
            )
            yield _finding("sharing", name, f"{key}.label.topics", "note", detail)
        elif entry.get("topics") and not entry.get("vouched"):
            detail = "it is not vouched for, so its limit to some topics does nothing"
            yield _finding("sharing", name, f"{key}.topics", "note", detail)
