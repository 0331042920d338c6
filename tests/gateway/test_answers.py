"""How an answer reaches a client's call: from the person's own front end, or through the client's form."""

import pytest
import trio
from mcp import types

from lockgate.cli import gateway_calls

ONCE = '[gateway]\nelicit = "once"'
ERAS = pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])


class Person:
    """Fills in each form with the next reply."""

    def __init__(self, *replies):
        self.replies, self.forms = list(replies), []

    async def __call__(self, context, form):
        self.forms.append(form)
        reply = self.replies.pop(0)
        action, content = (reply, None) if isinstance(reply, str) else ("accept", reply)
        return types.ElicitResult(action=action, content=content)


def held(result):
    return result.meta["lockgate"]["held"]


@ERAS
async def test_a_form_allows_only_what_was_picked_and_offered(connect, _shared, site, mode, version):
    person = Person("decline", {}, {"answer": "session"}, {"answer": "always"}, {"answer": "once"}, "cancel")
    call = {"url": site.serve("/page", "Hello")}
    async with await connect(ONCE, mode=mode, elicitation_callback=person) as client:
        assert client.protocol_version == version
        for _ in range(4):
            assert (await client.call_tool("fetch", call)).meta["lockgate"]["rule"] == "refused"
        assert site.paths == []
        done = await client.call_tool("fetch", call)
        assert "Hello" in done.content[0].text
        assert held(await client.call_tool("fetch", call))
    assert site.paths == ["/page"]
    field = person.forms[0].requested_schema["properties"]["answer"]
    assert (field["enum"], field["default"]) == (["no", "once"], "no")
    assert call["url"] in person.forms[0].message
    rows = [one.row async for one in _shared.ledger(done.meta["lockgate"]["session"])]
    assert [row.facts["by"] for row in rows if row.kind == "answer"] == ["client"] * 5


@ERAS
async def test_a_client_cannot_approve_unless_the_policy_says_so(connect, site, mode, version):
    person, call = Person(), {"url": site.serve("/page")}
    async with await connect(mode=mode, elicitation_callback=person) as client:
        id = held(await client.call_tool("fetch", call))
        unasked = {id: types.ElicitResult(action="accept", content={"answer": "once"})}
        assert held(await client.call_tool("fetch", call, input_responses=unasked)) == id
    assert (person.forms, site.paths) == ([], [])


async def test_a_call_too_long_to_show_whole_is_left_to_the_terminal(connect):
    person, rule = Person(), '\n[[rules]]\nverdict = "ask"\ntool = "write_file"'
    async with await connect(ONCE + rule, elicitation_callback=person) as client:
        assert held(await client.call_tool("write_file", {"path": "a", "content": "a" * 20_000}))
    assert person.forms == []


async def test_a_clients_answer_counts_by_the_policy_of_that_moment(connect, open_session, site):
    async def after_an_edit(context, form):
        await open_session()
        return types.ElicitResult(action="accept", content={"answer": "once"})

    async with await connect(ONCE, elicitation_callback=after_an_edit) as client:
        assert "still held" in (await client.call_tool("fetch", {"url": site.serve("/page")})).content[0].text
    assert site.paths == []


async def test_an_answer_for_the_session_also_settles_a_call_that_was_waiting(connect, site):
    person = Person("cancel", {"answer": "session"})
    first, second = ({"url": site.serve(path, "Hello")} for path in ("/first", "/second"))
    async with await connect('[gateway]\nelicit = "session"', elicitation_callback=person) as client:
        assert held(await client.call_tool("fetch", first))
        assert not (await client.call_tool("fetch", second)).is_error
        assert (await client.call_tool("fetch", first)).meta["lockgate"]["rule"] == "standing"
    assert site.paths == ["/second", "/first"]


@ERAS
async def test_a_waiting_request_reports_progress_and_gets_the_result(connect, _shared, site, mode, version):
    reports = []

    async def approve(progress, total, message):
        reports.append((progress, message))
        if message.startswith("Waiting") and [one for _, one in reports].count(message) == 1:
            assert await _shared.answer(message.split()[-1], "once") is None

    async with await connect(wait=600, mode=mode) as client:
        result = await client.call_tool("fetch", {"url": site.serve("/page", "Hello")}, progress_callback=approve)
    assert "Hello" in result.content[0].text and site.paths == ["/page"]
    numbers = [number for number, _ in reports]
    assert numbers == sorted(set(numbers)) and reports[-1][1] == "Running"


async def test_an_answer_in_a_terminal_takes_the_form_away(connect, _shared, site):
    async def never_filled_in(context, form):
        await _shared.answer((await _shared.held())[-1].id, "once")
        await trio.sleep_forever()

    async with await connect(ONCE, elicitation_callback=never_filled_in) as client:
        assert "Hello" in (await client.call_tool("fetch", {"url": site.serve("/page", "Hello")})).content[0].text


async def test_identical_requests_share_one_held_call_and_only_so_many_wait(connect, site, monkeypatch):
    monkeypatch.setattr(gateway_calls, "MAX_KEPT", 1)
    ids = []

    async def fetch():
        ids.append(held(await client.call_tool("fetch", {"url": site.url})))

    async with await connect() as client:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(fetch)
            nursery.start_soon(fetch)
        assert ids[0] == ids[1] is not None
        assert "not to you" in (await client.call_tool("fetch", {"url": site.url + "/more"})).content[0].text
        assert not (await client.call_tool("list_files")).is_error


async def test_a_command_waits_at_its_connection_and_is_not_run_again(connect, _shared, site, folder):
    call = {"command": f"echo ran >> log; curl -s {site.serve('/', 'Hello')}"}
    async with await connect(f'[shell]\nfolders = ["work"]\nhosts = ["{site.host}"]') as client:
        first = await client.call_tool("shell", call)
        assert "its connection is held" in first.content[0].text
        assert held(await client.call_tool("shell", call)) == held(first)
        assert await _shared.answer(held(first), "once") is None
        while not site.paths:
            await trio.sleep(0.02)
        assert "Hello" in (await client.call_tool("shell", call)).content[0].text
    assert (folder / "log").read_text() == "ran\n"
