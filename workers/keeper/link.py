"""A keeper's way to its warden, which runs for it the functions that its confinement would refuse."""

import functools
import socket
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

from lockgate.sandbox.peers import Peer

Given = TypeVarTuple("Given")
Made = TypeVar("Made")

_warden: Peer | None = None


class Descriptor(int):
    """A result that is passed as an open file, and not as a number."""


def connect(connection: socket.socket) -> None:
    global _warden
    _warden = Peer(connection)


def in_warden(function: Callable[[*Given], Made]) -> Callable[[*Given], Made]:
    """In a keeper, a call becomes a request of that name, which `warden.py` checks. Elsewhere it is a call."""

    @functools.wraps(function)
    def call(*arguments: *Given) -> Made:
        result: Made = function(*arguments) if _warden is None else _ask(_warden, function.__name__, *arguments)
        return result

    return call


def _ask(warden: Peer, name: str, *arguments: object) -> Any:
    """Each answer comes after one byte, which carries the descriptor if there is one."""
    warden.send(name, *arguments)
    descriptors = socket.recv_fds(warden.socket, 1, 1)[1]
    word, *values = warden.receive()
    if word == "error":
        raise OSError(*values)
    return descriptors[0] if descriptors else values[0]
