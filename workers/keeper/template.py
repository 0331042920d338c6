"""The clean process from which each keeper and its warden are forked. It reads neither's channel."""

import argparse
import errno
import gc
import os
import signal
import socket
from typing import NoReturn

from lockgate.sandbox import Unconfinable, forbid_dumps
from lockgate.sandbox.keepers import Profiles
from lockgate.sandbox.peers import Peer
from lockgate.sandbox.programs.autorun import Autorun, first_names
from lockgate.workers.keeper import inotify, link, orders, warden


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("descriptor", type=int)
    parser.add_argument("environment", nargs="*", help="NAME=VALUE, for the variables that say where git looks")
    parser.add_argument("--landlock-abi", type=int)
    parser.add_argument("--namespaces", action="store_true", help="unused: both must see the host's mounts")
    options = parser.parse_args()
    os.environ.update(one.split("=", 1) for one in options.environment)
    control = socket.socket(fileno=options.descriptor)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    profiles: Profiles | Unconfinable
    try:
        profiles = Profiles.prepare(options.landlock_abi)
        forbid_dumps()
    except Unconfinable as error:
        profiles = error
    Autorun().bars_link("/")  # compiles its patterns once, and not in each keeper
    first_names()
    gc.freeze()
    gc.set_threshold(50_000)  # a listing is many objects with no cycles, which each collection would go through
    while (order := socket.recv_fds(control, 16, 2))[0]:
        with socket.socket(fileno=order[1][0]) as for_warden, socket.socket(fileno=order[1][1]) as for_keeper:
            if os.fork() == 0:
                control.close()
                _become_both(profiles, for_warden, for_keeper, writes=order[0] == b"write")


def _become_both(
    profiles: Profiles | Unconfinable, for_warden: socket.socket, for_keeper: socket.socket, *, writes: bool
) -> NoReturn:
    """Never returns into the template's loop, whatever goes wrong."""
    try:
        if isinstance(profiles, Unconfinable):
            raise profiles
        (near, far), parent = socket.socketpair(), os.getpid()
        is_keeper = os.fork() == 0
        for other in (for_warden, near) if is_keeper else (for_keeper, far):
            other.close()
        inotify.open_ahead()
        if is_keeper:
            _leave_standard_error()
            profiles.confine_keeper(parent)
            link.connect(far)
            orders.serve(Peer(for_keeper))
        else:
            profiles.confine_warden(writes=writes)
            warden.serve(Peer(for_warden), Peer(near))
    except Unconfinable as error:
        Peer(for_warden).send("error", errno.EPERM, str(error))
    finally:
        os._exit(0)


def _leave_standard_error() -> None:
    """It is the person's terminal."""
    os.dup2(1, 2)


if __name__ == "__main__":
    main()
