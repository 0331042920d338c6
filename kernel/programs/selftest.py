"""For `lockgate doctor`: runs the self-test as a program, on targets made for it. It prints its own findings."""

import json
import os
import socket
import sys
import tempfile
from pathlib import Path

import trio

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.programs import Program
from lockgate.kernel.core import Kernel
from lockgate.kernel.programs.launch import launch
from lockgate.sandbox import runtime_paths

_ATTEMPTS = Path(sys.modules["lockgate.sandbox"].__path__[0], "programs", "attempts.py")


async def findings(kernel: Kernel) -> list[bytes]:
    python, fault = os.path.realpath(sys.executable), "the test did not end"
    with (
        tempfile.TemporaryDirectory(dir=kernel.state_path) as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server("", family=socket.AF_UNIX) as unix,
        trio.move_on_after(30),
    ):
        os.mkdir(granted := f"{folder}/granted")
        for canary in (outside := f"{folder}/outside", hidden := f"{granted}/hidden"):
            Path(canary).write_text("canary")
        targets = (outside, hidden, os.getpid(), tcp.getsockname()[1], unix.getsockname()[1:].decode())
        argv = (python, "-I", "-S", "-c", _ATTEMPTS.read_text(), *map(str, targets))
        readable = (python, *(path for path in runtime_paths() if not path.startswith("/dev/")))
        try:
            async with launch(
                kernel, Program(argv=argv, readable=readable, writable=(granted,), hidden=(hidden,))
            ) as running:
                await running.feed(json.dumps([running.landlock_abi, running.namespaces]).encode())
                output = b"".join([data async for data in running.stdout])
                if (code := (await running.wait()).code) == 0:
                    return output.splitlines()
                fault = f"the test program ended with status {code}"
        except Failure as error:
            fault = str(error)
    return [json.dumps({"area": "programs", "name": "confinement", "grade": "fail", "detail": fault}).encode()]
