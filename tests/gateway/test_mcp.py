"""The official MCP client drives the gateway: the real command over stdio, and its server in this process."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import trio
from mcp import Client, MCPError, StdioServerParameters

COMMAND = str(Path(sys.executable).with_name("lockgate"))


def text_of(result):
    (content,) = result.content
    return content.text


async def test_a_client_reads_is_denied_and_is_held(configure, folder, site):
    (folder / "plan.md").write_text("The budget is 480000.")
    kernel = configure(f'working_folder = "ask"\n[web]\nhosts = ["{site.host}"]')
    words = ["mcp", "--policy", kernel.policy, "--state", kernel.state]
    async with Client(StdioServerParameters(command=COMMAND, args=words, cwd=folder)) as client:
        assert client.protocol_version == "2026-07-28"
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"read_file", "fetch"} <= names
        assert "delegate" not in names

        read = await client.call_tool("read_file", {"path": "plan.md"})
        assert "480000" in text_of(read)
        assert not read.is_error
        assert read.meta["governance"]["classification"] == "internal"

        denied = await client.call_tool("read_file", {"path": kernel.policy})
        assert denied.is_error
        assert text_of(denied).startswith("Denied: ")

        held = await client.call_tool("fetch", {"url": site.serve("/page", "Hello")})
        id = held.meta["lockgate"]["held"]
        assert held.is_error
        assert f"`lockgate approvals approve {id} --policy {kernel.policy} --state {kernel.state}`" in text_of(held)
        assert site.paths == []

        assert await kernel.answer(id, "once") is None
        while not site.paths:
            await trio.sleep(0.02)
        assert "Hello" in text_of(await client.call_tool("fetch", {"url": site.url + "/page"}))
        again = (await client.call_tool("fetch", {"url": site.url + "/page"})).meta["lockgate"]["held"]
        assert again not in (None, id) and site.paths == ["/page"]

    assert "Hello" in (await kernel.answer(again, "once")).text, "with the client gone, approving performs it"

    (info,) = await kernel.sessions(session=read.meta["lockgate"]["session"])
    assert (info.actor, info.calls, info.stopped) == ("gateway", 4, 1), (
        "an approved call counts once, and is not stopped"
    )


async def test_grants_decide_what_is_offered(connect, folder):
    async with await connect(grants=[f"read:{folder}"]) as client:
        assert client.protocol_version == "2025-11-25"
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert set(tools) == {"read_file", "list_files", "search_files"}
    assert tools["read_file"].input_schema["required"] == ["path"]


async def test_one_connections_label_is_not_anothers(connect, folder):
    (folder / "pay.md").write_text("90000")
    policy = f"""
        [gateway]
        clearance = "confidential"
        [files.pay]
        path = "{folder}/pay.md"
        label = {{ level = "confidential", topics = ["hr"] }}
    """
    async with await connect(policy) as first, await connect(policy) as second:
        label = (await first.call_tool("read_file", {"path": "pay.md"})).meta["governance"]
        assert (label["classification"], "hr" in label["topics"]) == ("confidential", True)
        assert (await second.call_tool("list_files")).meta["governance"]["classification"] == "internal"


async def test_bad_calls_are_tool_errors(connect):
    nested = json.loads("[" * 40 + "]" * 40)
    async with await connect() as client:
        for name, arguments, words in [
            ("approve", {"id": "1"}, "no such tool"),
            ("read_file", {"self": "a", "tool": "b"}, "path is required"),
            ("read_file", {"path": nested}, "nested more than 32 deep"),
        ]:
            result = await client.call_tool(name, arguments)
            assert result.is_error
            assert words in text_of(result)


async def test_a_policy_that_breaks_allows_nothing_until_it_is_mended(connect, configure, open_session):
    async with await connect() as client:
        configure("mode = 1")
        assert "until the policy is mended" in text_of(await client.call_tool("list_files"))
        with pytest.raises(MCPError, match="mode"):
            await client.list_tools()
        await open_session()
        assert not (await client.call_tool("list_files")).is_error


async def test_cancelling_a_request_interrupts_its_call(connect, configure, site):
    arrived, release = threading.Event(), threading.Event()
    url = site.serve("/slow", lambda request: (arrived.set(), release.wait(60), "late")[-1])
    async with await connect(grants=[f"web:{site.host}"]) as client:
        kernel = configure(f'[web]\nhosts = ["{site.host}"]')
        session = (await kernel.sessions(1))[0].session
        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.call_tool, "fetch", {"url": url})
            assert await trio.to_thread.run_sync(arrived.wait, 60)
            nursery.cancel_scope.cancel()
        while not (ends := [one.row async for one in kernel.ledger(session) if one.row.kind == "outcome"]):
            await trio.sleep(0.02)
        release.set()
        assert [row.facts["status"] for row in ends] == ["interrupted"]
        assert not (await client.call_tool("fetch", {"url": site.serve("/next", "Hello")})).is_error


def test_an_older_client_gets_only_the_protocol_on_standard_output(policy_file, state, write_plugin):
    noisy = 'from lockgate.workers import tool\nprint("noise")\n@tool\ndef hello() -> str:\n    return "héllo"\n'
    policy_file.write_text(write_plugin(noisy))
    start = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    words = [COMMAND, "mcp", "--policy", policy_file, "--state", state]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(words, env=os.environ | {"PYTHONIOENCODING": "ascii"}, **pipes) as gateway:

        def send(**message):
            gateway.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            gateway.stdin.flush()
            return json.loads(gateway.stdout.readline())["result"] if "id" in message else None

        assert send(id=1, method="initialize", params=start)["protocolVersion"] == "2025-06-18"
        send(method="notifications/initialized")
        assert send(id=2, method="tools/call", params={"name": "hello"})["content"][0]["text"] == "héllo"
        assert gateway.communicate() == (b"", b"")
    assert gateway.returncode == 0


def test_a_bad_policy_is_one_line_on_standard_error(policy_file, state):
    policy_file.write_text('[gateway]\nclearance = "secret"\n')
    words = [COMMAND, "mcp", "--policy", policy_file, "--state", state]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert "gateway.clearance: 'secret' is not a level" in line


async def test_annotations_follow_the_handles_and_an_image_comes_as_an_image(connect, write_plugin):
    source = """
        from typing import Annotated
        from lockgate.workers import Image, Service, tool

        @tool
        def chart() -> Image:
            return Image(b"GIF89a", "image/gif")

        @tool(irreversible=True)
        def pay() -> None: ...

        @tool
        def look(api: Annotated[Service, "bank", "GET /*"]) -> None: ...

        @tool
        def post(api: Annotated[Service, "bank"]) -> None: ...
    """
    policy = '[shell]\n[services.bank]\nurl = "https://bank.example"\nallow = ["GET /*", "POST /*"]'
    async with await connect(policy + write_plugin(source)) as client:
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
        (image,) = (await client.call_tool("chart")).content
    assert (image.type, image.mime_type, image.data) == ("image", "image/gif", "R0lGODlh")
    assert all(hints[name].read_only_hint for name in ("read_file", "recall", "fetch", "chart", "look"))
    for name in ("write_file", "remember", "shell", "pay", "post"):
        assert (hints[name].read_only_hint, hints[name].destructive_hint) == (False, True)
    assert [hints[name].open_world_hint for name in ("read_file", "fetch", "shell")] == [False, True, True]
