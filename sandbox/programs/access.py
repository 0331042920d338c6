"""Turns a layout into Landlock rules: the program's, and the wider ones that bound its warden.

A program may write nowhere but to a few devices: its warden makes every change for it.

Landlock cannot exclude a path inside a folder that it allows. So without mounts, a folder above a hidden
path gets no rule and each of its other entries gets one. Landlock alone thus keeps the hidden path shut.
"""

import os
import stat
from contextlib import closing

from lockgate.sandbox import landlock
from lockgate.sandbox.landlock import Ruleset
from lockgate.sandbox.programs.descriptors import closed, hold, identity, link_to
from lockgate.sandbox.programs.layout import Layout, Unhidden
from lockgate.sandbox.programs.system import DEVICES, NEW_TERMINAL, TERMINALS

READING = landlock.READ | landlock.EXECUTE
_NAMING = landlock.REMOVE_AND_MAKE & ~(landlock.MAKE_CHAR | landlock.MAKE_BLOCK) | landlock.REFER
WRITING = READING | _NAMING | landlock.WRITE_FILE | landlock.TRUNCATE
DEVICE = landlock.READ_FILE | landlock.WRITE_FILE | landlock.IOCTL_DEV
"""The filter says which ioctls."""

MAX_ENTRIES = 50_000


def program_rules(layout: Layout, abi: int, *, namespaces: bool) -> Ruleset:
    ruleset = Ruleset(abi, network=not namespaces)
    for path, rights in _grants(layout, READING).items():
        if path in layout.split and not namespaces:
            _allow_entries(ruleset, layout, path, rights)
        else:
            _allow(ruleset, path, rights)
    if namespaces:
        ruleset.allow_path("/proc", landlock.READ)
        _allow_devices(ruleset, NEW_TERMINAL, TERMINALS)
    _allow_devices(ruleset, *DEVICES)
    return ruleset


def bound_warden(layout: Layout, abi: int, homes: int, private: int) -> None:
    """Whatever a program talks its warden into opening, it is inside the grants, /proc or /dev/pts."""
    with closing(Ruleset(abi, network=False)) as ruleset:
        for path, rights in _grants(layout, WRITING).items():
            _allow(ruleset, path, rights | landlock.RESOLVE_UNIX)
        ruleset.allow(private, WRITING | landlock.RESOLVE_UNIX)
        ruleset.allow(homes, landlock.REMOVE_DIR)
        ruleset.allow_path("/proc", landlock.READ | landlock.WRITE_FILE)
        _allow_devices(ruleset, *DEVICES, NEW_TERMINAL, TERMINALS)
        ruleset.enforce()


def _grants(layout: Layout, where_writable: int) -> dict[str, int]:
    return {
        **dict.fromkeys(layout.readable, READING),
        **dict.fromkeys((*layout.writable, *layout.private, *layout.scratch), where_writable),
    }


def _allow_devices(ruleset: Ruleset, *paths: str) -> None:
    for path in filter(os.path.exists, paths):
        ruleset.allow_path(path, DEVICE)


def _allow(ruleset: Ruleset, path: str, rights: int) -> None:
    with closed(hold(path)) as descriptor:
        ruleset.allow(descriptor, rights)


def _allow_entries(ruleset: Ruleset, layout: Layout, root: str, rights: int) -> None:
    for folder in (path for path in layout.split if path == root or path.startswith(root + "/")):
        with closed(hold(folder)) as descriptor:
            names = os.listdir(link_to(descriptor))
            if len(names) > MAX_ENTRIES:
                hidden = min(path for path in layout.hidden if path.startswith(folder + "/"))
                raise Unhidden(hidden, f"a folder above it has more than {MAX_ENTRIES:,} entries")
            for name in names:
                path = f"{folder}/{name}"
                if path not in layout.split and not layout.hides(path):
                    _allow_entry(ruleset, layout, descriptor, name, rights)


def _allow_entry(ruleset: Ruleset, layout: Layout, folder: int, name: str, rights: int) -> None:
    try:
        entry = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    except FileNotFoundError:
        return
    with closed(entry):
        status = os.fstat(entry)
        if not stat.S_ISLNK(status.st_mode) and identity(status) not in layout.pinned:
            ruleset.allow(entry, rights)
