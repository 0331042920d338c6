"""Finds the installs that programs need in order to start, and never the home folder around one.

A program inside a granted folder can plant a link or a first line that points anywhere. So a hop grants
only an executable file, or the code folders of an install that has one in its `bin`.
"""

import os
import re
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

from lockgate.sandbox.programs.descriptors import closed, link_to
from lockgate.sandbox.programs.layout import ancestors, outermost, within
from lockgate.sandbox.programs.system import system_paths

MAX_PROGRAMS = 5_000
_MAX_HOPS = 40
_BINS = ("bin", "sbin")
_CODE = ("bin", "sbin", "lib", "lib64", "libexec", "include")
# What else an install needs, by a file that tells its kind.
_BY_MARK = {
    "pyvenv.cfg": ("pyvenv.cfg", "share"),
    "conda-meta": ("share", "ssl/cacert.pem"),
    "pkg/tool": ("pkg", "src", "go.env", "VERSION"),
    "lib/jvm.cfg": ("conf", "release", "jmods"),
    "bin/m2.conf": ("boot",),
}
_RUSTUP = ("toolchains", "settings.toml")
# Of pyenv, rbenv and their like.
_MANAGER = ("shims", "bin", "libexec", "versions", "version", "plugins", "pyenv.d", "rbenv.d", "completions")
_SHEBANG = re.compile(rb"#![ \t]*(\S+)(?:[ \t]+(?:-\S+[ \t]+)*([^\s=]+))?")


def toolchain(
    names_or_paths: Iterable[str], path_variable: str, note: Callable[[str], None] = lambda path: None
) -> tuple[str, ...]:
    """What must be readable to run these commands or, given none, whatever is on the PATH.

    A folder stands for the programs in it. The system's own folders are left out, as is what cannot be found.
    `note` is told of each path on which the answer depends, before it is looked at.
    """
    search = _Search(path_variable, note)
    for name in list(names_or_paths) or search.folders:
        if os.path.isabs(name):
            note(name)
        if os.path.isabs(name) and os.path.isdir(name):
            search.add_folder(name)
        else:
            search.add_command(name)
    return tuple(sorted(outermost(search.found)))


def rustup_home(granted: Collection[str]) -> str | None:
    """Among what `toolchain` gave. rustup looks for it in the home folder, which for a program is another."""
    return next((home for home in _rustup_homes() if os.path.join(home, _RUSTUP[0]) in granted), None)


def _rustup_homes() -> tuple[str, ...]:
    return os.path.realpath(os.path.expanduser("~/.rustup")), "/usr/local/rustup"


class _Search:
    def __init__(self, path_variable: str, note: Callable[[str], None]) -> None:
        self._note = note
        self.folders = [folder for folder in path_variable.split(os.pathsep) if os.path.isabs(folder)]
        self.found: set[str] = set()
        self._system = frozenset(system_paths())
        self._seen: set[str] = set()
        home = os.path.realpath(os.path.expanduser("~"))
        self._personal = {home, *ancestors(home), os.path.join(home, ".local"), "/usr", "/usr/local", "/tmp"}

    def add_folder(self, folder: str) -> None:
        folder = os.path.realpath(folder)
        if within(folder, self._system) or folder in self._personal:
            self._add_program(os.path.join(folder, "rustup"))  # the system's own keeps its toolchains at home
            return
        self._note(folder)
        with suppress(OSError):
            for name in sorted(os.listdir(folder))[:MAX_PROGRAMS]:
                self._add_program(os.path.join(folder, name))

    def add_command(self, name: str) -> None:
        for found in self._find(name):
            self._add_program(found)

    def _add_program(self, path: str) -> None:
        """In a loop, since planted scripts can name one another to any depth."""
        waiting = [path]
        while waiting:
            waiting += self._take(waiting.pop())

    def _find(self, name: str) -> list[str]:
        for path in [name] if "/" in name else [*self.folders, *(os.path.join(one, name) for one in self.folders)]:
            self._note(path)
        found = shutil.which(name, path=os.pathsep.join(self.folders))
        return [found] if found is not None and os.path.isabs(found) else []

    def _take(self, path: str) -> Iterator[str]:
        """Grants one program, and yields those that it needs."""
        self._note(path)
        if path in self._seen or not os.path.isfile(path) or not os.access(path, os.X_OK):
            return
        self._seen.add(path)
        for hop in _hops(path):
            if (folder := os.path.dirname(hop)) not in self._seen:
                self._seen.add(folder)
                self._note(folder)
                self._grant(self._install(folder))
                if self._is_bin(folder):
                    self._note(settings := os.path.join(os.path.dirname(folder), "pyvenv.cfg"))
                    yield from _bases_of_venv(settings)
        real = os.path.realpath(path)
        if os.path.basename(real) == "rustup":
            self._grant(os.path.join(home, part) for home in _rustup_homes() for part in _RUSTUP)
        if not within(real, self._system) and (interpreters := _interpreters(real)) is not None:
            self._grant([real])
            for interpreter in interpreters:
                yield from self._find(interpreter)

    def _install(self, folder: str) -> Iterator[str]:
        prefix, name = os.path.split(folder)
        if "/node_modules/" in folder + "/":
            yield (folder + "/").partition("/node_modules/")[0] + "/node_modules"
        elif name == "shims" and prefix not in self._personal:
            self._note(prefix)
            yield from (os.path.join(prefix, part) for part in _MANAGER)
        elif self._is_bin(folder):
            for path in (prefix, *(os.path.join(prefix, mark) for mark in _BY_MARK)):
                self._note(path)
            marks = [mark for mark in _BY_MARK if os.path.exists(os.path.join(prefix, mark))]
            parts = (*_CODE, *(part for mark in marks for part in _BY_MARK[mark]))
            yield from (os.path.join(prefix, part) for part in parts)

    def _is_bin(self, folder: str) -> bool:
        prefix, name = os.path.split(folder)
        return name in _BINS and prefix not in self._personal

    def _grant(self, paths: Iterable[str]) -> None:
        """A part of an install that is a link leads out of it, or to a part that is granted anyway."""
        for path in paths:
            self._note(path)
            if os.path.exists(path) and os.path.realpath(path) == path and not within(path, self._system):
                self.found.add(path)


def _hops(path: str) -> Iterator[str]:
    """Each name by which the program goes, with the links among its folders resolved."""
    for _ in range(_MAX_HOPS):
        folder = os.path.realpath(os.path.dirname(path))
        path = os.path.join(folder, os.path.basename(path))
        yield path
        if not os.path.islink(path):
            return
        path = os.path.join(folder, os.readlink(path))


def _start_of(path: str, size: int) -> bytes:
    """Nothing unless it is a plain file: a program may have left a FIFO here, or a link to a device."""
    with suppress(OSError), closed(os.open(path, os.O_PATH)) as held:
        if stat.S_ISREG(os.fstat(held).st_mode):
            with closed(os.open(link_to(held), os.O_RDONLY | os.O_NONBLOCK)) as file:
                return os.read(file, size)
    return b""


def _bases_of_venv(settings: str) -> list[str]:
    """A venv made with copies has no link to its interpreter's library."""
    homes = re.findall(rb"^home *= *(/[^\r\n]*)", _start_of(settings, 4096), re.MULTILINE)
    return [os.path.join(os.fsdecode(home), "python3") for home in homes]


def _interpreters(path: str) -> list[str] | None:
    """The commands that its first line names, or None if it is not a program at all."""
    start = _start_of(path, 256)
    if not (match := _SHEBANG.match(start)):
        return [] if start.startswith(b"\x7fELF") else None
    words = match.groups() if match[1].endswith(b"/env") else (match[1],)
    return [os.fsdecode(word) for word in words if word and b"\0" not in word]
