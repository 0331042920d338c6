"""Where `Http` puts a credential, judged by what the test's own servers received."""

import base64
import contextlib
import functools
import gzip
from unittest.mock import Mock

import pytest
import trio

from lockgate.capabilities.policy import Endpoint, Secret
from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers.http import Http
from lockgate.kernel.errors import Refuse
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.sources import Source


@pytest.mark.parametrize("password", ["short", "a longer password"])
async def test_a_credential_goes_to_its_own_origin_alone_and_is_struck_as_sent(site, other_site, tmp_path, password):
    (tmp_path / "key").write_text(password)
    url, secrets = Url.parse(site.serve("/")), Secrets()
    endpoint = Endpoint(url=url, key=Secret(file=str(tmp_path / "key")), placement="basic", name="ann")
    http, permit = Http(secrets), Mock(endpoint=endpoint)
    with pytest.raises(Refuse, match="not the origin"):
        await http.request(permit, "GET", Url.parse(other_site.serve("/")), {})
    await (await http.request(permit, "GET", url, {})).close()
    await http.close()
    sent = site.requests[0].headers["authorization"]
    assert sent == "Basic " + base64.b64encode(f"ann:{password}".encode()).decode() and not other_site.requests
    assert "[lockgate:masked]" in secrets.strike(sent)


@pytest.mark.parametrize(
    ("url", "shared"),
    [
        ("https://p1.dav.example/a", True),
        ("http://p1.dav.example:443/", False),
        ("https://p1.dav.example:8443/", False),
        ("https://notdav.example/", False),
    ],
)
def test_a_domain_shares_a_credential_over_https_on_the_same_port(url, shared):
    endpoint = Endpoint(url=Url.parse("https://dav.example"), domain="dav.example")
    assert endpoint.owns(Url.parse(url)) == shared
    assert not Endpoint(url=endpoint.url).owns(Url.parse(url))


@pytest.mark.parametrize(
    ("answer", "read", "connections"),
    [
        (b"Content-Length: 2\r\n\r\nok", True, 1),
        (b"Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", True, 1),
        (b"Content-Encoding: gzip\r\nContent-Length: 22\r\n\r\n" + gzip.compress(b"ok"), True, 1),
        (b"Connection: close\r\nContent-Length: 2\r\n\r\nok", True, 2),
        (b"Content-Length: 2\r\n\r\nokHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nno", True, 2),
        (b"Content-Length: 9\r\n\r\nok", False, 2),
    ],
    ids=["whole", "chunked", "compressed", "closing", "with more behind it", "left unread"],
)
async def test_a_connection_serves_again_only_after_one_whole_answer(answer, read, connections):
    accepted = []

    async def serve(stream):
        accepted.append(stream)
        with contextlib.suppress(trio.BrokenResourceError):
            while await stream.receive_some():
                await stream.send_all(b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n" + answer)

    async with trio.open_nursery() as nursery:
        (listener,) = await nursery.start(functools.partial(trio.serve_tcp, serve, 0, host="127.0.0.1"))
        url, http = Url.parse(f"http://127.0.0.1:{listener.socket.getsockname()[1]}/"), Http(Secrets())
        for _ in range(2):
            body = await http.request(Mock(endpoint=Endpoint(url=url)), "GET", url, {})
            assert not read or await Source(body.read, body.close).whole(100) == b"ok"
            await body.close()
        await http.close()
        nursery.cancel_scope.cancel()
    assert len(accepted) == connections
