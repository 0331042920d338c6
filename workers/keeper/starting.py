"""How a program is started: its command, its variables and its installs. A keeper's warden works it out."""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lockgate.sandbox.programs.autorun import hops
from lockgate.sandbox.programs.layout import ancestors, within
from lockgate.sandbox.programs.system import system_paths
from lockgate.sandbox.programs.toolchain import rustup_home, toolchain
from lockgate.workers.keeper import git_identity, shells
from lockgate.workers.keeper.inotify import Mounts
from lockgate.workers.keeper.stamps import FileStamps, Known, WatchedStamps


class SpareStamps:
    """The paths from which a spare's rules and mounts are made. It serves only while each is what it was."""

    def __init__(self) -> None:
        self._noted: tuple[Mounts, FileStamps] | None = None

    def note(self, paths: Sequence[str], hidden: Sequence[str], namespaces: bool) -> None:
        """Without namespaces, each entry of a folder above a hidden path has a rule of its own."""
        stamps, granted = FileStamps(), frozenset(paths)
        self._noted = Mounts(), stamps
        for path in granted:
            stamps.note_place(path)
        for path in (*hidden, *_holders_of_settings()):
            stamps.note(path)
        for above in {one for path in hidden for one in ancestors(path)}:
            if not namespaces and within(above, granted):
                stamps.note(above)
            else:
                stamps.note_place(above)

    def hold(self) -> bool:
        if self._noted is not None and (self._noted[0].have_changed() or not self._noted[1].holds()):
            self._noted = None
        return self._noted is not None


@dataclass(frozen=True)
class Wanted:
    command: Sequence[str] | None
    """As the policy gives it. None for the shell, and empty for a remote server."""
    env: dict[str, str]
    has_secrets: bool
    """The kernel will add variables."""
    path: str
    """The person's PATH."""
    policy_folder: str
    start: str | None
    readable: Sequence[str]
    writable: Sequence[str]
    set_apart: Sequence[str]
    fetched: str | None
    """A secret of the policy's that is got by a command, in words."""
    redirected: Sequence[str] = ()


def draft(given: dict[str, Any]) -> dict[str, object] | str | None:
    """Some fields of a `Program`, or why it may not run. None for a remote server."""
    wanted = Wanted(**given)
    if wanted.command is not None and not wanted.command:
        return None
    if (refusal := _refusal(wanted)) is not None:
        return refusal
    wanted = _redirected(wanted)
    variables = {"PATH": wanted.path, "LANG": "C.UTF-8", "TERM": "dumb"} | wanted.env
    if wanted.command is None:
        # Another variable could have bash load something of the person's as it starts.
        argv, waits = shells.invocation(wanted.start, ahead=wanted.env.keys() <= {"PATH"} and not wanted.has_secrets)
    else:
        argv, waits = _located(wanted.command, wanted.policy_folder), False
    found = (*_installs((), variables["PATH"]).get(), *_installs(argv[:1], variables["PATH"]).get())
    tools, hidden = _sifted(found, tuple(wanted.set_apart))
    if (rustup := rustup_home(tools)) is not None:
        variables.setdefault("RUSTUP_HOME", rustup)
    return {
        "argv": argv,
        "waits": waits,
        "environment": git_identity.variables(wanted.start or "/") | variables,
        "folder": None if wanted.command is None else wanted.start,  # the shell goes there once it has a command
        "readable": tools,
        "hidden": [path for path in hidden if os.path.exists(path) and not within(path, frozenset(wanted.readable))],
    }


def _redirected(wanted: Wanted) -> Wanted:
    """With no folder it starts in its private home, so `~/data/shop.db` becomes `./shop.db`."""
    if not wanted.command or not wanted.redirected:
        return wanted
    roots = (one for root in wanted.redirected for one in (root, root.replace(os.path.expanduser("~"), "~", 1)))
    folder = re.compile(rf"(?:{'|'.join(map(re.escape, roots))})(?:(?:/\S*)?(?=/)|(?!\S))")
    command = [wanted.command[0], *(folder.sub(".", word) for word in wanted.command[1:])]
    return replace(wanted, command=command, env={name: folder.sub(".", value) for name, value in wanted.env.items()})


def _located(command: Sequence[str], folder: str) -> tuple[str, ...]:
    """A program's path is relative to the policy, as every path there is."""
    first, *rest = map(os.path.expanduser, command)
    return (os.path.join(folder, first) if "/" in first else first, *rest)


def _refusal(wanted: Wanted) -> str | None:
    """A secret's command runs unconfined, and it and all that it starts are looked for on the PATH."""
    for place in wanted.path.split(os.pathsep) if wanted.fetched else ():
        folder = os.path.join(wanted.policy_folder, place)
        if any(within(hop, frozenset(wanted.writable)) for hop in hops(folder)):
            risk = f"it could write {folder}, which is on the PATH used to get {wanted.fetched}"
            return f"{risk}; start Lockgate without that on its PATH, and give it in `env.PATH`"
    return None


@functools.lru_cache(8)
def _installs(commands: tuple[str, ...], path: str) -> Known[tuple[str, ...]]:
    def search() -> tuple[FileStamps, tuple[str, ...]]:
        stamps = FileStamps() if commands else WatchedStamps()
        return stamps, toolchain(commands, path, stamps.note)

    return Known(search)


@functools.lru_cache(8)
def _sifted(found: tuple[str, ...], apart: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The installs that are not set apart, and what is set apart in them."""
    tools = frozenset(one for one in found if not within(one, frozenset(apart)))
    return sorted(tools), [path for path in apart if within(path, tools)]


@functools.cache
def _holders_of_settings() -> set[str]:
    """A file such as /etc/passwd is replaced to be changed, and a rule stays with the old one."""
    return {os.path.dirname(path) for path in system_paths() if os.path.isfile(path)}
