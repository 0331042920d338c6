"""One table of every call that a program can put to its warden. Any error fails the call."""

import errno
import os
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import assert_never

from lockgate.sandbox.programs import rules
from lockgate.sandbox.programs.descriptors import AT_FDCWD, closed, link_to
from lockgate.sandbox.programs.notifications import Notification
from lockgate.sandbox.warden.attributes import Attributes
from lockgate.sandbox.warden.caller import AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW, Caller, refusal, signed
from lockgate.sandbox.warden.changes import Changes
from lockgate.sandbox.warden.inotify import Inotify
from lockgate.sandbox.warden.interfaces import Interfaces
from lockgate.sandbox.warden.names import Names
from lockgate.sandbox.warden.opening import CREATING, Opening
from lockgate.sandbox.warden.outcomes import Done, Opened, OpenLater, Outcome, Resume
from lockgate.sandbox.warden.sockets import Sockets
from lockgate.sandbox.warden.start import Started
from lockgate.sandbox.warden.terminals import Terminals
from lockgate.sandbox.warden.tree import Tree

MAX_WAITING = 64
_SA_RESTART, _SA_FLAGS_AT = 0x10000000, 8
_HERE = AT_FDCWD

_Answer = Callable[[Caller, tuple[int, ...]], Outcome]


class Answers:
    def __init__(
        self, started: Started, tree: Tree, sockets: Sockets, changes: Changes, shared_memory: str | None
    ) -> None:
        self._changes = changes
        self._listener = started.listener
        self._tree = tree
        self._shared_memory = shared_memory
        layout = started.layout
        terminals = None if shared_memory is None else Terminals()  # with namespaces, both are mounts
        opening = Opening(layout, changes, tree, started.blanks, started.file_bytes, terminals)
        names, attributes, inotify = Names(layout, changes), Attributes(layout, changes), Inotify(layout)
        interfaces = Interfaces()
        # Older forms are put in the terms of the newest. `c` is the caller and `a` its arguments.
        self.table: dict[str, _Answer] = {
            "open": lambda c, a: opening.open(c, _HERE, *a[:3]),
            "creat": lambda c, a: opening.open(c, _HERE, a[0], CREATING, a[1]),
            "openat": lambda c, a: opening.open(c, *a[:4]),
            "truncate": lambda c, a: opening.truncate(c, *a[:2]),
            "execve": lambda c, a: opening.execute(c, _HERE, a[0]),
            "execveat": lambda c, a: opening.execute(c, *a[:2]),
            "mkdir": lambda c, a: names.make_folder(c, _HERE, *a[:2]),
            "mkdirat": lambda c, a: names.make_folder(c, *a[:3]),
            "mknod": lambda c, a: names.make_node(c, _HERE, *a[:2]),
            "mknodat": lambda c, a: names.make_node(c, *a[:3]),
            "symlink": lambda c, a: names.make_symlink(c, a[0], _HERE, a[1]),
            "symlinkat": lambda c, a: names.make_symlink(c, *a[:3]),
            "link": lambda c, a: names.link(c, _HERE, a[0], _HERE, a[1], 0),
            "linkat": lambda c, a: names.link(c, *a[:5]),
            "unlink": lambda c, a: names.remove(c, _HERE, a[0], 0),
            "rmdir": lambda c, a: names.remove(c, _HERE, a[0], AT_REMOVEDIR),
            "unlinkat": lambda c, a: names.remove(c, *a[:3]),
            "rename": lambda c, a: names.rename(c, _HERE, a[0], _HERE, a[1], 0),
            "renameat": lambda c, a: names.rename(c, a[0], a[1], a[2], a[3], 0),
            "renameat2": lambda c, a: names.rename(c, *a[:5]),
            "chmod": lambda c, a: attributes.set_mode(c, _HERE, *a[:2]),
            "fchmod": lambda c, a: attributes.set_mode(c, a[0], None, a[1]),
            "fchmodat": lambda c, a: attributes.set_mode(c, *a[:3]),
            "chown": lambda c, a: attributes.set_owner(c, _HERE, a[0], a[1], a[2], 0),
            "lchown": lambda c, a: attributes.set_owner(c, _HERE, a[0], a[1], a[2], AT_SYMLINK_NOFOLLOW),
            "fchown": lambda c, a: attributes.set_owner(c, a[0], None, a[1], a[2], 0),
            "fchownat": lambda c, a: attributes.set_owner(c, *a[:5]),
            "utime": lambda c, a: attributes.set_seconds(c, *a[:2]),
            "utimes": lambda c, a: attributes.set_microseconds(c, _HERE, *a[:2]),
            "futimesat": lambda c, a: attributes.set_microseconds(c, *a[:3]),
            "utimensat": lambda c, a: attributes.set_times(c, *a[:4]),
            "inotify_init": lambda c, a: inotify.create(0),
            "inotify_init1": lambda c, a: inotify.create(a[0]),
            "inotify_add_watch": lambda c, a: inotify.add(c, *a[:3]),
            "inotify_rm_watch": lambda c, a: inotify.remove(c, *a[:2]),
            "socket": lambda c, a: interfaces.open(a[1]),
            "connect": lambda c, a: sockets.connect(c, *a[:3]),
            "bind": lambda c, a: sockets.bind(c, layout, changes, *a[:3]),
            "listen": lambda c, a: sockets.listen(c, a[0]),
            "kill": lambda c, a: self._kill(signed(a[0])),
            "rt_sigaction": lambda c, a: _restart_after_signal(c, a[1]),
            **dict.fromkeys(("fork", "vfork", "clone"), lambda c, a: self._fork()),
            **dict.fromkeys(rules.NAMING_A_PROCESS, lambda c, a: self._on_process(signed(a[0]))),
        }

    def answer_next(self) -> None:
        with suppress(FileNotFoundError):  # the caller is gone
            call = self._listener.receive()
            try:
                with self._changes.turns.taken():
                    self._changes.catch_up()
                    with Caller(self._listener, call, self._shared_memory) as caller:
                        self._send(call, self.table[call.name](caller, call.arguments))
            except OSError as error:
                self._listener.finish(call, error.errno or errno.EIO)
            except (ValueError, OverflowError, struct.error):
                self._listener.finish(call, errno.EINVAL)

    def _send(self, call: Notification, outcome: Outcome) -> None:
        match outcome:
            case Resume():
                self._listener.resume(call)
            case Done(result):
                self._listener.finish(call, result=result)
            case Opened(descriptor, flags):
                with closed(descriptor):
                    self._listener.finish_with(call, descriptor, flags)
            case OpenLater(held, flags):
                self._open_later(call, held, flags)
            case _:
                assert_never(outcome)

    def _open_later(self, call: Notification, held: int, flags: int) -> None:
        def wait_and_answer() -> None:
            with closed(held), suppress(FileNotFoundError):
                try:
                    self._send(call, Opened(os.open(link_to(held), flags), flags))
                except OSError as error:
                    self._listener.finish(call, error.errno or errno.EIO)

        if threading.active_count() > MAX_WAITING:
            os.close(held)
            raise refusal(errno.ENFILE)
        threading.Thread(target=wait_and_answer, daemon=True).start()

    def _fork(self) -> Outcome:
        self._tree.count_fork()
        return Resume()

    def _kill(self, pid: int) -> Outcome:
        if pid > 0:
            return self._on_process(pid)
        if pid == 0 or (pid < -1 and self._tree.has_group(-pid)):
            return Resume()
        raise refusal(errno.ESRCH)

    def _on_process(self, pid: int) -> Outcome:
        if not self._tree.has(pid):
            raise refusal(errno.ESRCH)
        return Resume()


def _restart_after_signal(caller: Caller, action: int) -> Outcome:
    """Adds SA_RESTART to a handler for SIGCHLD. Nothing is guarded by this.

    A signal can interrupt a call that is waiting for the warden, and dash, for one, does not expect that of fork.
    """
    if action:
        with suppress(OSError):
            (flags,) = struct.unpack("=Q", caller.read(action + _SA_FLAGS_AT, 8))
            caller.write(action + _SA_FLAGS_AT, struct.pack("=Q", flags | _SA_RESTART))
    return Resume()
