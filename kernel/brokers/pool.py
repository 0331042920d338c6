"""Keeps connections to the policy's endpoints open between requests. Each is made by `dial`, under a permit."""

import ssl
from contextvars import ContextVar
from typing import Any

import httpcore2
import trio

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers.dial import DIAL_SECONDS, Connection, NotConnected, dial_endpoint
from lockgate.kernel.permit import Permit

READ_SECONDS, WRITE_SECONDS, IDLE_SECONDS = 600, 60, 5

sending: ContextVar[tuple[Permit, Url]] = ContextVar("sending")
"""The request that this task is making. The library has no other way to pass it on."""


def new_pool() -> httpcore2.AsyncConnectionPool:
    return httpcore2.AsyncConnectionPool(
        httpcore2.default_ssl_context(),
        max_connections=None,
        max_keepalive_connections=16,
        keepalive_expiry=IDLE_SECONDS,
        network_backend=_Dialler(),
    )


class _Dialler(httpcore2.AsyncNetworkBackend):
    async def connect_tcp(self, *ignored: Any, **also_ignored: Any) -> "_Stream":
        return _Stream(await dial_endpoint(*sending.get()))


class _Stream(httpcore2.AsyncNetworkStream):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with trio.fail_after(READ_SECONDS):
            return await self._connection.receive(max_bytes)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        try:
            with trio.fail_after(WRITE_SECONDS):
                await self._connection.send(buffer)
        except Refuse as error:
            # A server may answer, and hang up, before it has read a long request. The library then reads that answer.
            raise httpcore2.WriteError from error

    async def aclose(self) -> None:
        self._connection.close()

    async def start_tls(self, ssl_context: ssl.SSLContext, *ignored: Any, **also_ignored: Any) -> "_Stream":
        try:
            with trio.fail_after(DIAL_SECONDS):
                await self._connection.start_tls(ssl_context)
        except BaseException as error:
            self._connection.close()
            if isinstance(error, Refuse):
                raise NotConnected(error.cause, str(error)) from None
            raise
        return self

    def get_extra_info(self, info: str) -> bool | None:
        return self._connection.tcp.socket.is_readable() if info == "is_readable" else None
