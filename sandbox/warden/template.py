"""The clean process from which wardens are forked. It never reads a warden's channel, so it sees no session's data.

It adopts and kills whatever a dead warden leaves, and keeps that warden's channel open until then: when
the kernel reads the end of the channel, nothing of the program is left.
"""

import argparse
import fcntl
import gc
import os
import select
import signal
import socket
from contextlib import suppress
from typing import NoReturn

from lockgate.sandbox import Unconfinable, forbid_dumps
from lockgate.sandbox.linux import close_from, process_descriptor
from lockgate.sandbox.privileges import adopt_orphans
from lockgate.sandbox.programs import private
from lockgate.sandbox.programs.messages import Report
from lockgate.sandbox.warden import tree, watch
from lockgate.sandbox.warden.start import Host

_CHANNEL = 3


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("descriptor", type=int)
    parser.add_argument("homes", help="the folder in which private folders are made")
    parser.add_argument("--landlock-abi", type=int)
    parser.add_argument("--namespaces", action="store_true")
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    host: Host | Unconfinable
    try:
        host = Host.probe(options.landlock_abi, options.namespaces)
        adopt_orphans()
        forbid_dumps()
    except Unconfinable as error:
        host = error
    gc.freeze()
    _Wardens(host, options.homes).serve(socket.socket(fileno=options.descriptor))


class _Wardens:
    def __init__(self, host: Host | Unconfinable, homes: str) -> None:
        self._host, self._homes = host, homes
        self._living: dict[int, tuple[int, socket.socket]] = {}
        self._poll = select.poll()

    def serve(self, control: socket.socket) -> None:
        self._poll.register(control, select.POLLIN)
        while control.fileno() >= 0 or self._living:
            for descriptor, _ in self._poll.poll():
                if descriptor in self._living:
                    self._collect(descriptor)
                elif channels := socket.recv_fds(control, 16, 3)[1]:
                    self._fork(socket.socket(fileno=channels[0]), channels[1:])
                    for shared in channels[1:]:
                        os.close(shared)
                else:
                    self._poll.unregister(control)
                    control.close()

    def _fork(self, channel: socket.socket, shared: list[int]) -> None:
        try:
            pid = os.fork()
        except OSError as error:
            with channel, suppress(OSError):
                channel.send(Report("unable", f"cannot start a warden: {error.strerror}").encode())
            return
        if pid == 0:
            _become_warden(self._host, self._homes, [channel.fileno(), *shared])
        ending = process_descriptor(pid)
        self._living[ending] = pid, channel
        self._poll.register(ending, select.POLLIN)

    def _collect(self, ending: int) -> None:
        pid, channel = self._living.pop(ending)
        self._poll.unregister(ending)
        os.close(ending)
        if os.waitpid(pid, 0)[1] != 0:
            tree.kill_children(sparing={pid for pid, _ in self._living.values()})
            with suppress(OSError):
                private.sweep(self._homes)
        channel.close()


def _become_warden(host: Host | Unconfinable, homes: str, descriptors: list[int]) -> NoReturn:
    """Never returns into the template's loop, whatever goes wrong."""
    try:
        kept = range(_CHANNEL, _CHANNEL + len(descriptors))
        for one, number in zip([fcntl.fcntl(one, fcntl.F_DUPFD, kept.stop) for one in descriptors], kept, strict=True):
            os.dup2(one, number)
        close_from(kept.stop)
        watch.serve(host, homes, socket.socket(fileno=_CHANNEL), kept[1:])
        os._exit(0)
    finally:
        os._exit(1)


if __name__ == "__main__":
    main()
