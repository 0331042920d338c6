"""What a worker can ask of the shell's broker, and its replies."""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.fields import Handle
from lockgate.capabilities.values import Value

MAX_WAIT = 30


class RunCommand(Value):
    """Run a handle's command to its end. Reply: `Ran`."""

    kind: Literal["run_command"] = "run_command"
    handle: Handle
    folder: Annotated[str, Field(max_length=4096, pattern=r"^[^\x00\n]*$")] = ""
    """Where it starts. With one, its output ends with the folder that it was left in."""
    seconds: Annotated[int, Field(ge=0)] = 0
    """Its time limit, in place of the policy's. In the background, how long to wait for its first output."""
    background: bool = False


class CheckCommand(Value):
    """Take a background command's new output, waiting this long for some. Reply: `Ran`."""

    kind: Literal["check_command"] = "check_command"
    handle: Handle
    seconds: Annotated[int, Field(ge=0, le=MAX_WAIT)]


class Ran(Value):
    kind: Literal["ran"] = "ran"
    status: int
    """The exit status, or the negated signal number."""
    stopped: str | None
    """Why the kernel stopped it, if it did. It completes "It ..."."""
    head: bytes
    """The start of its output and error output, as they were written."""
    omitted: int
    """How many bytes lie between `head` and `tail`."""
    tail: bytes
    readable: tuple[str, ...]
    writable: tuple[str, ...]
    hidden: tuple[str, ...]
    """How many paths were hidden for each reason, in words. Their names may be above the session's label."""
    networked: bool
    refusals: tuple[str, ...]
    """Why connections were refused."""
    notes: tuple[str, ...]
    """What was set aside or put back."""
    roots: tuple[str, ...] = ()
    running: str | None = None
    """Its id, if it goes on in the background. It then has no status yet."""


ShellRequest = RunCommand | CheckCommand
ShellReply = Ran
