"""An MCP server's proxy runs in the background, so what ends one of its connections must end nothing else."""

import functools
import sqlite3
import subprocess
import sys
from unittest import mock

import pytest
import trio

from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.tasks import tasks
from lockgate.kernel.programs.proxy import Proxy

FAULTS = [trio.BrokenResourceError(), Refuse("denied", "outgrown"), Failure("disk full"), sqlite3.OperationalError()]


@pytest.mark.parametrize("fault", FAULTS, ids=repr)
async def test_a_connection_that_fails_just_as_its_call_ends_is_only_closed(fault, monkeypatch):
    proxy, failing, ended = Proxy(mock.Mock(), "server", ()), trio.Event(), trio.Event()
    ours, theirs = trio.socket.socketpair()

    async def answer(*arguments):
        async with tasks() as nursery:
            nursery.start_soon(trio.sleep_forever)
            failing.set()
            with trio.CancelScope(shield=True):
                await ended.wait()
            raise fault

    async def connections():
        with proxy.open_for(None, None):
            yield theirs
            await failing.wait()
        ended.set()

    monkeypatch.setattr(proxy, "_answer", answer)
    await proxy.serve(functools.partial(anext, connections(), None))
    with ours:
        assert await ours.recv(1) == b""


def test_the_kernel_loads_neither_its_driver_nor_the_maker_of_certificates():
    source = "import sys, lockgate.kernel.requests.shell, lockgate.kernel.mcp.calling; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", source], text=True).split())
    assert "lockgate.kernel.programs.proxy" in loaded
    assert not loaded & {"lockgate.workers.drivers.proxy", "cryptography.x509"}
