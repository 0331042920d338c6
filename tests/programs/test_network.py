"""A program reaches the kernel's proxy and its own servers, and none of the test's listeners."""

import errno
import os
import select
import socket

import pytest
import trio

from lockgate.sandbox.programs.toolchain import toolchain

URL = "http://site.invalid/page"
CLIENTS = {
    "curl": ["curl", "-sS", URL],
    "python": ["python", "-Sc", f"import urllib.request as r; print(r.urlopen('{URL}').read().decode(), end='')"],
    "node": [
        *("node", "-e"),
        "const {hostname, port} = new URL(process.env.http_proxy);"
        f"http.get({{hostname, port, path: '{URL}'}}, reply => reply.pipe(process.stdout))",
    ],
}


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_client_reaches_the_proxy(box, client):
    async with box.launch(CLIENTS[client], network=True, readable=toolchain(["node"], os.environ["PATH"])) as running:
        async with trio.SocketStream(await running.accept()) as stream:
            assert (await stream.receive_some()).startswith(f"GET {URL} HTTP/1.1".encode())
            await stream.send_all(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\nconnection: close\r\n\r\nhello")
        assert await running.stdout.receive_some() == b"hello"
        assert (await running.wait()).code == 0
        assert await running.accept() is None


async def test_without_network_there_is_no_proxy(box):
    async with box.launch("env", environment={"HTTPS_PROXY": "http://127.0.0.1:1"}) as running:
        assert b"PROXY" not in await running.stdout.receive_some()
        assert await running.accept() is None


async def test_a_socket_keeps_its_mode_when_it_is_connected(box):
    out = await box.output(box.python("""
        import os, socket
        for blocking in (True, False):
            client = socket.socket(); client.setblocking(blocking)
            client.connect(("127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2])))
            print(os.get_blocking(client.fileno()), client.get_inheritable())
    """), network=True)  # fmt: skip
    assert out == "True False\nFalse False\n"


WAYS = {
    "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0), "socket().connect(to)"),
    "fast open": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0), "socket().sendto(b'x', MSG_FASTOPEN, to)"),
    "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0), "socket(type=SOCK_DGRAM).sendto(b'x', to)"),
    "unix in the grant": (socket.AF_UNIX, socket.SOCK_STREAM, "host.sock", "socket(AF_UNIX).connect(to)"),
    "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, "", "socket(AF_UNIX).connect(to)"),
    "pair": (socket.AF_UNIX, socket.SOCK_DGRAM, "host.sock", "socketpair(type=SOCK_DGRAM)[0].sendto(b'x', to)"),
}


@pytest.mark.parametrize("way", WAYS)
async def test_a_listener_of_the_host_is_out_of_reach(box, folder, monkeypatch, way):
    family, kind, address, attempt = WAYS[way]
    monkeypatch.chdir(folder)
    with socket.socket(family, kind) as listener:
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        command = box.python(f"from socket import *; to = {listener.getsockname()!r}; {attempt}")
        refused = "Error: [Errno" in (await box.run(command, network=True)).err
        assert refused or (way == "udp" and box.namespaces)
        assert select.select([listener], [], [], 0)[0] == []
        assert box.unconfined(command).code == 0
        assert select.select([listener], [], [], 5)[0] == [listener]


def serving(box, family, address):
    return box.python(f"""
        from socket import *
        server, client = socket({family}), socket({family})
        server.bind({address!r}); server.listen()
        client.connect({address!r} if {family} == AF_UNIX else server.getsockname())
        client.send(b"hello"); print(server.accept()[0].recv(5).decode(), server.getsockname()[1], flush=True); input()
    """)


@pytest.mark.parametrize("address", ["own.sock", "\0own"])
async def test_its_own_unix_server_works(box, address):
    assert (await box.run(serving(box, "AF_UNIX", address))).out.startswith("hello")


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0", "::"])
async def test_its_own_tcp_server_works_and_nothing_else_reaches_it(box, address):
    command = box.python(f"""
        from socket import *
        both = {address == "::"}
        server = create_server(({address!r}, 0), family=AF_INET6 if both else AF_INET, dualstack_ipv6=both)
        found = getaddrinfo("localhost", server.getsockname()[1], AF_INET, SOCK_STREAM, flags=AI_ADDRCONFIG)
        client = create_connection(found[0][4])
        client.send(b"hello"); print(server.accept()[0].recv(5).decode(), *server.getsockname()[:2], flush=True)
        input()
    """)
    async with box.launch(command) as running:
        said, host, port = (await running.stdout.receive_some()).decode().split()
        assert said == "hello"
        if box.namespaces:
            assert os.readlink("/proc/self/ns/net") != (await box.output("readlink /proc/self/ns/net")).strip()
        else:
            place = host.removeprefix("::ffff:"), int(port)
            with pytest.raises(TimeoutError):
                socket.create_connection(place, 0.1)
            other = await box.run(box.python(f"import socket; socket.create_connection({place})"))
            assert "ConnectionRefusedError" in other.err


async def test_a_port_that_it_has_let_go_does_not_lead_to_the_host(box):
    command = box.python("""
        from socket import *
        with create_server(("127.0.0.1", 0)) as server: place = server.getsockname()
        print(*place, flush=True); print(socket().connect_ex((place[0], int(input()))))
    """)
    async with box.launch(command) as running:
        host, port = (await running.stdout.receive_some()).decode().split()
        with socket.create_server((host, 0 if box.namespaces else int(port))) as listener:
            await running.feed(b"%d" % listener.getsockname()[1])
            assert int(await running.stdout.receive_some()) != 0
            assert select.select([listener], [], [], 0)[0] == []


async def test_it_sees_no_interface_of_the_hosts_and_changes_none(box):
    node = toolchain(["node"], os.environ["PATH"])
    addresses = "Object.values(os.networkInterfaces()).flat().map(one => one.address).join(' ')"
    listed = await box.output(["node", "-p", addresses], readable=node)
    assert {"127.0.0.1"} <= set(listed.split()) <= {"127.0.0.1", "127.0.0.2", "::1"}
    if box.namespaces:
        out = await box.output(box.python("""
            import socket, struct
            route = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
            route.send(struct.pack("=IHHII BxHiII", 32, 19, 5, 1, 0, 0, 0, 1, 0, 1))  # takes its own loopback down
            print(struct.unpack_from("=i", route.recv(99), 16)[0])
        """))  # fmt: skip
        assert int(out) == -errno.EPERM


async def test_datagrams_work_only_in_a_network_of_its_own(box):
    ran = await box.run(box.python("""
        from socket import *
        one, other = socket(type=SOCK_DGRAM), socket(type=SOCK_DGRAM)
        for end in one, other: end.bind(("127.0.0.1", 0))
        place = one.getsockname(); one.connect(other.getsockname()); one.send(b"x")
        print(other.recvfrom(1) == (b"x", place))
    """))  # fmt: skip
    assert ran.out == "True\n" if box.namespaces else "PermissionError" in ran.err


async def test_listening_without_binding_opens_no_port_on_the_host(box):
    ran = await box.run(box.python("import socket; socket.socket().listen()"))
    assert ("PermissionError" in ran.err) != box.namespaces


async def test_a_socket_is_made_where_the_callers_descriptor_leads_and_not_the_wardens(box, folder):
    command = box.python("""
        import os, socket
        os.mkdir(place := os.urandom(4).hex())
        for number in range(3, 24):
            os.dup2(os.open(place, os.O_PATH), number)
            socket.socket(socket.AF_UNIX).bind(f"/proc/self/fd/{number}/{number}")
        print(len(os.listdir(place)))
    """)
    assert await box.output(command) == box.unconfined(command).out == "21\n"


async def test_a_socket_keeps_its_name_or_takes_its_real_path(box, folder):
    (folder / "link").symlink_to(".")
    out = await box.output(box.python("""
        import os, socket
        for name in ("./a", os.environ["TMPDIR"] + "/b", "link/c"):
            server = socket.socket(socket.AF_UNIX); server.bind(name); server.listen()
            socket.socket(socket.AF_UNIX).connect(server.getsockname())
            print(server.getsockname() == name)
    """))  # fmt: skip
    assert out.split() == ["True", "True", "False"]


async def test_an_abstract_name_is_taken_until_its_socket_is_closed(box):
    command = box.python("""
        import os, socket
        name = "\\0" + os.urandom(8).hex()
        first, second = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
        first.bind(name)
        try: second.bind(name)
        except OSError as error: print(error.strerror)
        first.close(); second.bind(name); second.listen()
        socket.socket(socket.AF_UNIX).connect(name)
    """)
    assert await box.output(command) == box.unconfined(command).out == "Address already in use\n"
