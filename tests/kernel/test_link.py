"""The kernel's end of a gate's link, against a gate that is played by hand."""

import socket
from types import SimpleNamespace

import pytest
import trio

from lockgate.capabilities.gating import Refresh
from lockgate.capabilities.link import Act, Frame
from lockgate.kernel.gate.link import Link
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.wire import Wire


@pytest.mark.parametrize("act", [Act.ASK, Act.ASK_NOW])
async def test_a_broken_invariant_in_a_gates_request_stops_the_kernel_and_does_not_hang_it(act):
    ours, gate = socket.socketpair()
    worker = SimpleNamespace(wire=Wire(ours), killed=False, offence=None, kill=lambda offence=None: None)
    link = Link(worker, Secrets())

    async def broken(frame):
        raise AssertionError("an invariant")

    with ours, gate, pytest.raises(ExceptionGroup) as raised:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(link.ask, Refresh(), b"", 0, broken)
            await trio.lowlevel.wait_readable(gate)
            gate.sendall(Frame(act, 1, 1, b"{}").encode())
            await link.listen()

    assert raised.group_contains(AssertionError, match="an invariant")
