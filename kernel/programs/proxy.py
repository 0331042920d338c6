"""The only network that a program has: an HTTP proxy, open while a call is under way.

    proxy = Proxy(kernel, name, services)       # one for each program
    await proxy.start(stack)                    # for the program's life, with `serve` in a task
    with proxy.open_for(call, claims):          # around each call; leaving it closes every connection
        ...

A confined driver speaks HTTP and TLS to the program, and holds no socket and no service's key. The kernel holds both
ends, decides each connection before its host is resolved, and again whenever a label or the policy changes.
"""

import contextlib
import os
import sqlite3
import ssl
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import trio

from lockgate.capabilities import proxying
from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.handles import Claims, HandleRefused
from lockgate.capabilities.policy import Endpoint, Table
from lockgate.capabilities.proxying import Certificate, ConnectionScope, HangUp, Step
from lockgate.capabilities.relay import Dial, Receive, Send
from lockgate.capabilities.replies import Chunk, Done, Response
from lockgate.capabilities.requests import Failed, Read, Stage
from lockgate.capabilities.tasks import tasks
from lockgate.capabilities.urls import Url
from lockgate.capabilities.values import Value
from lockgate.kernel import drivers
from lockgate.kernel.brokers.dial import Connection, ForbiddenAddress, dial, parsed
from lockgate.kernel.call import Call
from lockgate.kernel.conversation import converse
from lockgate.kernel.core import Kernel
from lockgate.kernel.jobs import Job, replying
from lockgate.kernel.permit import Permit
from lockgate.kernel.programs.connection_gate import ConnectionGate
from lockgate.kernel.sources import Source
from lockgate.kernel.supervisor import Recipe
from lockgate.kernel.worker import Worker

DRIVER = "lockgate.workers.drivers.proxy"
MAX_AT_ONCE = 128
MAX_FORWARDED_AT_ONCE = 8
"""Each of these holds its request's body."""
STEP_SECONDS = 10
RECHECK_SECONDS = 0.2

# A range could fetch an echoed key in pieces, and the others would lead past the endpoints that are allowed.
_DROPPED = (
    *("host", "accept-encoding", "range", "content-length", "transfer-encoding", "connection", "upgrade", "forwarded"),
    *("x-http-method-override", "x-http-method", "x-method-override"),
    *("x-original-url", "x-rewrite-url", "x-forwarded-host"),
)


class Proxy:
    def __init__(self, kernel: Kernel, name: str, services: tuple[str, ...], more: drivers.Table | None = None) -> None:
        """`more` answers the requests that only a guest may make."""
        self.name, self._table = name, {**_TABLE, **(more or {})}
        self.placeholders = {service: f"lockgate-placeholder-{os.urandom(12).hex()}" for service in services}
        self.forwarding = trio.Semaphore(MAX_FORWARDED_AT_ONCE)
        self._kernel = kernel
        self._gate: ConnectionGate | None = None
        self._open: dict[int, trio.CancelScope] = {}
        self._driver: Worker | None = None
        self._life = contextlib.AsyncExitStack()
        self._one_step = trio.Lock()
        self._failure: str | None = None
        self._readable: tuple[str, ...] = ()
        self._certified = self._https_hosts()

    @property
    def usable(self) -> bool:
        """False if its driver has failed or a service has moved. The program trusts no other driver's authority."""
        return self._failure is None and self._certified == self._https_hosts()

    def services(self, table: Table) -> Iterator[tuple[str, Endpoint, Url]]:
        for name in self.placeholders:
            if (found := table.resource("service", name)) and found.endpoint and isinstance(found.endpoint.url, Url):
                yield name, found.endpoint, found.endpoint.url

    async def start(self, life: contextlib.AsyncExitStack) -> str:
        """If a service is on HTTPS, gives the authorities to trust: the driver's, and the system's."""
        self._life = life
        if not self._certified:
            return ""
        chain = Path(life.enter_context(tempfile.NamedTemporaryFile(prefix="lockgate-")).name).resolve()  # noqa: SIM115
        self._readable = (str(chain),)
        made: Certificate = await self._ask(proxying.MakeAuthority(hosts=self._certified, path=str(chain)), Certificate)
        chain.write_bytes(made.chain)
        system = ssl.get_default_verify_paths().cafile
        return (made.authority + (Path(system).read_bytes() if system else b"")).decode(errors="replace")

    @contextlib.contextmanager
    def open_for(self, call: Call, claims: Claims) -> Iterator[dict[str, None]]:
        """Gives the reasons for which connections are refused."""
        assert self._gate is None, "a program serves one call at a time"
        self._gate = ConnectionGate(call, claims)
        try:
            yield self._gate.refusals
        finally:
            self._gate = None
            for connection in self._open.values():
                connection.cancel()

    async def serve(self, accept: Callable[[], Awaitable[trio.socket.SocketType | None]]) -> None:
        async with tasks() as nursery:
            while (connection := await accept()) is not None:
                number = next((one for one in range(MAX_AT_ONCE) if one not in self._open), None)
                if number is None or self._gate is None:
                    connection.close()
                    continue
                self._open[number] = trio.CancelScope()
                nursery.start_soon(self._attend, connection, number, self._gate)

    def _https_hosts(self) -> tuple[str, ...]:
        return tuple(url.host for _, _, url in self.services(self._kernel.table) if url.scheme == "https")

    async def _attend(self, connection: trio.socket.SocketType, number: int, gate: ConnectionGate) -> None:
        try:
            with self._open[number], connection:
                await self._answer(gate, Connection(trio.SocketStream(connection), "", "the program"), number)
        except* (Refuse, Failure, HandleRefused, sqlite3.Error, trio.BrokenResourceError, OSError):
            # One that fails as it is cancelled comes in a group. One that cannot be recorded has sent nothing.
            pass
        finally:
            del self._open[number]

    async def _answer(self, gate: ConnectionGate, program: Connection, number: int) -> None:
        job = Proxying(self, gate, program)
        services = tuple(url for _, _, url in self.services(self._kernel.table))
        step = Step(connection=number, services=services, guest=proxying.AskAsGuest in self._table)
        async with contextlib.aclosing(job), tasks() as nursery:
            nursery.start_soon(job.keep_checking)
            while not isinstance(request := await self._ask(step, HangUp, *self._table), HangUp):
                reply: Any = await replying(job, lambda: self._table[type(request)](job, request))
                step = Step(connection=number, reply=reply)
            nursery.cancel_scope.cancel()

    async def _ask(self, order: Value, *answers: type[Value]) -> Any:
        """The driver starts when it is first needed. A step is not cancelled, or its answer would go to the next."""
        async with self._one_step:
            if self._failure is None:
                answer: Value = Failed(reason=f"it gave no answer within {STEP_SECONDS} s")
                try:
                    if self._driver is None:
                        recipe = Recipe.part(self._kernel.table, DRIVER, self._readable)
                        self._driver = await self._life.enter_async_context(self._kernel.supervisor.worker(recipe))
                    with trio.move_on_after(STEP_SECONDS, shield=True):
                        answer = await converse(self._driver, order, Value, None, codec_of(*answers, Failed))
                except Failure as error:
                    answer = Failed(reason=str(error))
                if not isinstance(answer, Failed):
                    return answer
                self._failure = f"The proxy of {self.name} failed: {answer.reason}."
        if self._gate is not None:
            self._gate.refusals[self._failure] = None
        raise Refuse("failed", self._failure)


class Proxying(Job):
    """One connection of a program's. It leads to one host, or makes one request to a service."""

    def __init__(self, proxy: Proxy, gate: ConnectionGate, program: Connection) -> None:
        super().__init__(gate.call.context)
        self._proxy, self._gate, self._program = proxy, gate, program
        self._server: Connection | None = None
        self._scope: ConnectionScope | None = None
        self._version: object = None

    async def talk(self, request: proxying.ReadProgram | proxying.WriteProgram) -> Done | Chunk:
        return await self._program.relay(Send(data=request.data) if request.kind == "write_program" else Receive())

    async def dial(self, request: Dial) -> Done:
        url = parsed(request.url)
        permit = await self._decide(ConnectionScope(self._proxy.name, url))
        try:
            self._server = await dial(permit, self.context.kernel.secrets)
        except ForbiddenAddress as refusal:
            raise self._gate.refuse("address", f"{refusal}.", url.authority) from None
        return Done()

    async def relay(self, request: Send | Receive) -> Done | Chunk:
        return await (await self._checked_server()).relay(request)

    async def splice(self, request: proxying.Splice) -> Done:
        """Bulk data goes by without a trip to the driver."""
        server, left = await self._checked_server(), request.length

        async def outward() -> None:
            while data := await self._program.receive():
                await (await self._checked_server()).send(data)
            await server.tcp.send_eof()

        async with tasks() as nursery:
            if request.tunnel:
                nursery.start_soon(outward)
            while left != 0 and (data := (await server.receive())[:left]):
                await self._program.send(data)
                left = left and left - len(data)
            nursery.cancel_scope.cancel()
        return Done()

    async def forward(self, request: proxying.Forward) -> Response:
        url, http, table = parsed(request.url), self.context.kernel.http, self.context.grant().table
        here = [one for one in self._proxy.services(table) if (one[2].host, one[2].port) == (url.host, url.port)]
        if not here:
            raise self._gate.refuse("grant", f"{self._proxy.name} has no service at {url.authority}.", url.authority)
        name, endpoint, _ = min(here, key=lambda one: proxying.path_within(one[2], url) is None)
        headers = {header.lower(): value for header, value in request.headers if header.lower() not in _DROPPED}
        async with self._proxy.forwarding:
            if len(data := self.unstage(b"")) > proxying.MAX_BODY:
                raise Refuse("failed", f"a request to a service may have at most {proxying.MAX_BODY:,} bytes")
            permit = await self._decide(ConnectionScope(self._proxy.name, url, name, request.method, bool(data)))
            await http.prepare(endpoint, table.folder)
            await self._check()
            placeholder = self._proxy.placeholders[name]
            body = await http.request(permit, request.method, url, headers, data, placeholder=placeholder)
        return body.head(self.add(Source(body.read, body.close)))

    async def keep_checking(self) -> None:
        """So that even an idle connection ends once it is no longer allowed."""
        while True:
            await trio.sleep(RECHECK_SECONDS)
            await self._check()

    async def aclose(self) -> None:
        if self._server is not None:
            self._server.close()
        await self.close_all()

    async def _decide(self, scope: ConnectionScope) -> Permit:
        if self._scope is not None:
            raise Refuse("failed", "a connection leads to one place")
        version = self._gate.version()
        permit = await self._gate.permit(scope)
        self._scope, self._version = replace(scope, again=True), version
        return permit

    async def _check(self) -> None:
        if self._scope is not None and (version := self._gate.version()) != self._version:
            await self._gate.permit(self._scope)
            self._version = version

    async def _checked_server(self) -> Connection:
        if self._server is None:
            raise Refuse("failed", "nothing has been dialled")
        await self._check()
        return self._server


_TABLE: drivers.Table = {
    proxying.ReadProgram: Proxying.talk,
    proxying.WriteProgram: Proxying.talk,
    Dial: Proxying.dial,
    Send: Proxying.relay,
    Receive: Proxying.relay,
    proxying.Splice: Proxying.splice,
    Stage: Job.stage,
    proxying.Forward: Proxying.forward,
    Read: Job.read,
}
