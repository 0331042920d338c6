"""Watches files for a program, which Landlock does not cover, and tells it only of changes to what it may read.

The program holds a socket that reads as an inotify descriptor does. A watch on anything else is accepted and stays
silent, since tools watch the folders above a project. Nobody's opening or reading of a file is ever reported.
"""

import errno
import os
import select
import socket
import stat
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from lockgate.sandbox.linux import syscall
from lockgate.sandbox.programs.descriptors import AT_FDCWD, Identity, closed, identity, link_to, read_small
from lockgate.sandbox.programs.layout import Layout
from lockgate.sandbox.warden.caller import Caller, File, refusal, signed
from lockgate.sandbox.warden.outcomes import Done, Opened, Outcome

MAX_INSTANCES = 32
SHARE_OF_WATCHES = 4
"""A program gets a quarter of those that Linux allows the person."""
_CHANGES, _IGNORED, _DONT_FOLLOW, _MODES = 0x0FCE, 0x8000, 0x02000000, 0xB5000000
_SILENT = 2**30
_EVENT = struct.Struct("=iIII")  # watch, mask, cookie, length of the name


class Inotify:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._instances: dict[Identity, _Instance] = {}
        self._lock = threading.Lock()
        self._last_silent = _SILENT

    def create(self, flags: int) -> Outcome:
        if len(self._instances) >= MAX_INSTANCES:
            raise refusal(errno.EMFILE)
        with closed(syscall("inotify_init1", os.O_CLOEXEC)) as real:
            ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            instance = _Instance(os.dup(real), ours)
        theirs.setblocking(not flags & os.O_NONBLOCK)
        theirs.shutdown(socket.SHUT_WR)
        self._instances[key := identity(os.fstat(theirs.fileno()))] = instance
        threading.Thread(target=self._relay, args=(key, instance), daemon=True).start()
        return Opened(theirs.detach(), flags)

    def add(self, caller: Caller, number: int, path: int, mask: int) -> Outcome:
        file = caller.file(AT_FDCWD, caller.text(path), follow=not mask & _DONT_FOLLOW)
        with self._lock:
            instance = self._instance(caller, number)
            if not (mask & _CHANGES and self._may_watch(file)):
                self._last_silent = max(_SILENT, (self._last_silent + 1) % 2**31)
                return Done(self._last_silent)
            if sum(len(one.paths) for one in self._instances.values()) >= _most_watches():
                raise refusal(errno.ENOSPC)
            target = link_to(file.descriptor).encode()
            watch = syscall("inotify_add_watch", instance.real, target, mask & (_CHANGES | _MODES))
            instance.paths[watch] = file.path
        return Done(watch)

    def remove(self, caller: Caller, number: int, watch: int) -> Outcome:
        with self._lock:
            instance = self._instance(caller, number)
            if signed(watch) < _SILENT:
                syscall("inotify_rm_watch", instance.real, watch)
        return Done()

    def _instance(self, caller: Caller, number: int) -> "_Instance":
        if (instance := self._instances.get(identity(os.fstat(caller.held(number).descriptor)))) is None:
            raise refusal(errno.EINVAL)
        return instance

    def _may_watch(self, file: File) -> bool:
        ordinary = stat.S_IFMT(os.fstat(file.descriptor).st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        return ordinary and self._layout.may_read(file.path) and not self._layout.is_hidden_file(file.descriptor)

    def _relay(self, key: Identity, instance: "_Instance") -> None:
        """Until the program closes its end. While it does not read, events wait in Linux's own bounded queue."""
        poll = select.poll()
        poll.register(instance.real, select.POLLIN)
        poll.register(instance.relay, select.POLLHUP)
        with suppress(OSError):
            while instance.relay.fileno() not in dict(poll.poll()):
                with self._lock:
                    events = list(self._visible(instance, os.read(instance.real, 64 * 1024)))
                for event in events:
                    instance.relay.send(event)
        with self._lock, closed(instance.real), instance.relay:
            del self._instances[key]

    def _visible(self, instance: "_Instance", data: bytes) -> Iterator[bytes]:
        start = 0
        while start < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, start)
            event = data[start : (start := start + _EVENT.size + length)]
            name = os.fsdecode(event[_EVENT.size :].rstrip(b"\0"))
            if not name or (watch in instance.paths and self._layout.may_read(f"{instance.paths[watch]}/{name}")):
                yield event
            if mask & _IGNORED:
                instance.paths.pop(watch, None)


class _Instance:
    def __init__(self, real: int, relay: socket.socket) -> None:
        self.real, self.relay = real, relay
        self.paths: dict[int, str] = {}


@cache
def _most_watches() -> int:
    return int(read_small("/proc/sys/fs/inotify/max_user_watches")) // SHARE_OF_WATCHES
