"""A warden's life: take one plan, confine a process by it for the program, answer it, and leave nothing behind.

The tree is killed when its first process ends, when it passes a limit, and when the kernel closes the
channel or dies. Its end is reported only once every process is gone.
"""

import os
import resource
import select
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from lockgate.sandbox import Unconfinable
from lockgate.sandbox.errors import required
from lockgate.sandbox.linux import memory_file, process_descriptor
from lockgate.sandbox.privileges import adopt_orphans
from lockgate.sandbox.programs import isolation
from lockgate.sandbox.programs.descriptors import Identity, identity
from lockgate.sandbox.programs.journal import Terms
from lockgate.sandbox.programs.layout import Unhidden
from lockgate.sandbox.programs.messages import BEGIN, PAUSE, Plan, Report
from lockgate.sandbox.programs.private import Private
from lockgate.sandbox.warden.answers import Answers
from lockgate.sandbox.warden.changes import Changes
from lockgate.sandbox.warden.loopback import Loopback
from lockgate.sandbox.warden.sockets import Sockets
from lockgate.sandbox.warden.start import Host, Started, start
from lockgate.sandbox.warden.tree import Offence, Tree, kill_children
from lockgate.sandbox.warden.turns import Turns

WATCH_SECONDS = 0.1
LINGER_SECONDS = 0.012
"""Clearing up would take a processor from the call while its result is handed over."""


def serve(host: Host | Unconfinable, homes: str, kernel: socket.socket, shared: Sequence[int] = ()) -> None:
    """`shared` comes from its session's other wardens: the file of their `Turns`, and a socket in their network."""
    try:
        if isinstance(host, Unconfinable):
            raise host
        if host.namespaces:
            with required("enter namespaces"):
                isolation.enter(*shared[1:])
        adopt_orphans()
        _, descriptors, _, _ = socket.recv_fds(kernel, 16, 4)
        if descriptors:
            _run(host, homes, kernel, Turns(shared[0] if shared else None), *descriptors)
    except Unhidden as error:
        _tell(kernel, Report("unhidden", str(error), error.path))
    except Unconfinable as error:
        _tell(kernel, Report("unable", str(error)))
    kernel.shutdown(socket.SHUT_WR)


def _run(host: Host, homes: str, kernel: socket.socket, turns: Turns, planned: int, *given: int) -> None:
    with open(planned, "rb") as file:
        plan = Plan.decode(file.read())
    with required("make the program's private folders"):
        private = Private(homes, plan.home)
    try:
        proxy, connections = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        connections.setblocking(False)
        with proxy:
            loopback = None if host.namespaces else Loopback(turns.common_secret())
            sockets = Sockets(proxy if plan.network else None, plan.hosts, private, loopback)
            report = _supervise(host, plan, private, connections.detach(), sockets, turns, kernel, given)
        _tell(kernel, report)
        time.sleep(LINGER_SECONDS)
    finally:
        with suppress(OSError):  # what is left is swept later
            private.remove()


def _supervise(
    host: Host,
    plan: Plan,
    private: Private,
    connections: int,
    sockets: Sockets,
    turns: Turns,
    kernel: socket.socket,
    given: Sequence[int],
) -> Report:
    with ExitStack() as afterwards:
        afterwards.callback(kill_children)
        streams, kernels = zip(os.pipe(), os.pipe()[::-1], os.pipe()[::-1], strict=True)
        started = start(host, plan, private, given or streams, sockets.own_hosts)
        _make_room()
        changes, tree = Changes(started.layout, private.descriptor, turns), Tree(plan, started.pid)
        answers = Answers(started, tree, sockets, changes, None if host.namespaces else private.shared_memory)
        ready = Report("ready", landlock_abi=host.abi, namespaces=host.namespaces, unhidden=started.unhidden)
        _tell(kernel, ready, (*kernels, connections))
        for descriptor in (*given, *streams, *kernels, connections):
            os.close(descriptor)
        afterwards.pop_all()
    try:
        return _watch(started, tree, answers, changes, kernel)
    except Offence as offence:
        return Report("ended", str(offence), code=-signal.SIGKILL)
    finally:
        kill_children()
        with suppress(OSError):  # what has no last record is not taken for the program's
            changes.finish()


def _make_room() -> None:
    """Only for the warden, now that the program has been forked. Each draft is a descriptor, and a lease can signal."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    signal.signal(signal.SIGIO, signal.SIG_IGN)


def _watch(started: Started, tree: Tree, answers: Answers, changes: Changes, kernel: socket.socket) -> Report:
    calls, ending = started.listener.descriptor, process_descriptor(started.pid)
    poll = select.poll()
    for descriptor in (calls, ending, kernel.fileno()):
        poll.register(descriptor, select.POLLIN)
    # There is nothing to check, and no need to wake, until the kernel sets the program to work.
    due: float | None = None
    while True:
        ready = dict(poll.poll(None if due is None else max(0, due - time.monotonic()) * 1000))
        if kernel.fileno() in ready:
            if not _obey(started, tree, changes, kernel):
                return Report("ended", code=-signal.SIGKILL)
            due = due or time.monotonic() + WATCH_SECONDS
        if ending in ready:
            code = tree.first_code()
            return Report("ended", tree.explain(code), code=code)
        # A pause withdraws the calls that were waiting, so what was ready before it no longer is.
        if ready.get(calls, 0) & select.POLLIN and kernel.fileno() not in ready:
            answers.answer_next()
        if due is not None and time.monotonic() >= due:
            tree.check()
            _check_masks(started.masks)
            with changes.turns.taken():
                changes.catch_up(thoroughly=True)
            due = time.monotonic() + WATCH_SECONDS


def _obey(started: Started, tree: Tree, changes: Changes, kernel: socket.socket) -> bool:
    """Whether the program is to go on. Anything from the kernel but a pause or a new call ends the program."""
    with suppress(OSError):
        word, journals, flags, _ = socket.recv_fds(kernel, 16, 1)
        if paused := word == PAUSE:
            tree.pause()
            changes.finish()
            _tell(kernel, Report("paused"))
            word, journals, flags, _ = socket.recv_fds(kernel, 16, 1)
        if word == BEGIN and not flags & socket.MSG_CTRUNC:
            changes.begin(journals[0] if journals else _unkept_journal())
            if paused:
                _check_masks(started.masks)
                tree.resume()
            else:
                started.release()
            return True
    return False


def _unkept_journal() -> int:
    """For a program whose changes are guarded, and not kept."""
    journal = memory_file("journal")
    os.write(journal, Terms().encode())
    return journal


def _check_masks(masks: dict[str, Identity]) -> None:
    """Linux drops a mount when someone outside replaces the file beneath it, as editors do to save."""
    for path, mask in masks.items():
        try:
            covered = identity(os.stat(path)) == mask
        except OSError as error:
            covered = isinstance(error, FileNotFoundError)
        if not covered:
            raise Offence("was stopped because a file that is hidden from it was replaced or cannot be checked")


def _tell(kernel: socket.socket, report: Report, descriptors: Sequence[int] = ()) -> None:
    with suppress(OSError):
        socket.send_fds(kernel, [report.encode()], descriptors)
