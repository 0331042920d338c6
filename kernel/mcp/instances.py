"""Running MCP servers, each with a client's worker beside it. An instance serves one session, one call at a time."""

import contextlib
import functools
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar
from urllib.parse import unquote

import trio

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.labels import Label
from lockgate.capabilities.mcp import CallMcp, Connected, ConnectMcp, ExchangeLines, PostMcp
from lockgate.capabilities.replies import Chunk, Response
from lockgate.capabilities.requests import CHUNK, Failed, Returned
from lockgate.capabilities.scopes import McpScope
from lockgate.capabilities.tasks import tasks
from lockgate.capabilities.urls import Url
from lockgate.kernel import monitor
from lockgate.kernel.context import Context
from lockgate.kernel.conversation import converse
from lockgate.kernel.core import Kernel
from lockgate.kernel.jobs import Job
from lockgate.kernel.permit import Permit
from lockgate.kernel.programs.extent import GrantedExtent
from lockgate.kernel.programs.looking import Watch
from lockgate.kernel.programs.proxy import Proxy
from lockgate.kernel.programs.running import started
from lockgate.kernel.programs.tether import Running
from lockgate.kernel.secrets import Striker
from lockgate.kernel.sources import Source
from lockgate.kernel.supervisor import Recipe
from lockgate.kernel.worker import Worker

MAX_OUTPUT = 32 * 1024 * 1024
"""What a server may send during one call."""
LISTEN_SECONDS = 0.25
_HEADERS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
_KEY_IN_QUERY = re.compile(r"(?i)[?&][^=&]*(?:key|token|secret|password|auth)=([^&]+)")

Wanted = TypeVar("Wanted", Connected, Returned)


class Instance:
    def __init__(self, kernel: Kernel, extent: GrantedExtent, watch: Watch) -> None:
        self.name, self._kernel, self._extent, self._watch = extent.name, kernel, extent, watch
        self.running: Running | None = None
        self.described: Connected | None = None

    async def start(self) -> None:
        self.proxy, self.striker = Proxy(self._kernel, self.name, self._extent.services), Striker(self._kernel.secrets)
        self._life, self._ended, self._complaint, self._exited = trio.CancelScope(), trio.Event(), b"", False
        await self._kernel.background.start(self._live)

    def fits(self, extent: GrantedExtent, watch: Watch) -> bool:
        """Its confinement was fixed when it started, so it serves only while that is still the right one."""
        then, now = ((one.entry, one.folders, one.hosts, one.services, one.read_only) for one in (self._extent, extent))
        alive = not self._life.cancel_called and not self._ended.is_set() and self.proxy.usable
        alive &= extent.group is self._extent.group
        return alive and then == now and watch.hidden.keys() <= self._watch.hidden.keys()

    async def _live(self, task_status: trio.TaskStatus[None]) -> None:
        kernel, recipe = self._kernel, Recipe.agent(self._kernel.table, "mcp")
        kernel.supervisor.template(recipe.api, recipe.sandbox)
        with self._life:
            async with contextlib.AsyncExitStack() as stack:
                stack.callback(self._ended.set)
                if self._watch.draft is not None:
                    program = started(kernel, self._extent, self._watch, self.proxy)
                    self.running = await stack.enter_async_context(program)
                    (await stack.enter_async_context(tasks())).start_soon(self._drain, self.running)
                self._worker: Worker = await stack.enter_async_context(kernel.supervisor.worker(recipe))
                task_status.started()
                await trio.sleep_forever()

    @contextlib.asynccontextmanager
    async def awake(self, watch: Watch) -> AsyncIterator[None]:
        """Between calls nobody watches its folders, so it stands still. If it cannot be stilled, it is ended."""
        stilled = self.running is None
        try:
            if self.running is not None:
                self.running.begin(watch.journal)
            yield
            if self.running is not None and not self._ended.is_set():
                stilled = await self.running.pause()
        finally:
            if not stilled:
                await self.stop()

    async def connect(self, job: "ServerJob") -> Connected | Failed:
        """What it says of itself later is never heard."""
        if self.described is None:
            report = await self.obey(job, ConnectMcp(transport="stdio" if self.running else "http"), Connected)
            if isinstance(report, Failed) and self._exited:  # as some do when anything comes before `initialize`
                await self.start()
                report = await self.obey(job, ConnectMcp(transport="stdio", probe=False), Connected)
            if isinstance(report, Failed):
                return report
            self.described = Connected.model_validate_json(self._kernel.secrets.strike(report.model_dump_json()))
        return self.described

    async def stop(self) -> None:
        """Nothing of it is left when this returns."""
        self._life.cancel()
        with trio.CancelScope(shield=True):
            await self._ended.wait()

    async def obey(self, job: "ServerJob", order: ConnectMcp | CallMcp, wanted: type[Wanted]) -> Wanted | Failed:
        """An instance that fails, or is interrupted, is ended, since nobody knows what it is doing."""
        report: Wanted | Failed = Failed(reason=f"it gave no answer within {self._extent.seconds} s")
        try:
            with trio.move_on_after(self._extent.seconds):
                report = await converse(self._worker, order, wanted, functools.partial(monitor.answer, _REQUESTS, job))
            if isinstance(report, Failed):
                return Failed(reason=f"the MCP server {self.name} failed: {await self._why(report.reason)}"[:2_000])
            return report
        finally:
            await job.close_all()
            if isinstance(report, Failed):
                await self.stop()

    async def _why(self, reason: str) -> str:
        if self.running is not None:
            with trio.move_on_after(LISTEN_SECONDS):
                ended = await self.running.wait()
                self._exited = ended.offence is None
                reason = f"it {ended.offence}" if ended.offence else f"it ended with status {ended.code}"
        said = " ".join(self._complaint.decode(errors="replace").split())[-500:]
        return f"{reason}; it last said: {said}" if said else reason

    async def _drain(self, running: Running) -> None:
        """Secrets are struck before it is cut, so that no cut leaves part of one."""
        striker = Striker(self._kernel.secrets)
        with contextlib.suppress(trio.ClosedResourceError):
            async for data in running.stderr:
                self._complaint = (self._complaint + striker.feed(bytes(data), last=False))[-2_000:]
                await trio.sleep(0.001)


class ServerJob(Job):
    """One order to a client's worker."""

    def __init__(
        self, context: Context, instance: Instance, decide: Callable[[bytes], Awaitable[Permit]] | None = None
    ) -> None:
        """`decide` permits each request to a remote server. Without it, the job only lists the server's tools."""
        super().__init__(context)
        self._instance, self._decide, self._received = instance, decide, 0

    async def exchange_lines(self, request: ExchangeLines) -> Chunk:
        running, sent, data, ended = self._instance.running, self.unstage(request.data), b"", False
        if running is None:
            raise Refuse("failed", "that server is not a program")
        with contextlib.suppress(trio.BrokenResourceError):
            await running.stdin.send_all(sent)
        with trio.move_on_after(LISTEN_SECONDS):
            data = await running.stdout.receive_some(CHUNK)
            ended = not data
        self._count(len(data))
        return Chunk(stream=0, data=self._instance.striker.feed(data, last=ended), last=ended)

    async def post(self, request: PostMcp) -> Response:
        kernel, grant, data = self.context.kernel, self.context.grant(), self.unstage(request.data)
        server, lowest = grant.table.resource("mcp", self._instance.name), grant.table.levels.lowest
        if server is None or (endpoint := server.endpoint) is None or not isinstance(endpoint.url, Url):
            raise Refuse("failed", "that server has no URL")
        self.check_room()
        for key in _KEY_IN_QUERY.findall(endpoint.url.target):
            kernel.secrets.strike_also(unquote(key))
        await kernel.http.prepare(endpoint, grant.table.folder)
        listing = Permit.by_clearance(McpScope(server=self._instance.name, tool=""), grant, Label(level=lowest), lowest)
        permit = await self._decide(data) if self._decide else listing
        body = await kernel.http.request(permit, "POST", endpoint.url, dict(request.headers) | _HEADERS, data)
        return body.head(self.add(Source(body.read, body.close), self._count))

    def _count(self, size: int) -> None:
        self._received += size
        if self._received > MAX_OUTPUT:
            raise Refuse("failed", f"it sent more than {MAX_OUTPUT:,} bytes")


_REQUESTS: monitor.Table = {**monitor.STREAMS, ExchangeLines: ServerJob.exchange_lines, PostMcp: ServerJob.post}
