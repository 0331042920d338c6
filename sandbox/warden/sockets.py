"""Connects and binds for a program, by putting a socket of the warden's making in place of the program's own.

A connect is never resumed, and no address beyond the program's own servers is ever dialled. A TCP
connection to anywhere else ends at the kernel's proxy. A Unix socket answers only if this tree bound it.
A loopback port is the program's own. Only if nothing listens there, and the policy names it, does it lead to the proxy.
"""

import errno
import hashlib
import ipaddress
import os
import socket
import struct
from collections import deque
from collections.abc import Sequence

from lockgate.sandbox.linux import syscall
from lockgate.sandbox.programs.descriptors import AT_FDCWD, Identity, identity, link_to
from lockgate.sandbox.programs.layout import Layout
from lockgate.sandbox.programs.messages import PROXY_HOST, PROXY_PORT, UNANSWERED
from lockgate.sandbox.programs.private import Private
from lockgate.sandbox.warden import binding
from lockgate.sandbox.warden.caller import Caller, Entry, File, refusal, signed
from lockgate.sandbox.warden.changes import Changes
from lockgate.sandbox.warden.loopback import Loopback
from lockgate.sandbox.warden.names import may_name
from lockgate.sandbox.warden.outcomes import Done, Outcome, Resume

MAX_SERVERS = 256
_LONGEST_ADDRESS = 128
_CONNECT_SECONDS = 1
_NO_SERVER = (errno.ECONNREFUSED, errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT, errno.ENETUNREACH)
_LOCALHOST = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Sockets:
    def __init__(
        self, proxy: socket.socket | None, hosts: Sequence[str], private: Private, loopback: Loopback | None
    ) -> None:
        """With namespaces, there is no need of a `loopback`."""
        self._hosts = frozenset(hosts)
        self._proxy = proxy
        self._private = private
        self._loopback = loopback
        self.own_hosts: tuple[str, ...] = ("localhost", ".localhost", "0.0.0.0", *_LOCALHOST.values())
        self.own_hosts += loopback.addresses if loopback else ()
        # Each file is held open, so that its number cannot pass to a socket of the host's.
        self._servers: dict[Identity, int] = {}
        self._listening: deque[Identity] = deque(maxlen=MAX_SERVERS)

    def connect(self, caller: Caller, number: int, address: int, length: int) -> Outcome:
        family, body = _address(caller, number, address, length)
        if family == socket.AF_UNIX:
            made = self._to_own_unix_server(caller, body)
        elif self._loopback is None and _is_udp(caller, number):
            return _aim_datagrams(caller, number, struct.pack("=H", family) + body)
        elif family in _LOCALHOST:
            made = self._over_tcp(family, body)
        else:
            raise refusal(errno.EAFNOSUPPORT)
        with made:
            _replace(caller, number, made)
        return Done()

    def bind(self, caller: Caller, layout: Layout, changes: Changes, number: int, address: int, length: int) -> Outcome:
        family, body = _address(caller, number, address, length)
        if family == socket.AF_NETLINK:
            if any(body[6:10]):  # Chromium, allowed to follow a network that is only a loopback, would go offline
                raise refusal(errno.EACCES)
            return Resume() if self._loopback is None else Done()
        if family != socket.AF_UNIX:
            return self._bind_port(caller, number, family, body)
        path, here = self._unix_path(body), caller.held(AT_FDCWD)
        if _is_abstract(body):
            entry = Entry(File(self._private.descriptor, self._private.path), os.path.basename(path))
            binding.remove_if_closed(path)
        elif may_name(layout, entry := caller.entry(AT_FDCWD, path)):
            if os.path.lexists(entry.path):
                raise refusal(errno.EADDRINUSE)
            changes.before_making(entry.path)
            here, path = binding.plain_route(here, path, entry)
        else:
            raise refusal(errno.EACCES)
        with socket.socket(socket.AF_UNIX) as server:
            os.fchdir(here.descriptor)
            caller.lend_umask()
            self._remember(server, binding.listen_at(server, path, entry))
            _replace(caller, number, server)
        return Done()

    def listen(self, caller: Caller, number: int) -> Outcome:
        """A socket that the warden bound is listening already."""
        if identity(os.fstat(caller.held(number).descriptor)) not in self._listening:
            raise refusal(errno.EACCES)
        return Done()

    def _bind_port(self, caller: Caller, number: int, family: int, body: bytes) -> Outcome:
        if self._loopback is None:
            return Resume()  # its network is its own, and Landlock checks a path
        if family not in _LOCALHOST:
            raise refusal(errno.EAFNOSUPPORT)
        _, plain, port = _endpoint(family, body)
        if not (plain.is_loopback or plain.is_unspecified):
            raise refusal(errno.EADDRNOTAVAIL)
        with self._loopback.listen(family, plain.version, port) as server:
            self._listening.append(identity(os.fstat(server.fileno())))
            _replace(caller, number, server)
        return Done()

    def _remember(self, server: socket.socket, file: int) -> None:
        """Past the limit, the oldest server can no longer be reached."""
        if len(self._servers) >= MAX_SERVERS:
            os.close(self._servers.pop(next(iter(self._servers))))
        self._servers[identity(os.fstat(file))] = file
        self._listening.append(identity(os.fstat(server.fileno())))

    def _unix_path(self, body: bytes) -> str:
        """An abstract name is shared with the whole host, so a private file stands in for it."""
        if _is_abstract(body):
            return f"{link_to(self._private.descriptor)}/{hashlib.sha256(body).hexdigest()[:32]}"
        return os.fsdecode(body.partition(b"\0")[0])

    def _to_own_unix_server(self, caller: Caller, body: bytes) -> socket.socket:
        path = self._unix_path(body)
        if not _is_abstract(body):
            path = link_to(caller.file(AT_FDCWD, path).descriptor)
        server = self._servers.get(identity(os.stat(path))) if os.path.exists(path) else None
        if server is None:
            raise refusal(errno.ECONNREFUSED)
        return _dial(socket.AF_UNIX, link_to(server))

    def _over_tcp(self, family: int, body: bytes) -> socket.socket:
        host, plain, port = _endpoint(family, body)
        to_proxy = self._proxy is not None and (str(plain), port) == (PROXY_HOST, PROXY_PORT)
        if to_proxy or not (plain.is_loopback or plain.is_unspecified):
            return self._to_proxy()
        if (named := self._named(str(plain), port)) is None:
            return self._to_own_server(family, str(host), port)
        # `localhost` has two addresses, and a client must not get the host's server by trying the other one first.
        for own in ((family, str(host)), *_LOCALHOST.items()):
            try:
                return self._to_own_server(*own, port)
            except OSError as error:
                if error.errno not in _NO_SERVER:
                    raise
        return self._to_proxy(b"CONNECT %b HTTP/1.1\r\nhost: %b\r\n%b: 1\r\n\r\n" % (named, named, UNANSWERED))

    def _named(self, address: str, port: int) -> bytes | None:
        """The policy's name for this port of the host's, if it has one."""
        literal = f"[{address}]" if ":" in address else address
        for name in (literal, "localhost") if address in _LOCALHOST.values() else (literal,):
            if f"{name}:{port}" in self._hosts or (port in (80, 443) and name in self._hosts):
                return f"{name}:{port}".encode()
        return None

    def _to_own_server(self, family: int, host: str, port: int) -> socket.socket:
        if self._loopback is None:
            return _dial(family, (host, port))
        with socket.socket() as client:
            client.settimeout(_CONNECT_SECONDS)
            self._loopback.connect(client, host.removeprefix("::ffff:"), port)
            return client.dup()

    def _to_proxy(self, opening: bytes = b"") -> socket.socket:
        if self._proxy is None:
            raise refusal(errno.ENETUNREACH)
        near, far = _tcp_pair()
        with far:
            try:
                near.sendall(opening)
                self._proxy.setblocking(False)
                socket.send_fds(self._proxy, [b"connection"], [far.fileno()])
            except OSError:
                near.close()
                raise refusal(errno.ECONNREFUSED) from None
        return near


def _address(caller: Caller, number: int, address: int, length: int) -> tuple[int, bytes]:
    if not caller.held(number).path.startswith("socket:"):
        raise refusal(errno.ENOTSOCK)
    if not 2 < signed(length) <= _LONGEST_ADDRESS:
        raise refusal(errno.EINVAL)
    data = caller.read(address, signed(length))
    return struct.unpack_from("=H", data)[0], data[2:]


def _endpoint(family: int, body: bytes) -> tuple[_Address, _Address, int]:
    """The address as it is given, the same without any IPv6 wrapping, and the port."""
    (port,) = struct.unpack_from("!H", body)
    host = ipaddress.ip_address(body[2:6] if family == socket.AF_INET else body[6:22])
    return host, (host.ipv4_mapped or host) if isinstance(host, ipaddress.IPv6Address) else host, port


def _is_udp(caller: Caller, number: int) -> bool:
    return os.getxattr(link_to(caller.held(number).descriptor), "system.sockprotoname").startswith(b"UDP")


def _aim_datagrams(caller: Caller, number: int, address: bytes) -> Outcome:
    """On the program's very socket, which may be bound. It could have been swapped, so its kind is checked again."""
    with socket.socket(fileno=caller.copy(number)) as theirs:
        if theirs.family not in _LOCALHOST or theirs.type != socket.SOCK_DGRAM:
            raise refusal(errno.EPROTOTYPE)
        syscall("connect", theirs.fileno(), address, len(address))
    return Done()


def _is_abstract(body: bytes) -> bool:
    return body.startswith(b"\0")


def _replace(caller: Caller, number: int, made: socket.socket) -> None:
    flags = caller.descriptor_flags(number)
    made.setblocking(not flags & os.O_NONBLOCK)
    caller.listener.replace(caller.call, signed(number), made.fileno(), flags)


def _dial(family: int, address: str | tuple[str, int]) -> socket.socket:
    made = socket.socket(family)
    made.settimeout(_CONNECT_SECONDS)
    # As bytes, a host needs no codec, which would have to be imported.
    if code := made.connect_ex(address if isinstance(address, str) else (address[0].encode(), address[1])):
        made.close()
        raise refusal(code)
    return made


def _tcp_pair() -> tuple[socket.socket, socket.socket]:
    """Real TCP, since programs set its options and ask for its addresses."""
    with socket.socket() as listener:
        listener.bind((PROXY_HOST.encode(), 0))
        listener.listen()
        listener.settimeout(_CONNECT_SECONDS)
        near = _dial(socket.AF_INET, listener.getsockname())
        far, peer = listener.accept()
    if peer != near.getsockname():  # another process of the host got there first
        near.close()
        far.close()
        raise refusal(errno.ECONNREFUSED)
    for end in (near, far):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return near, far
