"""A loopback of its own for a program that has no namespaces, and so shares the host's.

Its servers listen at their own ports on two random addresses in 127.0.0.0/8, one for each family. Each drops every
segment that is not signed with the warden's key (RFC 2385), so nothing else on the host can reach it.
"""

import errno
import itertools
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from lockgate.sandbox.warden.caller import refusal

_TCP_MD5SIG_EXT, _BY_PREFIX = 32, 1
_SIGNING = struct.Struct("=H126sBBHi80s")  # family, address, flags, prefix, length of the key, interface, key
_LISTENING = b"0A"


class Loopback:
    def __init__(self, secret: bytes) -> None:
        """Wardens with the same secret share one loopback."""
        self._key, (first, second, third) = secret[:32], secret[32:35]
        self.addresses = tuple(f"127.{first | 128}.{second}.{third & 252 | last}" for last in (1, 2))

    def listen(self, family: int, version: int, port: int) -> socket.socket:
        """`version` is that of the address which the program named, so that it can serve a port under both."""
        address, server = self.addresses[version == 6], socket.socket(family)
        try:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._sign(server)
            if family == socket.AF_INET6:
                server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
                address = f"::ffff:{address}"
            server.bind((address.encode(), port))
            server.listen(socket.SOMAXCONN)
        except OSError:
            server.close()
            raise
        return server

    def connect(self, client: socket.socket, wanted: str, port: int) -> None:
        """No server of the host's takes a signed connection. It would not answer either, so the port is looked up."""
        served = set(_listeners(port)).intersection(self.addresses)
        if not served:
            raise refusal(errno.ECONNREFUSED)
        self._sign(client)
        client.connect(((wanted if wanted in served else min(served)).encode(), port))

    def _sign(self, end: socket.socket) -> None:
        """With every IPv4 peer."""
        peers = bytes(16) + b"\xff\xff" if end.family == socket.AF_INET6 else b""
        option = _SIGNING.pack(end.family, peers, _BY_PREFIX, 0, len(self._key), 0, self._key)
        try:
            end.setsockopt(socket.IPPROTO_TCP, _TCP_MD5SIG_EXT, option)
        except OSError:  # Linux was built without it, or is in FIPS mode
            raise refusal(errno.EACCES) from None


def _listeners(port: int) -> Iterator[str]:
    """The IPv4 address of each socket that listens at this port. Linux lists them before all connections."""
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(FileNotFoundError), open(table, "rb") as lines:
            rows = (line.split() for line in itertools.islice(lines, 1, None))
            for row in itertools.takewhile(lambda row: row[3] == _LISTENING, rows):
                address, _, at = row[1].partition(b":")
                if int(at, 16) == port:
                    yield socket.inet_ntoa(struct.pack("=I", int(address[-8:], 16)))
