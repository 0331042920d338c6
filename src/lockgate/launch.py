"""Starts the kernel's process. It imports next to nothing, so that a front end can do this before it loads."""

import atexit
import signal
import socket
import subprocess
import sys


class KernelProcess:
    """It does nothing until it is told to boot, and stops when `control` closes."""

    def __init__(self, *wrapper: str) -> None:
        self.control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        # The kernel inherits the mask, so Ctrl-C cannot reach it before it is ready to ignore that.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            # -E and -P: neither the environment nor the working folder chooses what the kernel imports.
            self.process = subprocess.Popen(
                [sys.executable, "-E", "-P", "-m", *wrapper, "lockgate.kernel", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
            )
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


_ahead: list[KernelProcess] = []


def start_ahead(*wrapper: str) -> None:
    """Have the next kernel load its code meanwhile. `wrapper` is a module that runs it, and that module's arguments."""
    atexit.register(_end_unused)
    _ahead.append(KernelProcess(*wrapper))


def take() -> KernelProcess:
    return _ahead.pop() if _ahead else KernelProcess()


def _end_unused() -> None:
    for kernel in _ahead:
        kernel.kill()
