"""Works out what the person typed to open a session: its grants, level and audience. The kernel enforces them."""

import os
from collections.abc import Iterable, Sequence

from lockgate.capabilities import commands
from lockgate.capabilities.places import locate
from lockgate.capabilities.suggestions import suggestion
from lockgate.capabilities.typed_grants import split_grant, stored_grant
from lockgate.client.connection import Connection, UsageError, build
from lockgate.client.durations import seconds_in

Path = str | os.PathLike[str]


async def opening(
    connection: Connection,
    grants: Iterable[str] | None,
    level: str | None,
    resume: str | None,
    folder: Path | None,
    duration: str | float | None = None,
    audience: str | None = None,
    job: str | None = None,
    warm: bool = False,
    gateway: bool = False,
) -> commands.OpenSession:
    if isinstance(grants, str):
        raise UsageError(f"grants is a list, such as [{grants!r}]")
    if folder is None and (resume is None or grants is not None):
        folder = "."
    typed = build(
        commands.OpenSession,
        folder=absolute(folder),
        grants=None if grants is None else tuple(grants),
        seconds=None if duration is None else seconds_in(duration),
        level=level,
        audience=audience,
        resume=resume,
        job=job,
        warm=warm,
        gateway=gateway,
    )
    if typed.audience is not None:
        _check("audience", typed.audience, ["owner", *(await connection.table()).audiences])
    stored = typed.grants and await stored_grants(connection, typed.grants, typed.folder or "/")
    return typed.model_copy(update={"grants": stored, "level": await known_level(connection, typed.level)})


async def known_level(connection: Connection, typed: str | None) -> str | None:
    if typed is None:
        return None
    _check("level", level := typed.strip().lower(), list((await connection.table()).levels.names))
    return level


def absolute(path: Path | None) -> str | None:
    try:
        return None if path is None else os.path.abspath(os.path.expanduser(path))
    except FileNotFoundError:
        raise UsageError("the working folder no longer exists") from None


async def stored_grants(connection: Connection, grants: Sequence[str], folder: str) -> tuple[str, ...]:
    def resolve(name: str, write: bool) -> str:
        if not os.path.exists(path := locate(name, folder)) and not write:
            raise ValueError(f"{path} does not exist")
        return path

    if not os.path.isdir(folder):
        raise UsageError(f"the working folder {os.path.realpath(folder)} does not exist")
    names_one = any(split_grant(text)[0] == "use" for text in grants)
    resources, stored = list((await connection.table()).resources) if names_one else [], []
    for text in grants:
        try:
            stored.append(stored_grant(text, resources, resolve))
        except ValueError as error:
            raise UsageError(f"cannot grant {text!r}: {error}") from None
    return tuple(dict.fromkeys(stored))


def _check(what: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise UsageError(f"the policy has no {what} {name!r}{suggestion(name, known)}")
