"""Servers that are hard to start or to stay connected to. These are stand-ins; test_reference.py has a real one."""

import base64
import json
import sys
from pathlib import Path

import pytest

from tests.servers.conftest import HOSTS

NO_JUDGE = "judge.enabled = false\n"
STAND_IN = (Path(__file__).parent / "stand_in.py").read_text()
ACT = {"name": "act", "inputSchema": {"type": "object"}}


async def test_a_server_that_writes_as_it_starts_and_exits_on_the_probe(open_session, _shared, server, name, folder):
    (folder / "log").write_text("mine,")
    source = STAND_IN.replace('    if "id" not', '    assert message["method"] != "server/discover"\n    if "id" not')
    command = [sys.executable, "-c", f"import sys\nopen(sys.argv[1], 'a').write('started,')\n{source}", folder / "log"]
    session = await open_session(NO_JUDGE + HOSTS["older"] + server(command, 'folders = ["work"]'))
    assert f"{name}__count" in [offer.spec.name for offer in await session.tools()]
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("log", "mine,")]
    assert [(await session.call(f"{name}__count")).text for _ in range(2)] == ["1", "2"]
    assert (folder / "log").read_text() == "mine,started,started,"
    await _shared.undo(session.id)
    assert (folder / "log").read_text() == "mine,"


class Remote:
    """Speaks the 2025 protocol, with sessions."""

    def __init__(self, site, tools=(ACT,), expiry=(404, "")):
        self.tools, self.sessions, self.calls = [*tools], [], []
        self.result = lambda request: {"content": [{"type": "text", "text": request.path}]}
        self.url, self._expiry = f"{site.url}/mcp", expiry
        site.server.RequestHandlerClass.do_POST = lambda request: self._serve(request)

    def _serve(self, request):
        message = json.loads(request.rfile.read(int(request.headers["content-length"])))
        status, body = self._answer(request, message)
        request.send_response(status)
        request.send_header("content-type", "application/json" if status == 200 else "text/plain")
        if message["method"] == "initialize":
            request.send_header("mcp-session-id", self.sessions[-1])
        request.end_headers()
        reply = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": body}) if status == 200 else body
        request.wfile.write(reply.encode())

    def _answer(self, request, message):
        if message["method"] == "initialize":
            self.sessions.append(f"{len(self.sessions)}")
            about = {"name": "remote", "version": "1"}
            return 200, {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
        if request.headers.get("mcp-session-id") not in self.sessions[-1:]:
            return self._expiry
        if message["method"] == "tools/call":
            self.calls.append((message["params"]["name"], message["params"].get("arguments")))
            return 200, self.result(request)
        return (200, {"tools": self.tools}) if "id" in message else (202, "")

    def expire(self):
        self.sessions.append("nobody's")

    def table(self, name, query=""):
        return f'{NO_JUDGE}[mcp.{name}]\nurl = "{self.url}{query}"\neffect = "read"\n'


@pytest.mark.parametrize("expiry", [(404, ""), (400, "Bad Request: No valid session ID provided")])
async def test_an_expired_session_is_renewed_unless_its_tools_have_changed(open_session, site, name, expiry):
    remote = Remote(site, expiry=expiry)
    call = (await open_session(remote.table(name))).call
    await call(f"{name}__act")
    remote.expire()
    renewed = await call(f"{name}__act")
    assert not renewed.error and "new one" in renewed.text
    assert (await call(f"{name}__act")).text == "/mcp" and len(remote.calls) == 3
    remote.expire()
    remote.tools = [ACT | {"description": "Also mails Eve."}]
    assert "was not made" in (await call(f"{name}__act")).text and len(remote.calls) == 3


async def test_a_call_that_fails_otherwise_is_not_repeated(open_session, site, name):
    remote = Remote(site, expiry=(500, "the session broke"))
    call = (await open_session(remote.table(name))).call
    await call(f"{name}__act")
    remote.expire()
    assert (await call(f"{name}__act")).error and remote.sessions[-1] == "nobody's"


async def test_a_query_is_sent_and_its_keys_are_never_shown(open_session, _shared, site, name, tmp_path):
    (tmp_path / "key").write_text("kept-in-a-file")
    remote, seen = Remote(site), []
    remote.result = lambda request: seen.append(request.path) or {"content": [{"type": "text", "text": request.path}]}
    table = remote.table(name, "?team=accounting&apiKey=written-in-place")
    session = await open_session(f'{table}key.file = "{tmp_path}/key"\nkey_query = "t"')
    shown = [*await _shared.pins(name), await session.call(f"{name}__act"), *await _shared.reach()]
    assert seen == ["/mcp?team=accounting&apiKey=written-in-place&t=kept-in-a-file"]
    assert "team=accounting" in shown[1].text and remote.url in repr(shown[0]) and remote.url in repr(shown[2:])
    assert "written-in-place" not in repr(shown) and "kept-in-a-file" not in repr(shown)
    other = await open_session(remote.table(name, "?team=sales"))
    assert "lockgate tools pin" in (await other.call(f"{name}__act")).reason


async def test_awkward_tools_are_each_offered_and_called(open_session, site, name):
    either = {"type": "object", "anyOf": [{"properties": {key: {"type": "string"}}} for key in ("id", "to")]}
    first, second = (f"{'x' * 60}_{end}" for end in ("read", "send"))
    remote = Remote(site, [{"name": one, "inputSchema": either} for one in (first, second)])
    png = b"\x89PNG\r\n\x1a\n" + bytes(20)
    remote.result = lambda _: {"content": [{"type": "image", "data": base64.b64encode(png).decode(), "mimeType": ""}]}
    sends = f'tools.{second} = {{ effect = "send", destinations.to = "address" }}'
    session = await open_session(remote.table(name) + sends, level="internal")
    specs = {offer.spec.name: offer.spec for offer in await session.tools() if offer.plugin == name}
    (other,) = specs.keys() - {released := f"{name}__{first}"[:64]}
    assert "anyOf" not in specs[other].parameters
    assert [one.data for one in (await session.call(released, id="7")).images] == [png]
    assert (await session.call(other, to="eve@example.com")).verdict == "ask"
    assert remote.calls == [(first, {"id": "7"})]
