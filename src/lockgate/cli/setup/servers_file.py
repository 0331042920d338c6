"""Reads the MCP servers out of another program's JSON configuration. Nothing in it is run, and no error quotes it."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import json5
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lockgate.client import UsageError
from lockgate.wording import cut

MAX_FILE = 512 * 1024
MAX_SERVERS = 100

Keys = tuple[str, ...]

_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
_PIECE = rf"""(?s)(?P<comment>{_COMMENT})|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\w$]+|[{{}}:\n]"""


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True)

    type: str | None = None
    command: str | None = None
    args: list[str] | None = None
    env: dict[str, str | bool | None] | None = None
    cwd: str | None = None
    url: str | None = None
    server_url: str | None = Field(None, alias="serverUrl")
    headers: dict[str, str] | None = None
    disabled: bool = False


@dataclass(frozen=True)
class Server:
    name: str
    entry: Entry
    comments: tuple[str, ...]
    project: str
    """The folder that its relative paths start from."""


def read_servers(path: str) -> list[Server]:
    text = _text(path)
    if not text.strip():
        raise UsageError(f"{path} is empty")
    try:
        # json5 leaves the halves of an escaped pair, such as \ud83d\ude00, apart. json joins them.
        document = json.loads(json.dumps(json5.loads(text, allow_duplicate_keys=False)))
        comments = _comments(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} {_fault(error)}") from None
    servers = [
        Server(name, _entry(path, name, entry), _within(comments, (*keys, name)), project)
        for keys, table, project in _tables(document, _project(path))
        for name, entry in table.items()
    ]
    if not servers:
        raise UsageError(f'{path} has no server under "mcpServers" or "servers"')
    if len(servers) > MAX_SERVERS:
        raise UsageError(f"{path} has more than {MAX_SERVERS} servers")
    return servers


def _text(path: str) -> str:
    if not os.path.isfile(path):
        raise UsageError(f"{path} is not a file")
    with open(path, "rb") as file:
        data = file.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise UsageError(f'{path} is over {MAX_FILE:,} bytes; copy its "mcpServers" into a file of its own')
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 or UTF-16; save it as UTF-8") from None


def _fault(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "is nested too deeply"
    if place := re.match(r"<string>:(\d+) .* at column (\d+)", str(error), re.DOTALL):
        return f"is not JSON, at line {place[1]}, column {place[2]}"
    return f"cannot be read: {cut(str(error), 100)}"


def _project(path: str) -> str:
    folder = os.path.dirname(os.path.abspath(path))
    return os.path.dirname(folder) if os.path.basename(folder) in (".vscode", ".cursor") else folder


def _tables(document: object, project: str) -> Iterator[tuple[Keys, dict[str, object], str]]:
    """Claude's and Cursor's, VS Code's in mcp.json or in its settings, and Claude Code's for each project."""
    places: dict[Keys, str] = dict.fromkeys([("mcpServers",), ("servers",), ("mcp", "servers")], project)
    places |= {("projects", folder, "mcpServers"): folder for folder in _at(document, ("projects",))}
    return ((keys, _at(document, keys), folder) for keys, folder in places.items())


def _at(value: object, keys: Keys) -> dict[str, object]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _entry(path: str, name: str, value: object) -> Entry:
    where = f"{path}: the server {cut(name, 64)!r}"
    if not isinstance(value, dict):
        raise UsageError(f"{where} is not an object")
    if re.search("[\ud800-\udfff]", json.dumps([name, value], ensure_ascii=False)):
        raise UsageError(f"{where} has an escape from \\ud800 to \\udfff without the other half of its pair")
    try:
        entry = Entry.model_validate(value)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"{where}: {'.'.join(map(str, fault['loc'][:2]))}: {fault['msg']}") from None
    if bool(entry.command) == bool(entry.url or entry.server_url):
        raise UsageError(f'{where} needs either a "command" or a "url"')
    return entry


def _comments(text: str) -> dict[Keys, list[str]]:
    """The parser drops comments. Each goes with the key on its line, or else the next key, or else its object."""
    found: defaultdict[Keys, list[str]] = defaultdict(list)
    inside: list[str] = []
    waiting: list[str] = []
    key, word, line_has_key = "", "", False
    for piece in re.finditer(_PIECE, text):
        if piece["comment"]:
            (found[(*inside[1:], key)] if line_has_key else waiting).append(piece[0])
        elif piece[0] == ":":
            key, line_has_key = word.strip("\"'"), True
            found[(*inside[1:], key)] += waiting
            waiting = []
        elif piece[0] == "{":
            inside.append(key)
        elif piece[0] == "}":
            found[tuple(inside[1:])] += waiting
            key, line_has_key, waiting = inside.pop(), True, []
        elif piece[0] == "\n":
            line_has_key = False
        else:
            word = piece[0]
    return found


def _within(comments: dict[Keys, list[str]], keys: Keys) -> tuple[str, ...]:
    whole = [comment for place, some in comments.items() if place[: len(keys)] == keys for comment in some]
    lines = (line.strip().strip("/*").strip() for comment in whole for line in comment.splitlines())
    return tuple(filter(None, lines))
