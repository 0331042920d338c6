"""The processes descended from this one: who they are, what they use, and their end.

This process adopts orphans, so ancestry is membership, whatever session or group a process moves to.
"""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from lockgate.sandbox.errors import Unconfinable
from lockgate.sandbox.linux import architecture
from lockgate.sandbox.programs.descriptors import read_small
from lockgate.sandbox.programs.messages import Plan

MAX_THREADS = 4_096
SECONDS_TO_STOP = 5
_EVERY_CHILD = 0x40000000  # __WALL: also those made to send no signal when they end


class Offence(Exception):
    """Ends the tree. The message completes "The program ..."."""


@dataclass(frozen=True)
class _Process:
    pid: int
    parent: int
    group: int
    ticks: int  # its own, and those of the children that it has waited for
    threads: int
    pages: int
    entries: str  # the folder in /proc that shows its memory


class Tree:
    def __init__(self, plan: Plan, first: int) -> None:
        self._plan = plan
        self._first = first
        self._members = [first]
        self._forks = 0  # since the members were listed
        self._stale_checks = 0

    def has(self, pid: int) -> bool:
        """For a process or a thread."""
        while pid > 1 and (process := _read(pid)) is not None:
            if (pid := process.parent) == os.getpid():
                return True
        return False

    def has_group(self, group: int) -> bool:
        """A group lies in one session, and the tree shares no session with anyone."""
        return any(process.group == group for process in _descendants())

    def count_fork(self) -> None:
        if len(self._members) + self._forks >= self._plan.processes:
            self._list()
            if len(self._members) >= self._plan.processes:
                raise Offence(f"started more than {self._plan.processes:,} processes")
        self._forks += 1
        # A fork that has been let through may not have finished by the next check.
        self._stale_checks = 20

    def check(self) -> None:
        if self._stale_checks:
            self._stale_checks -= 1
            self._list()
        self._collect_orphans()
        processes = [process for pid in self._members if (process := _read(pid)) is not None]
        self._members = [process.pid for process in processes]
        if sum(process.threads for process in processes) > MAX_THREADS:
            raise Offence(f"started more than {MAX_THREADS:,} threads")
        if _seconds(processes) > self._plan.cpu_seconds:
            raise Offence(self._out_of_time())
        holders = [_with_memory(process) for process in processes]
        resident = sum(process.pages for process in holders) * os.sysconf("SC_PAGE_SIZE")
        if resident > self._plan.memory_bytes and sum(map(_share, holders)) > self._plan.memory_bytes:
            raise Offence(f"used more than {self._plan.memory_bytes // 1024**2:,} MB of memory")

    def pause(self) -> None:
        """Returns once every thread has stopped. One that wakes another is caught by the next round."""
        deadline, still = time.monotonic() + SECONDS_TO_STOP, 0
        _signal([process.pid for process in _descendants()], signal.SIGSTOP)
        while still < 2:
            moving = [process.pid for process in _descendants() if not _is_still(process.pid)]
            still = 0 if moving else still + 1
            if time.monotonic() > deadline:
                raise Offence("would not stand still")
            _signal(moving, signal.SIGSTOP)
            time.sleep(0.001 if moving else 0)

    def resume(self) -> None:
        _signal([process.pid for process in _descendants()], signal.SIGCONT)

    def first_code(self) -> int:
        return os.waitstatus_to_exitcode(os.waitpid(self._first, 0)[1])

    def explain(self, code: int) -> str | None:
        if code == -signal.SIGXFSZ:
            return f"wrote a file of more than {self._plan.file_bytes:,} bytes"
        return self._out_of_time() if code == -signal.SIGXCPU else None

    def _out_of_time(self) -> str:
        return f"used up its {self._plan.cpu_seconds:,} s of processor time"

    def _list(self) -> None:
        self._collect_orphans()
        self._members, self._forks = [process.pid for process in _descendants()], 0

    def _collect_orphans(self) -> None:
        peek = os.WEXITED | os.WNOHANG | os.WNOWAIT | _EVERY_CHILD
        while (ended := os.waitid(os.P_ALL, 0, peek)) is not None and ended.si_pid != self._first:
            os.waitpid(ended.si_pid, _EVERY_CHILD)


def require_sight() -> None:
    """Under `hidepid`, a process that is not dumpable could be neither measured nor killed. The parent is one."""
    if _read(os.getppid()) is None:
        raise Unconfinable("/proc hides processes from the warden: mount it without hidepid, or allow user namespaces")


def kill_children(sparing: Collection[int] = ()) -> None:
    """Returns when none is left. Their own children are adopted, and killed in turn.

    Only children are signalled, since nobody else can take a child's number before it is waited for.
    No fork succeeds meanwhile, because nobody answers it.
    """
    while _has_children():
        doomed = [one.pid for one in _everyone() if one.parent == os.getpid() and one.pid not in sparing]
        if not doomed:
            return
        for pid in doomed:
            os.kill(pid, signal.SIGKILL)
        for pid in doomed:
            os.waitpid(pid, _EVERY_CHILD)


def _signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _is_still(pid: int) -> bool:
    try:
        return all(_thread_is_still(f"/proc/{pid}/task/{name}") for name in os.listdir(f"/proc/{pid}/task"))
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return False


def _thread_is_still(entries: str) -> bool:
    """The caller of vfork cannot stop until its child has run a program, and that child may have been stopped."""
    state = read_small(f"{entries}/stat").rpartition(b")")[2].split()[0]
    forks = (b"%d " % number for name in ("vfork", "clone") if (number := architecture().number(name)) is not None)
    return state in (b"T", b"Z") or (state == b"D" and read_small(f"{entries}/syscall").startswith(tuple(forks)))


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT | _EVERY_CHILD)
    except ChildProcessError:
        return False
    return True


def _read(pid: int, thread: str = "") -> _Process | None:
    entries = f"/proc/{pid}/task/{thread}" if thread else f"/proc/{pid}"
    try:
        # The name comes first, in brackets, and may hold anything.
        fields = read_small(f"{entries}/stat").rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    ticks = sum(int(field) for field in fields[11:15])
    return _Process(pid, int(fields[1]), int(fields[2]), ticks, int(fields[17]), int(fields[21]), entries)


def _with_memory(process: _Process) -> _Process:
    """Once its first thread has ended, only the entries of the others show a process's memory."""
    if not process.pages and process.threads > 1:
        with suppress(FileNotFoundError, ProcessLookupError):
            for name in os.listdir(f"{process.entries}/task"):
                if (thread := _read(process.pid, name)) is not None and thread.pages:
                    return thread
    return process


def _everyone() -> list[_Process]:
    return [process for name in os.listdir("/proc") if name.isdigit() and (process := _read(int(name))) is not None]


def _descendants() -> list[_Process]:
    children = defaultdict(list)
    for process in _everyone():
        children[process.parent].append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found.extend(children.pop(process.pid, []))
    return found


def _seconds(processes: Iterable[_Process]) -> float:
    collected = os.times()
    living = sum(process.ticks for process in processes) / os.sysconf("SC_CLK_TCK")
    return living + collected.children_user + collected.children_system


def _share(process: _Process) -> int:
    """Its resident bytes, with each shared page divided among those that map it."""
    with suppress(OSError):
        for line in read_small(f"{process.entries}/smaps_rollup").splitlines():
            if line.startswith(b"Pss:"):
                return int(line.split()[1]) * 1024
    return process.pages * os.sysconf("SC_PAGE_SIZE")
