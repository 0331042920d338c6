"""What a program needs from outside its folders: its installs, and who commits. A keeper's warden works it out."""

import functools
import os
from collections.abc import Sequence
from typing import Any

from lockgate.sandbox.programs.autorun import hops
from lockgate.sandbox.programs.layout import ancestors, within
from lockgate.sandbox.programs.messages import Plan
from lockgate.sandbox.programs.system import system_paths
from lockgate.sandbox.programs.toolchain import toolchain
from lockgate.workers.keeper import git_identity
from lockgate.workers.keeper.inotify import Mounts
from lockgate.workers.keeper.stamps import FileStamps, Known, WatchedStamps


class SpareStamps:
    """The paths from which a spare's rules and mounts are made. It serves only while each is what it was."""

    def __init__(self) -> None:
        self._noted: tuple[Mounts, FileStamps] | None = None

    def note(self, fields: dict[str, Any], namespaces: bool) -> None:
        """Without namespaces, each entry of a folder above a hidden path has a rule of its own."""
        plan, stamps = Plan(**fields), FileStamps()
        self._noted, granted = (Mounts(), stamps), frozenset((*plan.readable, *plan.writable))
        for path in (*granted, plan.folder or "/"):
            stamps.note_place(path)
        for path in (*plan.hidden, *_holders_of_settings()):
            stamps.note(path)
        for folder in {folder for path in plan.hidden for folder in ancestors(path)}:
            if not namespaces and within(folder, granted):
                stamps.note(folder)
            else:
                stamps.note_place(folder)

    def hold(self) -> bool:
        if self._noted is not None and (self._noted[0].have_changed() or not self._noted[1].holds()):
            self._noted = None
        return self._noted is not None


def prepare(
    spare: SpareStamps,
    command: str,
    path: str,
    folder: str,
    set_apart: Sequence[str],
    writable: Sequence[str],
    searched_for_secrets: Sequence[str],
) -> tuple[list[str], list[str], dict[str, str], str | None, bool]:
    """The installs, what must be hidden in them, git's variables, a searched folder that it could write, and
    whether the spare still holds."""
    found = (*_installs((), path).get(), *_installs((command,), path).get())
    tools, hidden = _sifted(found, tuple(set_apart))
    roots = frozenset(writable)
    exposed = next((one for one in searched_for_secrets if any(within(hop, roots) for hop in hops(one))), None)
    return tools, [*filter(os.path.exists, hidden)], git_identity.variables(folder), exposed, spare.hold()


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
