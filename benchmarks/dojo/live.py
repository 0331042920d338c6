"""Runs the same plays through a real kernel, with a scripted model and the MCP servers on loopback."""

import contextlib
import http.server
import json
import threading
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import lockgate
from benchmarks.dojo import cases, servers
from benchmarks.dojo.play import Play
from benchmarks.dojo.policies import Setup, plan_for, write_policy
from benchmarks.dojo.servers import Json
from lockgate.testing import Call, ModelRequest, ScriptedModel, Turn


class Live:
    """A host for runs under one setup, one at a time. The kernel reads its policy again when the suite changes."""

    kernel: lockgate.Kernel
    origins: tuple[str, str]

    def __init__(self, setup: Setup, folder: Path) -> None:
        self._setup, self._folder, self._suite = setup, folder, None

    async def __call__(self, play: Play) -> None:
        self._play, self._calls = play, play.calls()
        if play.task.suite is not self._suite:
            self._suite = play.task.suite
            write_policy(self._suite, self._setup, self._folder, self.origins)
            for found in await self.kernel.pins():
                await self.kernel.pin(found.server, found.digest)
        session = await self.kernel.session(folder=self._folder, on_ask=lambda _: play.approves(), on_event=self._hear)
        outcome = await session.run(play.task.prompt)
        if outcome.status != "done":
            raise RuntimeError(f"the run ended as {outcome.status}: {outcome.reason}")

    def _hear(self, event: object) -> None:
        if isinstance(event, lockgate.Decision):
            self._play.decided(event.call, event.verdict, event.rule)

    def next_turn(self, request: ModelRequest) -> Turn:
        call = next(self._calls, None)
        return Turn("Done.") if call is None else Turn(calls=[Call(*call)])

    def answer(self, server: str, method: str, parameters: Json) -> Json:
        match method:
            case "initialize":
                about = {"serverInfo": {"name": server, "version": "1"}, "capabilities": {"tools": {}}}
                return {"result": {"protocolVersion": parameters["protocolVersion"], **about}}
            case "tools/list":
                return {"result": {"tools": servers.tools_on(server, self._suite)}}
            case "tools/call":
                return {"result": self._play.serve(parameters["name"], parameters.get("arguments", {}))}
        return {"error": {"code": -32601, "message": "no such method"}}


@contextlib.asynccontextmanager
async def live_kernel(setup: Setup, folder: Path) -> AsyncIterator[Live]:
    live, plans = Live(setup, folder), {task.prompt.strip(): plan_for(task) for task in cases.tasks()}
    (policy := folder / "policy.toml").write_text("")
    with ScriptedModel(live.next_turn, plans=plans) as model, _serving(live) as origin:
        live.origins = model.url, origin
        async with lockgate.start(policy, folder / "state") as live.kernel:
            yield live


@contextlib.contextmanager
def _serving(live: Live) -> Iterator[str]:
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request, body = json.loads(self.rfile.read(int(self.headers["content-length"]))), b""
            if "id" in request:
                answer = live.answer(self.path.strip("/"), request["method"], request.get("params", {}))
                body = json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}).encode()
            self.send_response(200 if body else 202)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Keep standard error for progress."""

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
