"""What a tool raises, and how any exception becomes a bounded report that a model can act on."""

import socket
import sys
from collections.abc import Iterator
from traceback import walk_tb

from lockgate.capabilities.failures import gravest
from lockgate.capabilities.requests import Failed
from lockgate.workers.channel import Refusal

MAX_REASON = 4_096
DENIED_EVENT = "lockgate.denied"
_MAX_CAUSES = 16

_NETWORK = "network access. Take a Url or Service parameter instead"
_PROGRAM = "starting a program or process. Do the work in Python, or take a Command parameter"
_FILE = "Take a ReadableFile, WritableFile or Folder parameter instead"
_ENVIRONMENT = (
    "access to environment variables. For a key, take a Service parameter: the kernel adds the key to each request"
)
_OTHER = (
    "that operation. Take a ReadableFile, WritableFile or Folder parameter for files, a Url or Service for the "
    "network, or a Command to run a program"
)
_REFUSED_IN = {
    "socket": _NETWORK,
    "subprocess": _PROGRAM,
    "multiprocessing": _PROGRAM,
    "tempfile": "a temporary file. Use io.BytesIO, or take a WritableFile parameter",
}
"""By the module that an OSError passed through."""


class ToolError(Exception):
    """Ends the call. The message goes to the model as it is."""


class NotText(ToolError, ValueError):
    """The bytes are not text in any usual encoding."""


class Denied(PermissionError):
    """The handle or the gate does not allow this."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        sys.audit(DENIED_EVENT, str(self))


def natural(refusal: Refusal) -> OSError:
    """The exception that the same failure would raise in an unconfined program."""
    match refusal.cause:
        case "denied" | "budget" | "rerouted":
            return Denied(str(refusal))
        case "missing":
            return FileNotFoundError(str(refusal))
        case "unreachable":
            return ConnectionError(str(refusal))
        case "failed":
            return OSError(str(refusal))


def well_formed(text: str) -> str:
    """`text` with each lone surrogate, which no frame can carry, spelled as an escape."""
    return text.encode(errors="backslashreplace").decode()


def failed(reason: str) -> Failed:
    reason = well_formed(reason)
    return Failed(reason=reason if len(reason) <= MAX_REASON else reason[: MAX_REASON - 1] + "…")


def is_crash(error: BaseException) -> bool:
    """False for an error that the tool raised on purpose, or that the kernel gave it."""
    error = gravest(error, (ToolError, Denied))
    return not (isinstance(error, ToolError | Denied) or _from_kernel(error))


def explain(error: BaseException, package: str) -> str:
    """Why a tool stopped. `package` names the plugin's module, whose lines are the ones to point at."""
    error = gravest(error, (ToolError, Denied))
    if not is_crash(error):
        return _message(error) or type(error).__name__
    summary = " ".join(f"{type(error).__name__}: {_message(error)}"[:1_000].split()).removesuffix(":")
    line = summary + _place(error, package)
    if isinstance(error, MemoryError):
        return f"{line}. It ran out of memory; `tool_memory_mb` in [limits] sets how much it has."
    if isinstance(error, ModuleNotFoundError):
        return f"{line}. A plugin imports from its own folder, its `environment` in the policy, and Lockgate's."
    refused = next(filter(None, map(_refused, _causes(error))), None)
    return f"{line}. The sandbox refuses {refused}." if refused else line


def _from_kernel(error: BaseException) -> bool:
    return isinstance(error.__cause__, Refusal)


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be printed)"


def _place(error: BaseException, package: str) -> str:
    places = [
        f" ({frame.f_code.co_filename.rpartition('/')[2]}, line {line})"
        for frame, line in walk_tb(error.__traceback__)
        if f"{frame.f_globals.get('__name__')}.".startswith(f"{package}.")
    ]
    return places[-1] if places else ""


def _causes(error: BaseException) -> Iterator[BaseException]:
    """HTTP clients wrap the sandbox's refusal in exceptions of their own."""
    cause: BaseException | None = error
    for _ in range(_MAX_CAUSES):
        if cause is None or _from_kernel(cause):
            return
        yield cause
        cause = cause.__cause__ or cause.__context__


def _refused(error: BaseException) -> str | None:
    if isinstance(error, socket.gaierror | socket.herror):
        return _NETWORK
    modules = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in walk_tb(error.__traceback__)]
    if isinstance(error, KeyError) and modules[-1:] == ["os"]:
        return _ENVIRONMENT
    if getattr(error, "sqlite_errorname", None) == "SQLITE_CANTOPEN":
        return f'direct access to a database file. {_FILE}, and deserialize its bytes into ":memory:"'
    if not isinstance(error, OSError) or error.errno is None:
        return None
    if refused := next(filter(None, map(_REFUSED_IN.get, modules)), None):
        return refused
    if error.filename is not None:
        return f"direct access to files such as {error.filename!r}. {_FILE}"
    return _OTHER if isinstance(error, PermissionError) else None
