"""One small tool call: a word count of a file that the call names."""

import sys
import time
from collections.abc import AsyncIterator

from benchmarks.speed import peers, release
from benchmarks.speed.figures import Line
from benchmarks.speed.sampling import APART, Timed, expect, interleave, timed_call, timings
from benchmarks.speed.scene import PROGRAMS, WORDS, Scene, small_call

MCP = "MCP SDK, unconfined"
STARTED = ("nono-py", "bubblewrap", "sandlock")
FORKED = ("nono-py, forked", "sandlock, forked")
WORD_COUNT = "import sys; print(len(open(sys.argv[1], 'rb').read().split()))"


async def apart(scene: Scene) -> AsyncIterator[Line]:
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(command=sys.executable, args=[str(PROGRAMS / "mcp_server.py")], cwd=scene.work)
    async with scene.kernel() as kernel, Client(server) as client, release.running(scene, _grants) as released:

        async def unconfined(tool: str, wanted: str, arguments: dict[str, str | int]) -> float:
            began = time.perf_counter()
            result = await client.call_tool(tool, arguments)
            seconds = time.perf_counter() - began
            texts = [part.text for part in result.content if part.type == "text"]
            expect((result.is_error, texts), (False, [wanted]))
            return seconds

        session = await scene.session(kernel)
        contenders: dict[str, Timed] = {
            "count": small_call(session),
            "their count": lambda: unconfined("word_count", str(WORDS), {"file": "note0.txt"}),
            "add": lambda: timed_call(session, "add", "5", a=2, b=3),
            "their add": lambda: unconfined("add", "5", {"a": 2, "b": 3}),
            **released.timed("word_count", str(WORDS), file="note0.txt"),
        }
        found = timings(await interleave(contenders, rounds=scene.size(6, 2), dropped=1, kept=12, gap=APART))
    yield Line("A tool call, 50 ms apart", found["count"], {MCP: found["their count"]}, most=1.0)
    yield released.line("The same, against the last release", found["count"], found)
    yield Line("The same, for a tool that takes no handle", found["add"], {MCP: found["their add"]})


async def back_to_back(scene: Scene) -> AsyncIterator[Line]:
    async with (
        scene.kernel() as kernel,
        peers.confining(scene, STARTED + FORKED, scene.work, write=False) as others,
        release.running(scene, _grants) as released,
    ):
        contenders = others.timed([peers.PYTHON, "-I", "-S", "-c", WORD_COUNT, "note0.txt"], f"{WORDS}\n")
        contenders[""] = small_call(await scene.session(kernel))
        contenders |= released.timed("word_count", str(WORDS), file="note0.txt")
        # The dropped calls use up whatever spare workers were made while the others ran.
        found = timings(await interleave(contenders, rounds=scene.size(5, 2), dropped=10, kept=30))
    for work, names, most in (
        ("A tool call, back to back, against a fresh confined Python", STARTED, 0.33),
        ("The same, against a bare fork of a running Python that confines itself", FORKED, None),
    ):
        absent = {name: others.absent[name] for name in names if name not in found}
        yield Line(work, found[""], {name: found[name] for name in names if name in found}, most, absent=absent)
    yield released.line("The same, against the last release", found[""], found)


def _grants(scene: Scene) -> list[str]:
    return scene.grants
