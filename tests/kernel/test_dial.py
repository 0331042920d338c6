"""Connections to servers of the test's own, on loopback."""

import socket
from unittest.mock import Mock

import pytest
import trio
import trio.testing

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers import dial

DIRECT = Mock(**{"grant.table.proxy": None})


def test_an_address_that_never_answers_costs_no_time_out(monkeypatch):
    async def resolve(host, port, **ignored):
        return [(0, 0, 0, "", (address, port)) for address in ("127.0.0.2", "127.0.0.1")]

    async def connect(address, port):
        return await trio.sleep_forever() if address == "127.0.0.2" else Mock(address=address)

    async def reach():
        began, connection = (
            trio.current_time(),
            await dial.dial_endpoint(DIRECT, Mock(), Url.parse("http://two.test:1")),
        )
        return connection.tcp.address, trio.current_time() - began

    monkeypatch.setattr(trio.socket, "getaddrinfo", resolve)
    monkeypatch.setattr(trio, "open_tcp_stream", connect)
    clock = trio.testing.MockClock(autojump_threshold=0)
    assert trio.run(reach, clock=clock) == ("127.0.0.1", dial.HEAD_START_SECONDS)


def test_a_name_in_the_policy_does_not_lead_to_a_dashboard(monkeypatch):
    async def resolve(host, port, **ignored):
        return [(0, 0, 0, "", ("127.0.0.1", port))]

    async def reach(port):
        (await dial.dial_endpoint(DIRECT, Mock(), Url.parse(f"http://other-name.test:{port}"))).close()

    monkeypatch.setattr(trio.socket, "getaddrinfo", resolve)
    with socket.create_server(("127.0.0.1", 0)) as server:
        trio.run(reach, port := server.getsockname()[1])
        beacon = socket.create_server(dial.dashboard_beacon(port), family=socket.AF_UNIX)
        with beacon, pytest.raises(Refuse, match="dashboard"):
            trio.run(reach, port)
