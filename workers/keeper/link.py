"""A keeper's way to its warden, which runs for it the functions that its confinement would refuse."""

import errno
import functools
import os
import socket
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

from lockgate.sandbox.peers import Peer

Given = TypeVarTuple("Given")
Made = TypeVar("Made")

MAX_DESCRIPTORS = 64
"""In one answer."""

_warden: Peer | None = None


class Descriptor(int):
    """A result, or an item of one, that is passed as an open file, and not as a number."""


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
    """Each answer comes after one byte, which carries its descriptors."""
    warden.send(name, *arguments)
    descriptors = socket.recv_fds(warden.socket, 1, MAX_DESCRIPTORS)[1]
    word, *values = warden.receive()
    if word == "error":
        raise OSError(*values)
    result, places = values
    if len(descriptors) < len(places):
        for descriptor in descriptors:
            os.close(descriptor)
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
    if not isinstance(result, list):
        return descriptors[0] if descriptors else result
    for place, descriptor in zip(places, descriptors, strict=True):
        result[place] = descriptor
    return result
