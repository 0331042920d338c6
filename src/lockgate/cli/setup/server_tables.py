"""Turns another program's entry for an MCP server into a table that grants nothing.

No value that may be a secret is copied. The folders, hosts and secrets that a server seems to want are
only suggested, in comments, and a server that cannot work as it was written is commented out whole.
"""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

import tomlkit

from lockgate.capabilities.urls import Url
from lockgate.cli.setup.additions import Table
from lockgate.cli.setup.secret_looking import LEFT_OUT, may_hold_a_secret, names_a_secret, without_secrets
from lockgate.cli.setup.servers_file import Server

_REFERENCE = r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-[^}]*)?\}"
_FETCHERS = ("npx", "bunx", "pnpx", "uvx", "pipx")
_CONTAINERS = ("docker", "podman")


@dataclass
class Draft:
    name: str
    table: Table = field(default_factory=dict)
    suggestions: list[str] = field(default_factory=list)
    """Lines of TOML, to be written as comments."""
    notes: list[str] = field(default_factory=list)
    """What the person has yet to do."""
    obstacle: str | None = None
    """Why the table is commented out."""
    withheld: list[str] = field(default_factory=list, repr=False)


def draft_of(server: Server, name: str, folders: dict[str, str]) -> Draft:
    """`folders` holds the names of the policy's [files], by path."""
    draft, entry = Draft(name), server.entry
    if entry.command:
        _add_command(draft, server, folders)
        _add_variables(draft, server)
    else:
        _add_url(draft, _expanded(entry.url or entry.server_url or "", server))
        _add_headers(draft, entry.headers or {})
    if unused := [*(entry.model_extra or ()), *(["cwd"] if entry.cwd else [])]:
        draft.notes.append(f"These settings were not carried over: {', '.join(unused)}.")
    if entry.type not in (None, "stdio") and "http" not in (entry.type or "").lower():
        draft.obstacle = "Lockgate speaks stdio and streamable HTTP, and this server is set to another transport."
    if entry.disabled:
        draft.obstacle = "It was disabled."
    return draft


def _add_command(draft: Draft, server: Server, folders: dict[str, str]) -> None:
    program, *arguments = (_expanded(word, server) for word in (server.entry.command or "", *(server.entry.args or ())))
    # Some clients take a whole command line as the program.
    given = [program, *arguments] if os.path.exists(program) else [*program.split(), *arguments]
    kept = without_secrets(given)
    draft.withheld += [word.rpartition("=")[2] for word, safe in zip(given, kept, strict=True) if word != safe]
    command = draft.table["command"] = [_anchored(word, server, program=not at) for at, word in enumerate(kept)]
    runner = os.path.basename(given[0]) if given else ""
    if runner in _FETCHERS:
        draft.notes.append(
            f"A server has no network while it starts, so {runner} cannot fetch it. Install it first "
            "(npm install -g, or uv tool install), and make that program the command."
        )
    if runner in _CONTAINERS:
        draft.obstacle = f"A confined program cannot run {runner}. Install the server itself, and make it the command."
    if any("${" in word for word in command):
        draft.obstacle = "Its command holds a ${...} reference, which a policy does not expand. Write the value."
    if kept != given:
        draft.obstacle = f"An argument may be a secret, and is written as {LEFT_OUT}. Give it in `real_secrets`."
    if paths := [os.path.realpath(word) for word in command[1:] if os.path.isabs(word) and os.path.isdir(word)]:
        names = [folders.get(path) or slug(os.path.basename(path)) for path in paths]
        draft.suggestions.append(_line("folders", names))
        unknown = {name: path for name, path in zip(names, paths, strict=True) if path not in folders}
        draft.notes += [f"To let it into {path}, add that as [files.{name}]." for name, path in unknown.items()]


def _add_variables(draft: Draft, server: Server) -> None:
    plain: dict[str, str | list[str]] = {}
    secret: dict[str, str] = {}
    given = {name: str(one).lower() if isinstance(one, bool) else one for name, one in (server.entry.env or {}).items()}
    values = {name: _expanded(value, server) for name, value in given.items() if value is not None}
    for name, value in values.items():
        if names_a_secret(name) or may_hold_a_secret(value) or "${" in value:
            secret[name] = _variable_in(value) or name
            draft.withheld.append(value)
        else:
            plain[name] = value
    if plain:
        draft.table["env"] = plain
    if secret:
        draft.suggestions += [
            f"real_secrets.{_key(name)} = {_from_variable(source)}" for name, source in secret.items()
        ]
        draft.notes.append(f"Not copied, since they may be secrets: the values of {', '.join(secret)}.")
    texts = [*(server.entry.args or ()), *values.values()]
    if hosts := list(dict.fromkeys(host for text in texts for host in _hosts_in(text))):
        draft.suggestions.append(_line("hosts", hosts))


def _add_url(draft: Draft, url: str) -> None:
    draft.table["url"] = url
    if "${" in url:
        draft.obstacle = "Its URL holds a ${...} reference, which a policy does not expand. Write the value."
    place, _, query = url.partition("?")
    if may_hold_a_secret(place):
        draft.table["url"] = f"https://{next(_hosts_in(url), LEFT_OUT)}/{LEFT_OUT}"
        draft.withheld.append(url)
        draft.obstacle = f"Its URL may hold a secret, and is cut short at {LEFT_OUT}. Give the secret as `key`."
    elif query:
        _add_query(draft, place, query.split("&"))


def _add_query(draft: Draft, place: str, pairs: list[str]) -> None:
    """Only a switch or a small number is plainly no secret."""
    kept, keys = [], list[str]()
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or may_hold_a_secret(name):
            name, value = LEFT_OUT, pair
        elif names_a_secret(name) and not keys:
            keys.append(name)
            variable = _variable_in(value) or _key_variable(draft)
            draft.suggestions += [f"key = {_from_variable(variable)}", _line("key_query", name)]
            draft.notes.append(f"Not copied, since it may be a secret: the value of {name} in its URL.")
            draft.withheld.append(value)
            draft.obstacle = "Its URL holds a key. Give that as `key`, with `key_query`."
            continue
        if name == LEFT_OUT or names_a_secret(name) or not re.fullmatch(r"(?i)true|false|[0-9]{0,3}", value):
            draft.withheld.append(value)
            draft.obstacle = f"Its URL may hold a secret, and has {LEFT_OUT} for each such value. Write in any other."
            value = LEFT_OUT
        kept.append(f"{name}={value}")
    draft.table["url"] = f"{place}?{'&'.join(kept)}" if kept else place


def _add_headers(draft: Draft, headers: dict[str, str]) -> None:
    secret = {
        name: one for name, one in headers.items() if names_a_secret(name) or may_hold_a_secret(one) or "${" in one
    }
    if plain := {name: value for name, value in headers.items() if name not in secret}:
        draft.table["headers"] = {**plain}
    if not secret:
        return
    draft.withheld += [value.rpartition(" ")[2] for value in secret.values()]
    draft.notes.append(f"Not copied, since they may be secrets: the values of {', '.join(secret)}.")
    header, value = next(iter(secret.items()))
    variable = _variable_in(value) or _key_variable(draft)
    draft.suggestions.append(f"key = {_from_variable(variable)}")
    if header.lower() != "authorization" or not value.lower().startswith("bearer "):
        draft.suggestions.append(_line("key_header", header))


def slug(name: str, most: int = 24) -> str:
    """A name that a policy accepts. Two underscores are kept for parting a server's name from a tool's."""
    plain = "".join(one for one in unicodedata.normalize("NFKD", name) if not unicodedata.combining(one))
    return re.sub(r"[^A-Za-z0-9_-]+|_{2,}", "-", plain).lstrip("-_")[:most].rstrip("-_") or "server"


def _expanded(text: str, server: Server) -> str:
    """Only the references to folders. No other variable's value is read."""
    home = os.path.expanduser("~")
    known = {"HOME": home, "userHome": home, "workspaceFolder": server.project, "CLAUDE_PROJECT_DIR": server.project}
    return re.sub(_REFERENCE, lambda reference: known.get(reference[1], reference[0]), text)


def _anchored(word: str, server: Server, *, program: bool) -> str:
    """A relative path meant something only in the folder where the other program would have started the server."""
    word = os.path.expanduser(word)
    path = os.path.join(server.project, _expanded(server.entry.cwd or "", server), word)
    is_path = "/" in word if program else ("/" in word or "." in word) and os.path.exists(path)
    return os.path.normpath(path) if is_path and not os.path.isabs(word) else word


def _hosts_in(text: str) -> Iterator[str]:
    for scheme, authority in re.findall(r"(https?)://(?:[^/\s]*@)?([^/?#\s]+)", text):
        try:
            host = Url.parse(f"{scheme}://{authority}").authority
        except ValueError:
            continue
        if not may_hold_a_secret(host):
            yield host


def _variable_in(value: str) -> str | None:
    reference = re.search(_REFERENCE, value)
    return reference[1] if reference else None


def _key_variable(draft: Draft) -> str:
    return f"{draft.name.upper().replace('-', '_')}_KEY"


def _from_variable(name: str) -> str:
    return f"{{ {_line('env', name)} }}"


def _key(name: str) -> str:
    return tomlkit.key(name).as_string()


def _line(key: str, value: str | list[str]) -> str:
    return tomlkit.dumps({key: value}).strip()
