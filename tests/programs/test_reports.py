"""The test plays a warden. Whatever it reports, the program fails or ends, and the kernel keeps no descriptor."""

import contextlib
import os
import socket

import pytest

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.programs import Exit, Program
from lockgate.kernel.programs.tether import CannotHide, Running
from lockgate.sandbox.programs.messages import Report

READY = Report("ready", landlock_abi=4, namespaces=True, unhidden=[1]).encode()
MALFORMED = [b"null", b"{}", b"\xff", b"[" * 10_000, b'{"kind": "other"}', b'{"kind": "ready", "unhidden": [[]]}']


@pytest.fixture
async def ends():
    ours, warden = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with warden, contextlib.closing(Running(ours, Program(argv=("true",), optional=("/a", "/b")))) as running:
        yield running, warden


def send(warden, body, reverse=False):
    """With three pipes and a socket. Gives the socket's other end."""
    (far, near), (read, write) = socket.socketpair(), os.pipe()
    with near, open(read), open(write):
        socket.send_fds(warden, [body], [write, read, read, near.fileno()][:: -1 if reverse else 1])
    far.setblocking(False)
    return far


async def test_sound_reports_are_taken_as_they_are(ends):
    running, warden = ends
    send(warden, READY).close()
    warden.send(Report("ended", "used too much memory", code=-9).encode())
    await running.confined()
    assert (running.landlock_abi, running.namespaces, running.unhidden) == (4, True, {"/b"})
    assert await running.wait() == Exit(code=-9, offence="used too much memory")


@pytest.mark.parametrize("body", [*MALFORMED, b'{"kind": "paused"}', READY], ids=lambda body: body[:20])
async def test_a_bad_first_report_starts_nothing(ends, body):
    running, warden = ends
    with send(warden, body, reverse=body == READY) as far:
        with pytest.raises(Failure, match="the program's warden"):
            await running.confined()
        assert far.recv(1) == b""


@pytest.mark.parametrize("body", MALFORMED, ids=lambda body: body[:20])
async def test_a_bad_later_report_ends_the_program(ends, body):
    running, warden = ends
    warden.send(body)
    assert await running.wait() == Exit(code=-9, offence="was killed because its warden stopped")


async def test_a_path_that_is_not_text_is_kept_and_its_reason_is_made_text(ends):
    running, warden = ends
    warden.send(Report("unhidden", "/a\udcff is busy", "/a\udcff").encode())
    with pytest.raises(CannotHide, match=r"/a\? is busy") as raised:
        await running.confined()
    assert raised.value.path == "/a\udcff"
