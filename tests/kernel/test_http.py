"""Where `Http` puts a credential, judged by what the test's own servers received."""

import base64
from unittest.mock import Mock

import pytest

from lockgate.capabilities.policy import Endpoint, Secret
from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers.http import Http
from lockgate.kernel.errors import Refuse
from lockgate.kernel.secrets import Secrets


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
