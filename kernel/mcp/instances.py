"""Running MCP servers, each with a client's worker beside it. An instance serves one session, one call at a time."""

import contextlib
import functools
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import trio

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.labels import Label
from lockgate.capabilities.mcp import CallMcp, Connected, ConnectMcp, ExchangeLines, McpTool, PostMcp
from lockgate.capabilities.policy import Resource
from lockgate.capabilities.programs import Program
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
from lockgate.kernel.programs.running import proxy_for, started
from lockgate.kernel.programs.tether import Running
from lockgate.kernel.secrets import Striker
from lockgate.kernel.sources import Source
from lockgate.kernel.supervisor import Recipe
from lockgate.kernel.worker import Worker

MAX_OUTPUT = 32 * 1024 * 1024
"""What a server may send during one call."""
LISTEN_SECONDS = 0.25

Wanted = TypeVar("Wanted", Connected, Returned)


class Instance:
    def __init__(self, kernel: Kernel, entry: Resource, extent: GrantedExtent, watch: Watch) -> None:
        self.name, self.entry, self._seconds = extent.name, entry, entry.seconds or 0
        self.proxy = proxy_for(kernel, extent)
        self.running: Running | None = None
        self.striker = Striker(kernel.secrets)
        self.tools: tuple[McpTool, ...] | None = None
        """As it described them, once it has."""
        self._kernel, self._extent, self._watch = kernel, extent, watch
        self._worker: Worker | None = None
        self._life = trio.CancelScope()
        self._ended = trio.Event()
        self._complaint = b""

    @classmethod
    async def start(cls, kernel: Kernel, entry: Resource, extent: GrantedExtent, watch: Watch) -> "Instance":
        instance = cls(kernel, entry, extent, watch)
        await kernel.background.start(instance._live)
        return instance

    def fits(self, entry: Resource, extent: GrantedExtent, watch: Watch) -> bool:
        """Its confinement was fixed when it started, so it serves only while that is still the right one."""
        reach = (extent.folders, extent.hosts, extent.services)
        same = (entry, reach) == (self.entry, (self._extent.folders, self._extent.hosts, self._extent.services))
        alive = not self._life.cancel_called and not self._ended.is_set()
        covered = watch.hidden.keys() <= self._watch.hidden.keys() and extent.read_only == self._extent.read_only
        return alive and same and covered and (self.proxy is None or self.proxy.usable)

    async def _live(self, task_status: trio.TaskStatus[None]) -> None:
        kernel, command = self._kernel, self.entry.program and self.entry.program.command
        recipe = Recipe.agent(kernel.table, "mcp")
        kernel.supervisor.template(recipe.api, recipe.sandbox)
        try:
            with self._life:
                async with contextlib.AsyncExitStack() as stack:
                    if command:
                        argv = _located(command, kernel.table.folder)
                        bare = Program(
                            argv=argv, folder=self._extent.starting_folder, cpu_seconds=kernel.table.limits.seconds
                        )
                        program = started(kernel, self._extent, self._watch, self.proxy, bare)
                        self.running = await stack.enter_async_context(program)
                        (await stack.enter_async_context(tasks())).start_soon(self._drain, self.running)
                    self._worker = await stack.enter_async_context(kernel.supervisor.worker(recipe))
                    task_status.started()
                    await trio.sleep_forever()
        finally:
            self._ended.set()

    @contextlib.asynccontextmanager
    async def awake(self, watch: Watch) -> AsyncIterator[None]:
        """Between calls nobody watches its folders, so it stands still. If it cannot be stilled, it is ended."""
        stilled = self.running is None
        try:
            if self.running is not None and watch.journal is not None:
                self.running.begin(watch.journal)
            yield
            if self.running is not None and not self._ended.is_set():
                stilled = await self.running.pause()
        finally:
            if not stilled:
                await self.stop()

    async def connect(self, job: "ServerJob") -> Connected | Failed:
        report = await self.obey(job, ConnectMcp(transport="stdio" if self.running else "http"), Connected)
        self.tools = report.tools if isinstance(report, Connected) else None
        return report

    async def stop(self) -> None:
        """Nothing of it is left when this returns."""
        self._life.cancel()
        with trio.CancelScope(shield=True):
            await self._ended.wait()

    async def obey(self, job: "ServerJob", order: ConnectMcp | CallMcp, wanted: type[Wanted]) -> Wanted | Failed:
        """An instance that fails, or is interrupted, is ended, since nobody knows what it is doing."""
        assert self._worker is not None
        report: Wanted | Failed = Failed(reason=f"it gave no answer within {self._seconds} s")
        try:
            with trio.move_on_after(self._seconds):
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


def _located(command: tuple[str, ...], folder: str) -> tuple[str, ...]:
    """A program's path is relative to the policy, as every path there is."""
    words = [os.path.expanduser(word) for word in command]
    return (os.path.join(folder, words[0]) if "/" in words[0] else words[0], *words[1:])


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
        data, server = (
            self.unstage(request.data),
            self.context.grant().table.resource("mcp", self._instance.name),
        )
        if server is None or (endpoint := server.endpoint) is None or not isinstance(endpoint.url, Url):
            raise Refuse("failed", "that server has no URL")
        self.check_room()
        headers = dict(request.headers)
        headers |= {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        kernel, grant = self.context.kernel, self.context.grant()
        await kernel.http.prepare(endpoint, grant.table.folder)
        lowest = grant.table.levels.lowest
        listing = Permit.by_clearance(McpScope(server=self._instance.name, tool=""), grant, Label(level=lowest), lowest)
        permit = await self._decide(data) if self._decide else listing
        body = await kernel.http.request(permit, "POST", endpoint.url, headers, data)
        if body.status in (401, 403):
            await body.close()
            if endpoint.key is not None:
                kernel.secrets.expire(endpoint.key)
            raise Refuse("failed", f"it refused the key (HTTP {body.status}); check `key` in its table")
        return body.head(self.add(Source(body.read, body.close), self._count))

    def _count(self, size: int) -> None:
        self._received += size
        if self._received > MAX_OUTPUT:
            raise Refuse("failed", f"it sent more than {MAX_OUTPUT:,} bytes")


_REQUESTS: monitor.Table = {**monitor.STREAMS, ExchangeLines: ServerJob.exchange_lines, PostMcp: ServerJob.post}
