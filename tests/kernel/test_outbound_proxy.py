"""The policy's `[proxy]`: proxy.py as a real one, and a stand-in that records targets and dials only the test's server.

Address rules are tested with a fake resolver, and with every connection but to 127.0.0.1 failing the test.
"""

import base64
import contextlib
import re
import select
import socket
import socketserver
import subprocess
import sys
import threading
import time
from unittest.mock import Mock

import pytest
import trio

from lockgate import LockgateError
from lockgate.capabilities.failures import Misuse, Refuse
from lockgate.capabilities.scopes import UrlScope
from lockgate.capabilities.urls import Url
from lockgate.dashboard.settings.masking import Masked
from lockgate.kernel.brokers import dial
from lockgate.kernel.brokers.http import Http
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.sources import Source
from lockgate.workers.policy.load import checked
from tests.mail.servers import unused_port

PUBLIC, PASSWORD = "93.184.215.14", "the-password-of-the-proxy"


class StandIn(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.heads.append(self.request.recv(4096).decode())
        self.request.sendall(self.server.answer)
        if self.server.leads_to is not None:
            with socket.create_connection(("127.0.0.1", self.server.leads_to)) as far:
                other = {far: self.request, self.request: far}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), StandIn) as server:
        server.daemon_threads, server.heads, server.leads_to = True, [], None
        server.answer = b"HTTP/1.1 200 Connection established\r\n\r\n"
        server.table = f'[proxy]\nurl = "http://127.0.0.1:{server.server_address[1]}"\n'
        server.targets = lambda: [head.split()[1] for head in server.heads]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def login(tmp_path):
    (tmp_path / "password").write_text(PASSWORD)
    return f'user = "ann"\npassword.file = "{tmp_path}/password"\n'


@pytest.fixture
def dns(monkeypatch):
    dns, connect, real = Mock(known={}, asked=[]), trio.open_tcp_stream, trio.socket.getaddrinfo

    async def resolve(host, port, **options):
        if host == "127.0.0.1":
            return await real(host, port, **options)
        dns.asked.append(host)
        if host not in dns.known:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(0, 0, 0, "", (address, port)) for address in dns.known[host]]

    async def only_loopback(host, port):
        assert host == "127.0.0.1"
        return await connect(host, port)

    monkeypatch.setattr(trio.socket, "getaddrinfo", resolve)
    monkeypatch.setattr(trio, "open_tcp_stream", only_loopback)
    return dns


def permit(policy, url="http://unused.test/", *, exact=False):
    grant = Mock(table=checked(policy.encode(), "/policy.toml").table, names_host=lambda url: exact)
    return Mock(grant=grant, use=UrlScope(url=url))


async def reach(policy, url, *, exact=False):
    (await dial.dial(permit(policy, url, exact=exact), Secrets())).close()


@pytest.mark.parametrize("more", ["", "resolves = true"])
@pytest.mark.parametrize("address", ["10.0.0.7", "169.254.169.254", "127.0.0.2", "fd00:ec2::254"])
async def test_a_wildcard_reaches_no_private_address_through_the_proxy(proxy, dns, address, more):
    dns.known = {"inside.test": [address], "mixed.test": [address, PUBLIC]}
    with pytest.raises(dial.ForbiddenAddress):
        await reach(proxy.table + more, "https://inside.test/")
    with pytest.raises(Refuse, match="cannot find"):
        await reach(proxy.table + more, "https://only-the-proxy-knows.test/")
    await reach(proxy.table + more, "https://mixed.test/")
    assert proxy.targets() == [f"{PUBLIC}:443"]


async def test_the_proxy_resolves_an_exact_host_only_if_the_policy_says_so(proxy, dns):
    with pytest.raises(Refuse, match="cannot find"):
        await reach(proxy.table, "https://one.test/", exact=True)
    await reach(proxy.table + "resolves = true", "https://two.test/", exact=True)
    assert (proxy.targets(), dns.asked) == (["two.test:443"], ["one.test"])


async def test_this_machine_and_the_listed_hosts_go_direct(proxy, dns, site):
    dns.known, port = {"a.corp.test": ["127.0.0.1"], "localhost": ["127.0.0.1"]}, site.server.server_port
    policy = permit(f'{proxy.table}direct = ["*.corp.test:{port}"]')
    for host in ("127.0.0.1", "localhost", "a.corp.test", "notcorp.test", "127.0.0.1.evil.test"):
        (await dial.dial_endpoint(policy, Secrets(), Url.parse(f"http://{host}:{port}"))).close()
    assert proxy.targets() == [f"notcorp.test:{port}", f"127.0.0.1.evil.test:{port}"]


async def test_a_name_does_not_lead_through_the_proxy_to_a_dashboard(proxy, dns, site):
    port = site.server.server_port
    with socket.create_server(dial.dashboard_beacon(port), family=socket.AF_UNIX), pytest.raises(Refuse, match="dash"):
        await reach(proxy.table + "resolves = true", f"http://other-name.test:{port}/", exact=True)
    assert not proxy.heads


async def test_a_greeting_that_comes_with_the_proxys_answer_is_kept(proxy, dns):
    proxy.answer += b"* OK ready\r\n"
    connection = await dial.dial_endpoint(permit(proxy.table), Secrets(), Url.parse("http://imap.test:143"))
    with contextlib.closing(connection):
        assert await connection.receive() == b"* OK ready\r\n"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"HTTP/1.1 403 hunter2\r\n\r\nhunter2", "answered HTTP 403"),
        (b"SSH-2.0-hunter2\r\n\r\n", "does not speak HTTP"),
        (b"HTTP/1.1 200 OK\r\n", "hung up"),
        (b"HTTP/1.1 200 " + b"x" * 20_000 + b"\r\n\r\n", "does not speak HTTP"),
    ],
    ids=["refusal", "other protocol", "cut", "endless"],
)
async def test_a_proxy_that_refuses_is_not_gone_round_or_quoted(proxy, dns, answer, words):
    proxy.answer, dns.known = answer, {"a.test": [PUBLIC]}
    with pytest.raises(dial.NotConnected, match=rf"through \[proxy\].*{words}") as refusal:
        await reach(proxy.table, "https://a.test/")
    assert "hunter2" not in str(refusal.value)


async def test_a_real_proxy_carries_tls_and_checks_the_password(site, secure, login, monkeypatch, tmp_path):
    # The only server that the proxy can be sent to is on loopback, which would go direct.
    monkeypatch.setattr(dial, "_THIS_MACHINE", re.compile("nothing"))
    secure(site)
    monkeypatch.setattr("lockgate.kernel.brokers.pool.tls_context", dial.ssl.create_default_context)
    port, url = unused_port(), site.serve("/", "Hello")
    options = f"--hostname 127.0.0.1 --port {port} --num-acceptors 1 --num-workers 1 --basic-auth ann:{PASSWORD}"
    options += f" --data-dir {tmp_path} --ca-cert-dir {tmp_path} --cache-dir {tmp_path}"

    async def get(more):
        allowed = permit(f'[services.a]\nurl = "{url}"\n[proxy]\nurl = "http://127.0.0.1:{port}"\n{more}')
        allowed.endpoint = allowed.grant.table.resources["a"].endpoint
        body = await Http(Secrets()).request(allowed, "GET", Url.parse(url), {})
        return await Source(body.read, body.close).whole(100)

    with subprocess.Popen([sys.executable, "-m", "proxy", *options.split()]) as process:
        try:
            while True:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                assert process.poll() is None
                time.sleep(0.05)
            with pytest.raises(Refuse, match="HTTP 407"):
                await get("")
            assert await get(login) == b"Hello"
        finally:
            process.terminate()
    assert len(site.requests) == 1 and "proxy-authorization" not in site.requests[0].headers


async def test_a_kernel_fetches_through_the_proxy_and_a_denied_host_is_not_named_to_it(
    proxy, login, site, folder, configure
):
    proxy.leads_to, sent = site.server.server_port, base64.b64encode(f"ann:{PASSWORD}".encode()).decode()
    site.serve("/", f"Hello {PASSWORD} {sent}")
    kernel = configure('web.hosts = ["docs.test"]', proxy.table, login, "resolves = true")
    session = await kernel.session(["web:docs.test"], folder=folder)
    assert (await session.call("fetch", url="http://other.test/")).verdict == "deny"
    text = (await session.call("fetch", url="http://docs.test/")).text
    assert "Hello" in text and PASSWORD not in text and sent not in text
    assert proxy.targets() == ["docs.test:80"] and f"Proxy-Authorization: Basic {sent}\r\n" in proxy.heads[0]


async def test_mail_and_a_logins_requests_go_through_the_proxy(proxy, configure, site, tmp_path):
    (tmp_path / "password").write_text(PASSWORD)
    account = f'[mail.a]\naddress = "a@b.test"\nimap = "imaps://imap.test"\npassword.file = "{tmp_path}/password"'
    connection, proxy.answer = configure(account, proxy.table)._connection, b"HTTP/1.1 403 No\r\n\r\n"
    order = '{"method": "GET", "headers": {}, "data": ""}'
    for trial in (("imap", "a"), ("login", "https://login.test/", order)):
        with pytest.raises(LockgateError, match="the proxy answered HTTP 403"):
            await connection.attempt(*trial)
    assert proxy.targets() == ["imap.test:993", "login.test:443"]


@pytest.mark.parametrize(
    "table",
    [
        'url = "http://ann:hunter2@p.test"',
        'url = "socks5://p.test"',
        'url = "p.test:1"',
        'url = "http://p"\nuser = "a"',
    ],
)
def test_a_proxy_that_could_not_be_used_is_refused(table):
    with pytest.raises(Misuse, match="proxy") as refusal:
        checked(f"[proxy]\n{table}".encode(), "/policy.toml")
    assert "hunter2" not in str(refusal.value)


def test_the_dashboard_hides_a_proxys_url_only_if_it_holds_a_login():
    assert "hunter2" not in Masked.of('proxy.url = "http://ann:hunter2@p.test"', []).text
    assert Masked.of(plain := 'proxy.url = "http://p.test:3128"', []).text == plain
