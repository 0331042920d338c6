"""Runs the kernel, or a template, so that each new process's channel passes through the fuzzer.

    python -m lockgate.fuzzing.kernel.tap HOME MODULE ARGUMENTS...

HOME is the scratch folder, in which the fuzzer listens. No check of the kernel's or of the sandbox's is changed.
"""

import os
import runpy
import socket
import subprocess
import sys
from typing import Any

NAME = "lockgate.fuzzing.kernel.tap"
SOCKET = "tap"
KEEPER, KEEPERS_WARDEN, WARDEN = "keeper", "keeper's warden", "program's warden"
_CHANNELS: dict[str, tuple[str | None, ...]] = {
    "lockgate.workers.template": (None,),
    "lockgate.workers.keeper.template": (KEEPERS_WARDEN, KEEPER),
    "lockgate.sandbox.warden.template": (WARDEN,),
}
"""Whose channels the first descriptors of a template's order are. A worker's order says that itself."""


def address(folder: int) -> str:
    """By an open folder, since a socket's path has room for only 107 bytes."""
    return f"/proc/self/fd/{folder}/{SOCKET}"


def _in_kernel(home: str) -> None:
    """It learns nothing of the person's home, proxy or keys from its environment."""
    os.environ.clear()
    os.environ.update(HOME=os.path.join(home, "home"), PATH="/usr/bin:/bin", LANG="C.UTF-8")

    class Tapped(subprocess.Popen[bytes]):
        def __init__(self, words: list[str], *others: Any, **options: Any) -> None:
            if found := [index for index, word in enumerate(words) if word in _CHANNELS]:
                words = [*words[: found[0]], NAME, home, *words[found[0] :]]
            super().__init__(words, *others, **options)

    subprocess.Popen = Tapped  # type: ignore[misc,assignment]


def _in_template(home: str, processes: tuple[str | None, ...]) -> None:
    fuzzer, receive = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET), socket.recv_fds
    fuzzer.connect(address(folder := os.open(home, os.O_PATH)))
    os.close(folder)

    def tapped(*arguments: Any) -> Any:
        order, descriptors, *rest = receive(*arguments)
        for index, process in enumerate(processes if descriptors else ()):
            with socket.socket(fileno=descriptors[index]) as kernel:
                near, far = socket.socketpair(type=kernel.type)
                with near:
                    socket.send_fds(fuzzer, [process.encode() if process else order], [kernel.fileno(), near.fileno()])
            descriptors[index] = far.detach()
        return order, descriptors, *rest

    def untap() -> None:
        socket.recv_fds = receive
        fuzzer.close()

    socket.recv_fds = tapped  # type: ignore[assignment]
    os.register_at_fork(after_in_child=untap)


def main() -> None:
    home, module, *sys.argv[1:] = sys.argv[1:]
    if module in _CHANNELS:
        _in_template(home, _CHANNELS[module])
    else:
        _in_kernel(home)
    runpy.run_module(module, run_name="__main__")


if __name__ == "__main__":
    main()
