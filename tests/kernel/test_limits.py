"""What a worker or a server sends past a limit is refused, by a kernel that has too little memory to hold it."""

import itertools
import json
import resource
import threading
import time
import zlib
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest
import trio

from lockgate.capabilities.blobs import Put
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.requests import Stage
from lockgate.kernel import jobs
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.store import access
from lockgate.testing import Call, Turn

MEBIBYTE = 2**20
FILLER = b"~" * MEBIBYTE

PLUGIN = """
import json, os, select
from lockgate.capabilities.frames import FrameDecoder
from lockgate.workers import Item, ReadableFile, Url, WritableFile, tool

def send(text):
    data = memoryview(len(text).to_bytes(4, "big") + text.encode())
    while data:
        data = data[os.write(3, data):]

def ask(text, decoder=FrameDecoder()):
    send(text)
    while (body := decoder.take()) is None:
        decoder.feed(os.read(3, 2**20))
    return json.loads(body)

@tool
def announce(length: int):
    "Begin a frame, and never end it."
    os.write(3, length.to_bytes(4, "big"))
    os.read(3, 1)

@tool
def compose(head: str, part: str, times: int, tail: str):
    "Send one long frame."
    send(head + part * times + tail)
    os.read(3, 1)

@tool
def repeat(request: str, file: ReadableFile, padding: int = 0):
    "Make a request until it is refused."
    request = request.replace("HANDLE", file.token).replace("PADDING", "A" * padding)
    granted = 0
    while (reply := ask(request))["kind"] != "refused":
        granted += 1
    return f"After {granted}: {reply['reason']}"

@tool
def crowded():
    "Return more readers than a message may hold."
    return [Item("a", readers=["ann@example.com"] * 1_000)] * 60

@tool
def insist():
    "Present what is no handle, for as long as that is answered."
    while True:
        ask('{"kind": "fetch", "handle": ""}')

@tool
def pester():
    "Ask without end, and read no reply."
    os.set_blocking(3, False)
    request = b'{"kind": "close", "stream": 0}'
    for _ in range(10**6):
        if not select.select([], [3], [], 0.2)[1]:
            os._exit(7)
        os.write(3, len(request).to_bytes(4, "big") + request)

@tool
def linger(note: WritableFile):
    "Say that it runs, and never end."
    note.write_text("")
    os.read(3, 1)

@tool
def drain(page: Url):
    "Read a page and keep none of it."
    stream = ask(json.dumps({"kind": "fetch", "handle": page.token}))["stream"]
    while (reply := ask(json.dumps({"kind": "read", "stream": stream})))["kind"] != "refused":
        if reply["last"]:
            return "whole"
    return reply["reason"]
"""


@pytest.fixture(scope="module")
def plugin_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("limits") / "excess.py"
    path.write_text(PLUGIN)
    return f'[tools.excess]\npath = "{path}"\n'


@pytest.fixture
def cap(_shared):
    """Lets the shared kernel grow by only so many mebibytes. Its templates must be up, or they would inherit that."""
    before = resource.prlimit(_shared.pid, resource.RLIMIT_DATA)

    def cap(headroom):
        held = psutil.Process(_shared.pid).memory_info().data
        resource.prlimit(_shared.pid, resource.RLIMIT_DATA, (held + headroom * MEBIBYTE, before[1]))

    yield cap
    resource.prlimit(_shared.pid, resource.RLIMIT_DATA, before)


@pytest.fixture
async def capped(open_session, plugin_table, folder, site, cap):
    """Gives the text of a call that is made under the cap."""
    with (folder / "large").open("wb") as file:
        file.truncate(2 * MEBIBYTE)
    session = await open_session(f'{plugin_table}[hosts."{site.host}"]\nvouched = true')
    await session.tools()
    cap(160)

    async def capped(tool, **arguments):
        return (await session.call(tool, **arguments)).text

    return capped


async def test_a_long_frame_is_refused_on_its_header(capped):
    for length in (16 * MEBIBYTE + 1, 2**32 - 1):
        assert "outside the limit of 16,777,216" in await capped("announce", length=length)


async def test_deep_nesting_is_refused(capped):
    assert "malformed" in await capped("compose", head="", part="[", times=16 * MEBIBYTE, tail="")
    call = '{"kind": "call_tools", "calls": [{"tool": "", "arguments": {"a": '
    assert "malformed" in await capped("compose", head=call, part="[", times=300, tail="]" * 300 + "}}]}")


async def test_a_long_result_is_refused_whole_or_in_items(capped):
    head, tail = '{"kind": "returned", "items": [{"text": "', '"}]}'
    assert "at most 1000000 characters" in await capped("compose", head=head, part="a", times=15 * MEBIBYTE, tail=tail)
    item = "a" * 10_000 + '"}, {"text": "'
    assert "over the limit of 1,000,000" in await capped("compose", head=head, part=item, times=999, tail=tail)
    assert "at most 1000 items" in await capped("compose", head=head, part=item[9_999:], times=1_000, tail=tail)


async def test_what_a_worker_can_make_the_kernel_keep_is_bounded(capped):
    async def repeat(padding=0, **request):
        return await capped("repeat", request=json.dumps(request), file="large", padding=padding)

    staged = await repeat(kind="stage", data="PADDING", padding=MEBIBYTE // 3 * 4)
    assert staged.startswith("After 64: at most 67,108,864 bytes")
    assert (await repeat(kind="open_file", handle="HANDLE")).startswith("After 16: at most 16 files")
    assert (await repeat(kind="narrow", handle="HANDLE")).startswith("After 255: A call may hold at most 256")


async def test_a_worker_that_is_denied_without_end_is_ended(capped):
    assert "it was denied 50 times" in await capped("insist")


async def test_a_worker_that_reads_no_reply_is_made_to_wait(capped):
    assert "ended with status 7" in await capped("pester")


def bomb():
    """A gzip stream with no end, each kilobyte of which holds a mebibyte."""
    deflater = zlib.compressobj(wbits=31)
    first, later = (deflater.compress(FILLER) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return itertools.chain([first + later * 1_000], itertools.repeat(later * 1_000))


async def test_a_bomb_or_an_endless_page_costs_bounded_memory(capped, cap, site):
    assert await capped("drain", page=site.serve("/small", "a page")) == "whole"
    cap(24)
    endless = site.serve("/endless", itertools.repeat(FILLER))
    for page in (endless, site.serve("/bomb", bomb(), headers={"content-encoding": "gzip"})):
        assert "is too large: a fetch takes at most 32 MiB" in await capped("drain", page=page)


async def test_a_model_that_never_stops_is_cut_off(open_session, site):
    comment = b":" + FILLER[:1_000] + b"\n\n"
    site.serve("/v1/messages", itertools.repeat(comment * 1_000), headers={"content-type": "text/event-stream"})
    session = await open_session(f'[models.main]\napi = "anthropic"\nmodel = "any"\nbase_url = "{site.url}/v1"')
    outcome = await session.run("Go on.")
    assert outcome.status == "failed" and "response is over 67,108,864 bytes" in outcome.reason
    assert site.paths == ["/v1/messages"]


async def test_the_calls_past_a_kernels_sixty_four_wait_their_turn(open_session, plugin_table, folder):
    session = await open_session(plugin_table)
    await session.tools()
    scopes = {f"note{number}": trio.CancelScope() for number in range(65)}

    async def linger(name):
        with scopes[name]:
            await session.call("linger", note=name)

    async def running(wanted):
        while len(notes := [note.name for note in folder.glob("note*")]) < wanted:
            await trio.sleep(0.01)
        return notes

    async with trio.open_nursery() as nursery:
        for name in scopes:
            nursery.start_soon(linger, name)
        first, *_ = await running(64)
        await trio.sleep(0.2)
        assert len(await running(64)) == 64
        scopes[first].cancel()
        assert len(await running(65)) == 65
        nursery.cancel_scope.cancel()


async def test_a_turn_runs_eight_calls_at_once(open_session, model, site):
    eight, arrived = threading.Event(), []

    def page(request):
        if len(site.requests) >= 8:
            time.sleep(0.2)
            arrived.append(len(site.requests))
            eight.set()
        eight.wait(60)
        return "a page"

    calls = [Call("fetch", {"url": site.serve(f"/{number}", page)}) for number in range(9)]
    outcome = await (await open_session(model([Turn(calls=calls), "Done."]).route())).run("Fetch them.")
    assert outcome.answer == "Done." and (arrived[0], arrived[-1]) == (8, 9)


@pytest.mark.parametrize("part", ["0,", "[],", '"",', '"\\\\",'])
async def test_a_frame_of_tiny_values_is_refused_before_it_is_parsed(capped, part):
    frame = {"head": '{"kind": "returned", "items": [', "part": part, "tail": "0]}"}
    assert "more than 50,000 values" in await capped("compose", times=15 * MEBIBYTE // len(part), **frame)


async def test_punctuation_in_a_string_is_not_counted_as_values(capped):
    frame = {"head": '{"kind": "returned", "items": [{"text": "', "part": '\\",[{', "tail": '"}]}'}
    assert await capped("compose", times=100_000, **frame) == '",[{' * 100_000


async def test_an_honest_result_with_too_many_values_is_told_to_ask_for_less(capped):
    assert (await capped("crowded")).endswith("more than 50,000 values. Ask for less.")


async def test_what_all_workers_stage_together_is_bounded_and_given_back(monkeypatch):
    monkeypatch.setattr(jobs, "MAX_STAGED_BY_ALL", 10)
    context = SimpleNamespace(kernel=SimpleNamespace(staged=0, state_path=None))
    first, second, third = (jobs.Job(context) for _ in range(3))
    for job in (first, second, third):
        await job.stage(Stage(data=b"abc"))
    with pytest.raises(Refuse, match="together sending over 10 bytes"):
        await third.stage(Stage(data=b"de"))
    assert first.unstage(b"d") == b"abcd"
    await second.close_all()
    assert context.kernel.staged == 0


async def test_what_one_run_adds_to_its_transcript_is_bounded(monkeypatch):
    monkeypatch.setattr(access, "MAX_APPENDED_IN_ALL", 3 * 4_096)
    blobs, job = Mock(), Mock(unstage=lambda data: data)
    blobs.put.return_value = 1
    transcript = access.BlobAccess(blobs, Secrets(), "session", append=("transcript",))
    with pytest.raises(Refuse, match="added 12,288 bytes to its transcript"):
        for _ in range(4):
            await transcript.answer(job, Put(of="transcript", data=b"{}"))
    assert blobs.put.call_count == 3
