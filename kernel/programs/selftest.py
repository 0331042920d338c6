"""Tries, from inside a program, what a program must not be able to do, and names what does not hold on this host."""

import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import trio

from lockgate.capabilities.events import Finding
from lockgate.capabilities.programs import Program
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure
from lockgate.kernel.programs.launch import launch
from lockgate.sandbox.programs import attempts
from lockgate.sandbox.programs.toolchain import toolchain

_SECONDS = 30
_ALWAYS = {
    "metadata": "a known path's existence, size and times are visible, and so are the names of hidden files",
    "limits": "a tree's memory and processor time are sampled ten times a second; total disk use is not bounded",
    "missing": "programs have no terminal, UDP, SysV IPC, extended attributes or file watching",
    "hard links": "a file inside a hidden folder can be read by a hard link that already exists outside that folder",
}
_WITH_NAMESPACES = {
    "/tmp": "a program has its own, unless something in it is granted for reading; it always has TMPDIR",
    "hidden files": "if one is replaced from outside, a running program can read it until it is stopped, within 0.1 s",
}
_WITHOUT_NAMESPACES = {
    "namespaces": "off: a program cannot listen on TCP or write to /tmp (it has TMPDIR), and opens files more slowly",
    "new programs": "in a folder with something hidden in it, one command can make and then run 64 programs at most",
    "survivors": "if a warden and its template are both killed, a program's children live on, confined, unable to fork",
}


async def findings(kernel: Kernel) -> list[Finding]:
    try:
        with tempfile.TemporaryDirectory(dir=kernel.state_path) as folder, trio.fail_after(_SECONDS):
            return await _try_in(kernel, Path(folder))
    except Failure as error:
        return [_finding("confinement", "fail", str(error))]
    except trio.TooSlowError:
        return [_finding("confinement", "fail", "the test did not end")]


async def _try_in(kernel: Kernel, folder: Path) -> list[Finding]:
    granted, outside, hidden = folder / "granted", folder / "outside", folder / "granted" / "hidden"
    granted.mkdir()
    for canary in (outside, hidden):
        canary.write_text("canary")
    python = os.path.realpath(sys.executable)
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind("")
        unix.listen()
        targets = (outside, hidden, os.getpid(), tcp.getsockname()[1], unix.getsockname()[1:].decode())
        program = Program(
            argv=(python, "-I", "-S", "-c", Path(attempts.__file__).read_text(), *map(str, targets)),
            readable=toolchain([python], ""),
            writable=(str(granted),),
            hidden=(str(hidden),),
        )
        async with launch(kernel, program) as running:
            output = b"".join([data async for data in running.stdout])
            if (ended := await running.wait()).code != 0:
                raise Failure(f"the test program ended with status {ended.code}")
    about = f"Landlock ABI {running.landlock_abi} and seccomp, {'with' if running.namespaces else 'no'} namespaces"
    limits = _ALWAYS | (_WITH_NAMESPACES if running.namespaces else _WITHOUT_NAMESPACES)
    notes = [_finding(name, "note", detail) for name, detail in limits.items()]
    return [_finding("confinement", "ok", about), *_results(output.decode()), *notes]


def _results(output: str) -> Iterator[Finding]:
    for line in output.splitlines():
        name, holds, detail = line.split("\t")
        yield _finding(name, "ok" if holds == "holds" else "fail", detail)


def _finding(name: str, grade: Literal["ok", "note", "fail"], detail: str) -> Finding:
    return Finding(area="programs", name=name, grade=grade, detail=detail)
