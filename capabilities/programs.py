"""An unmodified program, and all that it may reach."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from lockgate.capabilities.labels import Label
from lockgate.capabilities.scopes import beneath
from lockgate.capabilities.urls import HostPattern
from lockgate.capabilities.values import Value

ACCEPTABLE = LOOKS_SECRET, HOLDS_A_KEY = "looks like a secret", "holds a private key"
"""The reasons for hiding a file that the policy can overrule."""

_Amount = Annotated[int, Field(ge=1, lt=2**62)]


@dataclass(frozen=True)
class Folder:
    path: str
    write: bool
    stands_for: str
    """The path whose label and grant it takes: its own, or for a repository that of its worktree."""


@dataclass(frozen=True)
class Extent:
    """What a program gets under a task's grant. `name` is the program's in `--grant use:NAME`."""

    name: str
    folders: tuple[Folder, ...]
    hosts: tuple[HostPattern, ...]
    services: tuple[str, ...]
    label: Label
    """Of all that can be read in the folders."""
    beyond_undo: tuple[tuple[str, int], ...] = ()
    """The writable folders that were measured and are too large to copy, each with the limit in megabytes."""

    @property
    def readable(self) -> tuple[str, ...]:
        return outermost(folder.path for folder in self.folders)

    @property
    def writable(self) -> tuple[str, ...]:
        return outermost(folder.path for folder in self.folders if folder.write)


def outermost(paths: Iterable[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not kept or not beneath(path, kept[-1]):
            kept.append(path)
    return tuple(kept)


class Program(Value):
    """Every path is absolute, with no link in it. The system's own programs and libraries need not be named."""

    argv: Annotated[tuple[str, ...], Field(min_length=1)]
    environment: dict[str, str] = Field(default_factory=dict)
    """All of it, apart from HOME, TMPDIR, the XDG folders and the proxy variables, which are set for it."""
    authorities: str = ""
    """Certificates for it to trust, in place of the system's."""
    folder: str | None = None
    """Where it starts; by default, its private home."""
    home: str | None = None
    """A folder of Lockgate's that holds its private folders. Its home there outlasts it."""
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    """All that is beneath one of these is writable, even if it is named as readable too."""
    hidden: tuple[str, ...] = ()
    """Existing files and folders that it can neither read nor change, whatever else names them."""
    optional: tuple[str, ...] = ()
    """Those of the hidden that may stay readable where this host cannot hide them."""
    frozen: tuple[str, ...] = ()
    """Paths that it cannot change, whether or not they exist."""
    network: bool = False
    hosts: tuple[str, ...] = ()
    """As the policy names them. A loopback port among them leads to the proxy while the program does not serve it."""
    pausable: bool = False
    joins_errors: bool = False
    """Its error output goes with its output, so that their order is kept."""
    waits: bool = False
    """It touches none of its grants until its input comes, so it may be started before it is wanted."""
    memory_bytes: _Amount = 4 * 1024**3
    cpu_seconds: _Amount = 600
    processes: _Amount = 256
    """Like memory and processor time, this counts the whole tree."""
    file_bytes: _Amount = 4 * 1024**3


class Exit(Value):
    code: int
    """The status of the first process, or minus the signal that ended it."""
    offence: str | None = None
    """The limit that it met. Completes "The program ..."."""
