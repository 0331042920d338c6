"""For a plugin with `audit = true`: prints each attempt to reach past its handles, caught or not, and how a call ended.

This enforces nothing, since the sandbox refuses those attempts anyway. It runs beside the plugin's code and sees what
Python's audit events tell it, so native code, or a plugin that sets out to, can go unseen.
"""

import contextlib
import faulthandler
import os
import re
import resource
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from lockgate.capabilities.manifest import Plugin
from lockgate.capabilities.scopes import beneath
from lockgate.sandbox import runtime_paths
from lockgate.workers.errors import DENIED_EVENT, explain, is_crash

MAX_SAID = 20
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CACHE = re.compile(r"/__pycache__(/[^/]+\.pyc[.\d]*)?$")
_ACTS = {
    "change": "os.mkdir os.remove os.rmdir os.rename os.link os.symlink os.chmod os.chown os.utime os.truncate "
    "os.setxattr os.removexattr",
    "run": "os.system os.exec os.posix_spawn subprocess.Popen",
    "start a process": "os.fork os.forkpty",
    "signal process": "os.kill os.killpg",
    "look up": "socket.getaddrinfo socket.gethostbyname socket.gethostbyaddr socket.getnameinfo",
}
_ACT_OF = {event: act for act, events in _ACTS.items() for event in events.split()}
_C_FUNCTIONS = ("open", "openat", "fopen", "socket", "connect", "system", "popen", "fork", "execve", "syscall")
_NOT_RECORDED = ("is outside the folder", "is hidden from this folder's handle", "a tool may not set")
"""Refusals of a handle's use that the kernel tells no front end of."""


class Audit:
    def __init__(self, plugin: Plugin, package: str) -> None:
        self._package = package
        self._readable = (*runtime_paths(), *map(os.path.realpath, plugin.readable))
        self._said: list[tuple[str, str]] = []
        self._busy = threading.local()
        faulthandler.enable(2, all_threads=False)
        sys.addaudithook(self._hear)

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        """A call that is nearly out of time prints where it is."""
        faulthandler.dump_traceback_later(0.8 * resource.getrlimit(resource.RLIMIT_CPU)[0], file=2)
        try:
            yield
        except BaseException as error:
            if is_crash(error):
                _say("crash", explain(error, self._package))
            raise
        finally:
            # Only the end of a worker's output is kept.
            first = next((text for kind, text in self._said if kind == "overreach"), None)
            _say("ended", "no attempt seen" if first is None else f"first {first}")

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if getattr(self._busy, "now", False):
            return
        self._busy.now = True
        try:
            # Arguments of the wrong type are for the function itself to refuse.
            with contextlib.suppress(TypeError, ValueError):
                if (attempt := self._attempt(event, arguments)) is not None:
                    self._note(attempt, sys._getframe(1))
        finally:
            self._busy.now = False

    def _attempt(self, event: str, arguments: tuple[Any, ...]) -> str | None:
        match event, arguments:
            case "open", (path, _, flags) if not isinstance(path, int):
                return self._opening(os.fsdecode(path), write=bool(flags & _WRITING))
            case (("os.listdir" | "os.scandir"), (path,)) if not isinstance(path, int):
                name = os.fsdecode(path or ".")
                return None if name in sys.path or self._may_read(name) else f"tried to list {name!r}"
            case "socket.__new__", _ if sys._getframe(3).f_code.co_name != "socketpair":
                return "tried to open a socket"
            case "sqlite3.connect", (path,) if os.fsdecode(path) and "memory" not in os.fsdecode(path):
                return self._opening(os.fsdecode(path).removeprefix("file:").partition("?")[0], write=False)
            case "ctypes.dlsym", (_, name) if name in _C_FUNCTIONS:
                return f"looked for the C function {name}"
            case _, (reason,) if event == DENIED_EVENT and any(words in reason for words in _NOT_RECORDED):
                return f"was refused: {reason.rstrip('.')}"
            case _ if event in _ACT_OF and not (arguments and _CACHE.search(str(arguments[0]))):
                return f"tried to {_ACT_OF[event]}" + "".join(f" {one!r}" for one in arguments[:1])
        return None

    def _opening(self, name: str, *, write: bool) -> str | None:
        """Python itself tries to cache what it compiles, and to read names such as `<string>` for a traceback."""
        if _CACHE.search(name) or name == os.devnull or name.startswith("<") or (not write and self._may_read(name)):
            return None
        return f"tried to {'write' if write else 'read'} {name!r}"

    def _may_read(self, name: str) -> bool:
        path = os.path.realpath(name)
        return any(beneath(path, root) for root in self._readable)

    def _note(self, attempt: str, frame: FrameType) -> None:
        """Libraries test what the system offers as they are imported, which is only a probe."""
        kind, text = "overreach", attempt[:300]
        for caller, line in traceback.walk_stack(frame):
            module, code = str(caller.f_globals.get("__name__")), caller.f_code
            if f"{module}.".startswith(f"{self._package}."):
                text += f" ({os.path.basename(code.co_filename)}, line {line})"
                break
            if code.co_name == "<module>" and module != "__main__" and caller.f_globals.get("__spec__"):
                kind, text = "probe", f"{module} {text} as it was imported"
                break
        if (kind, text) not in self._said and sum(kind == one for one, _ in self._said) < MAX_SAID:
            self._said.append((kind, text))
            _say(kind, text)


def _say(kind: str, text: str) -> None:
    """Not through `sys.stderr`, which the plugin may have redirected."""
    with contextlib.suppress(OSError):
        os.write(2, f"[audit] {kind}: {' '.join(text.split())}\n".encode(errors="backslashreplace"))
