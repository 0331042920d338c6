"""Changes a policy file: whole or not at all, keeping its comments, and only to what a kernel has accepted."""

import contextlib
import json
import os
import re
import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table as TomlTable

from lockgate import replacing
from lockgate.cli.options import Places
from lockgate.cli.setup.additions import Additions, Table
from lockgate.client import Kernel, UsageError


def template(route: str = "claude") -> str:
    text = resources.files("lockgate.cli.setup").joinpath("policy.toml").read_text(encoding="utf-8")
    return text.replace("[models.claude]", f"[models.{route}]").replace('route = "claude"', f'route = "{route}"')


@dataclass(frozen=True)
class Found:
    """What was at the policy's path when `init` began."""

    path: str
    data: bytes | None
    force: bool
    """Whether to start again from the template."""
    adding: bool

    @classmethod
    def at(cls, path: str, *, force: bool) -> "Found":
        return cls(path, replacing.contents(path), force, adding=os.path.lexists(path) and not force)

    def text(self) -> str:
        if not self.adding:
            return template()
        if self.data is None:
            raise UsageError(f"{self.path} is not a file")
        try:
            text = self.data.decode(self.encoding)
            tomllib.loads(text)
        except ValueError as error:
            raise UsageError(f"{self.path}: {error}") from None
        return text

    @property
    def encoding(self) -> str:
        return "utf-8" if self.force else json.detect_encoding(self.data or b"")


def names_in(text: str) -> set[str]:
    return Additions(present=tomllib.loads(text)).taken


def extended(text: str, additions: Additions) -> str:
    for keys, table in additions.tables.items():
        if keys in additions.mended:
            text = _mended(text, keys, table, additions.mended[keys])
        else:
            text = _with_table(text, keys, table)
    return text


def save(found: Found, text: str, additions: Additions, state: str) -> str | None:
    """Returns where the version that it replaced is kept, if it replaced one."""
    with replacing.drafted(found.path, text.encode(found.encoding)) as draft, contextlib.ExitStack() as undo:
        if additions.tables:
            _check(draft)
        for place, secret in additions.secrets.items():
            os.makedirs(os.path.dirname(place), mode=0o700, exist_ok=True)
            with open(os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
                undo.callback(os.remove, place)
                file.write(f"{secret}\n")
        for folder in additions.folders:
            os.makedirs(folder, exist_ok=True)
        kept = replacing.replace(found.path, draft, found.data, state, force=found.force)
        undo.pop_all()
    return kept


def _with_table(text: str, keys: tuple[str, ...], table: Table) -> str:
    """The result is read back, so an unusual layout is refused and never given another meaning."""
    name, wanted = ".".join(keys), tomllib.loads(text)
    parent = wanted.setdefault(keys[0], {}) if len(keys) > 1 else wanted
    if not isinstance(parent, dict) or keys[-1] in parent:
        raise UsageError(f"the policy already has [{name}]; change it there")
    parent[keys[-1]] = table
    nested: dict[str, Any] = {keys[-1]: _laid_out(table)}
    with contextlib.suppress(TOMLKitError, tomllib.TOMLDecodeError):
        added = tomlkit.dumps({keys[0]: nested} if len(keys) > 1 else nested)
        newline = "\r\n" if "\r\n" in text else "\n"
        changed = text.rstrip("\r\n") + f"\n\n{added}".replace("\n", newline)
        if tomllib.loads(changed) == wanted:
            return changed
    raise UsageError(f"[{name}] cannot be added, since `{keys[0]}` is written as an inline table; add it by hand")


def _mended(text: str, keys: tuple[str, ...], table: Table, lost: tuple[str, ...]) -> str:
    """Keys that stay the same keep their lines. The result is read back, as an addition's is."""
    (kind, name), wanted = keys, tomllib.loads(text)
    old = wanted[kind][name]
    new = wanted[kind][name] = {key: value for key, value in old.items() if key not in lost} | table
    changed: Table = {key: value for key, value in table.items() if old.get(key) != value}
    with contextlib.suppress(TOMLKitError):
        document: Any = tomlkit.parse(text)
        for key in old:
            if key not in new or key in changed:
                del document[kind][name][key]
        for candidate in _with_keys(document, keys, changed, "\r\n" if "\r\n" in text else "\n"):
            with contextlib.suppress(tomllib.TOMLDecodeError):
                if tomllib.loads(candidate) == wanted:
                    return candidate
    raise UsageError(f"[{kind}.{name}] is laid out in a way that cannot be mended here; change it by hand")


def _with_keys(document: Any, keys: tuple[str, ...], added: Table, newline: str) -> Iterator[str]:
    """tomlkit would put them after the comments that follow the table, which may be about another. So that is last."""
    text, lines = tomlkit.dumps(document), _laid_out(added).as_string().replace("\n", newline)
    header = rf"(?m)^[ \t]*\[{re.escape('.'.join(keys))}\].*\n"
    for pattern in (header + r"([ \t]*[^\s#\[].*\n)*", header):
        if found := re.search(pattern, text):
            yield text[: found.end()] + lines + text[found.end() :]
    for key, value in _laid_out(added).items():
        document[keys[0]][keys[1]][key] = value
    yield tomlkit.dumps(document)


def _laid_out(table: Table) -> TomlTable:
    laid_out = tomlkit.table()
    for key, value in table.items():
        if isinstance(value, dict):
            inline = tomlkit.inline_table()
            inline.update(value)
            laid_out[key] = inline
        else:
            laid_out[key] = value
    return laid_out


def _check(draft: str) -> None:
    """A kernel starts only under a valid policy. It connects to nothing, and runs no secret's command."""

    async def started(kernel: Kernel) -> None:
        pass

    with tempfile.TemporaryDirectory() as state:
        try:
            Places(draft, state).query(started)
        except UsageError as error:
            raise UsageError(f"nothing was written: {str(error).removeprefix(f'{draft}: ')}") from None
