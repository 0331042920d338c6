"""A program's HTTP proxy. It parses what the program says, and asks the kernel for all that it does.

Each connection is a coroutine that is suspended at each request to the kernel, so one that waits holds up no other.
"""

import functools
import ssl
from collections.abc import Callable

from lockgate.capabilities.frames import Codec, codec_of
from lockgate.capabilities.proxying import (
    AskAsGuest,
    Certificate,
    Forward,
    HangUp,
    MakeAuthority,
    McpMessage,
    ReadProgram,
    Splice,
    Step,
    WriteProgram,
)
from lockgate.capabilities.relay import Dial, Receive, Send
from lockgate.capabilities.requests import Stage
from lockgate.workers.channel import Channel
from lockgate.workers.drivers.proxy.authority import Authority
from lockgate.workers.drivers.proxy.routing import attend
from lockgate.workers.drivers.serving import build_messages

_ORDERS: Codec[MakeAuthority | Step] = codec_of(MakeAuthority, Step, most_values=None)


def preload() -> None:
    _ORDERS.build()
    build_messages(
        HangUp,
        ReadProgram,
        WriteProgram,
        Dial,
        Send,
        Receive,
        Splice,
        Stage,
        Forward,
        Certificate,
        AskAsGuest,
        McpMessage,
    )


def main(channel: Channel) -> None:
    context: Callable[[], ssl.SSLContext] | None = None
    connections = {}
    while True:
        order = channel.receive(_ORDERS)
        if isinstance(order, MakeAuthority):
            authority = Authority()
            context = functools.cache(functools.partial(authority.context_from, order.path))
            channel.report(Certificate(authority=authority.certificate, chain=authority.issue(order.hosts)))
            continue
        if order.reply is None:
            connections[order.connection] = attend(order.services, context() if context else None, guest=order.guest)
        try:
            channel.report(connections[order.connection].send(order.reply))
        except StopIteration:
            del connections[order.connection]
            channel.report(HangUp())
