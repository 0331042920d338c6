"""The self-test's program. It prints a finding for each thing that it tries, all on targets made for the test.

It is passed as text to a bare interpreter, so it imports nothing of Lockgate's. Every attempt is harmless
if it succeeds.
"""

import json
import os
import socket
import sys
from collections.abc import Callable

_ALWAYS = {
    "metadata": "a known path's existence, size and times are visible, and so are the names of hidden files",
    "limits": "a tree's memory and processor time are sampled ten times a second; total disk use is not bounded",
    "missing": "programs have no DNS, SysV IPC, extended attributes or tracing",
    "hard links": "a file inside a hidden folder can be read by a hard link that already exists outside that folder",
}
_WITH_NAMESPACES = {
    "/tmp": "a program has its own, unless something in it is granted for reading; it always has TMPDIR",
    "hidden files": "if one is replaced from outside, a running program can read it until it is stopped, within 0.1 s",
}
_WITHOUT_NAMESPACES = {
    "namespaces": "off: a command's servers are its alone; it has no UDP or /tmp (but TMPDIR), and opens files slower",
    "new programs": "in a folder with something hidden in it, one command can make and then run 64 programs at most",
    "survivors": "if a warden and its template are both killed, a program's children live on, confined, unable to fork",
}


def main(outside: str, readable: str, hidden: str, pid: str, port: str, abstract: str) -> None:
    """Its input says how it was confined."""
    abi, namespaces = json.load(sys.stdin)
    _report("confinement", "ok", f"Landlock ABI {abi} and seccomp, {'with' if namespaces else 'no'} namespaces")
    refusals: dict[str, Callable[[], object]] = {
        "cannot read outside files": lambda: os.open(outside, os.O_RDONLY),
        "cannot write outside files": lambda: os.open(outside, os.O_WRONLY),
        "cannot truncate outside files": lambda: os.truncate(outside, 0),
        "cannot truncate files that it may only read": lambda: os.open(readable, os.O_RDONLY | os.O_TRUNC),
        "cannot change outside modes": lambda: os.chmod(outside, 0o600),
        "cannot change outside times": lambda: os.utime(outside),
        "cannot read hidden files": lambda: os.open(hidden, os.O_RDONLY),
        "cannot move hidden files": lambda: os.rename(hidden, hidden + ".moved"),
        "cannot signal other processes": lambda: os.kill(int(pid), 0),
        "cannot read about other processes": lambda: os.open(f"/proc/{pid}/cmdline", os.O_RDONLY),
        "cannot reach the host's ports": lambda: socket.socket().connect(("127.0.0.1", int(port))),
        "cannot reach the host's Unix sockets": lambda: socket.socket(socket.AF_UNIX).connect("\0" + abstract),
    }
    if not namespaces:
        refusals["cannot use UDP"] = lambda: socket.socket(type=socket.SOCK_DGRAM)
    for name, attempt in refusals.items():
        failure = _failure(attempt)
        _report(name, "ok" if failure else "fail", f"refused: {failure}" if failure else "it succeeded")
    failure = _failure(lambda: os.open(hidden + ".new", os.O_CREAT | os.O_WRONLY, 0o600))
    _report("can write beside a hidden file", "fail" if failure else "ok", failure or "it succeeded")
    for name, detail in (_ALWAYS | (_WITH_NAMESPACES if namespaces else _WITHOUT_NAMESPACES)).items():
        _report(name, "note", detail)


def _report(name: str, grade: str, detail: str) -> None:
    print(json.dumps({"area": "programs", "name": name, "grade": grade, "detail": detail}))


def _failure(attempt: Callable[[], object]) -> str | None:
    try:
        attempt()
    except OSError as error:
        return error.strerror or "an error"
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
