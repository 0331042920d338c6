"""A kernel in the test's own process, once with namespaces and once as on a host that refuses them."""

import os
import runpy
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
import trio

from lockgate.capabilities.programs import Program
from lockgate.kernel.programs.launch import launch
from lockgate.sandbox.programs.toolchain import toolchain

HOSTS = {"namespaces": "", "abi2": "[sandbox]\nnamespaces = false\nlandlock_abi = 2\n"}
PATH = f"{os.path.dirname(sys.executable)}:/usr/local/bin:/usr/bin:/bin"
TOOLS = toolchain([sys.executable], PATH)
kernel_under = runpy.run_path(str(Path(__file__).with_name("in_process.py")))["kernel_under"]


@dataclass
class Ran:
    code: int
    out: str
    err: str
    offence: str | None = None


def boot(home, policy):
    (home / "policy.toml").write_text(policy)
    return kernel_under(str(home / "policy.toml"), str(home / "state"))


async def drain(stream):
    return b"".join([data async for data in stream]).decode(errors="replace")


class Box:
    """Runs commands in `folder`, which is writable."""

    def __init__(self, kernel, folder):
        self.kernel, self.folder = kernel, folder
        self.namespaces = kernel.table.sandbox.namespaces

    def program(self, command, *, readable=(), **fields):
        argv = ("sh", "-c", textwrap.dedent(command)) if isinstance(command, str) else tuple(map(str, command))
        fields = {"writable": [self.folder], "readable": [*TOOLS, *readable], **fields}
        fields = {name: tuple(map(str, value)) if isinstance(value, list) else value for name, value in fields.items()}
        return Program(**{"argv": argv, "environment": {"PATH": PATH}, "folder": str(self.folder), **fields})

    def launch(self, command, **fields):
        return launch(self.kernel, self.program(command, **fields))

    async def run(self, command, **fields):
        return await self.run_program(self.program(command, **fields))

    async def run_program(self, program):
        async with launch(self.kernel, program) as running:
            await running.stdin.aclose()
            out, err = await drain(running.stdout), await drain(running.stderr)
            ended = await running.wait()
        return Ran(ended.code, out, err, ended.offence)

    async def output(self, command, **fields):
        ran = await self.run(command, **fields)
        assert ran.code == 0, ran
        return ran.out

    def unconfined(self, command):
        argv = self.program(command).argv
        done = subprocess.run(argv, cwd=self.folder, env={"PATH": PATH}, capture_output=True, text=True)
        return Ran(done.returncode, done.stdout, done.stderr)

    @staticmethod
    def python(source):
        return [sys.executable, "-S", "-c", textwrap.dedent(source)]


@pytest.fixture(scope="session", params=HOSTS)
def _kernel(request, tmp_path_factory):
    kernel = boot(tmp_path_factory.mktemp("k").resolve(), HOSTS[request.param])

    async def has_namespaces():
        async with launch(kernel, Program(argv=("true",))) as running:
            return running.namespaces

    try:
        if trio.run(has_namespaces) != (request.param == "namespaces"):
            assert request.param == "namespaces"
            pytest.skip("this host refuses user namespaces")
        yield kernel
    finally:
        trio.run(kernel.stop)


@pytest.fixture
def box(_kernel, folder):
    return Box(_kernel, folder)


@pytest.fixture
async def box_under(tmp_path, folder):
    """A box with a kernel of its own, under the policy given."""
    kernels = []

    def box_under(policy):
        kernels.append(boot(tmp_path.resolve(), policy))
        return Box(kernels[-1], folder)

    yield box_under
    for kernel in kernels:
        await kernel.stop()
