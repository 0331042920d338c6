"""An unmodified program, and all that it may reach."""

from typing import Annotated

from pydantic import Field

from lockgate.capabilities.values import Value

_Amount = Annotated[int, Field(ge=1, lt=2**62)]


class Program(Value):
    """Every path is absolute, with no link in it. The system's own programs and libraries need not be named."""

    argv: Annotated[tuple[str, ...], Field(min_length=1)]
    environment: dict[str, str] = Field(default_factory=dict)
    """All of it, apart from HOME, TMPDIR, the XDG folders and the proxy variables, which are set for it."""
    folder: str | None = None
    """Where it starts; by default, its private home."""
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    """All that is beneath one of these is writable, even if it is named as readable too."""
    hidden: tuple[str, ...] = ()
    """Existing files and folders that it can neither read nor change, whatever else names them."""
    frozen: tuple[str, ...] = ()
    """Paths that it cannot change, whether or not they exist."""
    network: bool = False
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
