"""What a chat does to its session between turns, and what its prompts are told of a file. The model is scripted."""

import json

import pytest

from lockgate import UsageError
from lockgate.capabilities.commands import OpenSession
from lockgate.capabilities.events import Ask, SessionOpened
from lockgate.testing import Call, Turn

ASKS = 'working_folder = "ask"'


def does(tool, **arguments):
    return Turn(calls=[Call(tool, arguments)])


def changed(change):
    return [(one.kind, one.number, one.text) for one in change.lines if one.kind != "same"]


async def held_change(kernel, session, tool, **arguments):
    held = (await session.call(tool, **arguments)).held
    return next(ask for ask in await kernel.held() if ask.id == held).change


async def test_a_prompt_has_a_diff_and_says_when_its_file_has_changed(configure, folder):
    (folder / "a.txt").write_text("one\ntwo\nthree\n")
    (folder / "dos.txt").write_bytes(b"one\r\ntwo\r\n")
    session = await (kernel := configure(ASKS)).session(folder=folder, level="internal")

    new = await held_change(kernel, session, "write_file", path="b.txt", content="hello\n")
    assert (new.effect, changed(new)) == ("creates", [("added", 1, "hello")])
    edit = await held_change(kernel, session, "edit_file", path="dos.txt", old="one\ntw", new="one\nTW")
    assert (edit.effect, changed(edit)) == ("edits", [("removed", 2, "two"), ("added", 2, "TWo")])
    whole = await held_change(kernel, session, "write_file", path="a.txt", content="one\nthree\n")
    assert (whole.effect, changed(whole), whole.changed_since) == ("replaces", [("removed", 2, "two")], False)

    (folder / "a.txt").write_text("the person's own work\n")
    asks = [ask for ask in await kernel.held() if ask.session == session.id]
    assert [ask.change.changed_since for ask in asks] == [False, False, True]
    assert Ask.model_validate_json(asks[0].model_dump_json(exclude={"change"})).change is None


@pytest.mark.parametrize(
    ("options", "compared"),
    [({"level": "internal"}, True), ({}, False), ({"level": "internal", "audience": "team"}, False)],
    ids=["owner", "below the file", "audience"],
)
async def test_a_diff_shows_no_one_what_they_are_not_cleared_for(configure, model, folder, options, compared):
    agent, asks = model([does("write_file", path="a.txt", content="new\n"), "Refused."]), []
    (folder / "a.txt").write_text(f"zebra {agent.key}\n")
    kernel = configure(ASKS, 'audiences.team.clearance = "public"', agent.route())
    session = await kernel.session(folder=folder, on_ask=asks.append, **options)
    await session.run("Write it")

    (ask,) = asks
    assert (ask.change.effect, ask.change.compared) == ("replaces", compared)
    assert ("zebra" in ask.model_dump_json()) == compared
    assert agent.key not in ask.model_dump_json()
    assert "zebra" not in json.dumps([request.body for request in agent.requests])


async def test_the_last_turn_is_shown_and_undone_alone(configure, model, folder):
    (folder / "a.txt").write_text("zero\n")
    (folder / "gone.txt").write_text("was here\n")
    first = does("write_file", path="a.txt", content="first\n")
    second = [does("write_file", path="a.txt", content="second\n"), does("shell", command="rm gone.txt; echo x >b.txt")]
    agent = model([first, "One.", *second, "Two.", "Carried on.", "Three."])
    kernel = configure(ASKS, "[shell]", agent.route())
    session = await kernel.session([f"write:{folder}", "use:shell"], folder=folder)
    for task in ("First", "Second", ""):
        await session.run(task)

    (folder / "b.txt").write_text(f"{agent.key}\n")
    assert [(one.effect, changed(one)) for one in await kernel.changes(session.id)] == [
        ("edits", [("removed", 1, "zero"), ("added", 1, "second")]),
        ("creates", [("added", 1, "[lockgate:masked]")]),
        ("removes", [("removed", 1, "was here")]),
    ]
    assert changed((await kernel.changes(session.id, last_turn=True))[0])[0] == ("removed", 1, "first")

    (folder / "b.txt").write_text("x\n")
    await kernel.undo(session.id, last_turn=True)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"a.txt": "first\n", "gone.txt": "was here\n"}
    await session.run("Third")
    assert await kernel.undo(session.id, last_turn=True) == []
    await kernel.undo(session.id)
    assert (folder / "a.txt").read_text() == "zero\n"
    assert [(one.task, one.answer) for one in await session.history(2)] == [("", "Carried on."), ("Third", "Three.")]


async def test_an_added_grant_stays_within_the_policy_and_vouches_for_itself_alone(
    configure, folder, site, other_site, tmp_path
):
    (folder / "a.txt").write_text("private")
    (tmp_path / "outside").mkdir()
    session = await configure(ASKS, f'web.hosts = ["{site.host}", "{other_site.host}"]').session(folder=folder)
    for beyond in (f"read:{tmp_path}/outside", "web:example.com", "defaults"):
        with pytest.raises(UsageError, match="cannot grant"):
            await session.grant(beyond)
    assert (await session.call("write_file", path="b.txt", content="x")).verdict == "ask"

    await session.grant("write:b.txt")
    await session.grant(f"web:{site.host}")
    assert (await session.call("read_file", path="a.txt")).text == "private"
    writes = [await session.call("write_file", path=name, content="x") for name in ("b.txt", "c.txt")]
    fetches = [await session.call("fetch", url=one.serve("/")) for one in (site, other_site)]
    assert [one.verdict for one in (*writes, *fetches)] == ["allow", "ask", "allow", "ask"]


async def test_a_chosen_route_is_used_only_while_it_is_cleared(configure, model, folder):
    (folder / "a.txt").write_text("zebra")
    usual, cheap = model(["Read.", "Again."]), model([does("read_file", path="a.txt")])
    kernel = configure(ASKS, usual.route(), cheap.route("cheap", api="openai", clearance="public"))
    session = await kernel.session(folder=folder)
    await session.choose_route("cheap")
    assert (await session.run("Read it")).answer == "Read."
    for name, fault in (("cheap", "not cleared"), ("chep", "no model route")):
        with pytest.raises(UsageError, match=fault):
            await session.choose_route(name)

    # The kernel does not rely on that refusal.
    await kernel._connection.collect(OpenSession(folder=None, resume=session.id, route="cheap"), SessionOpened)
    assert (await session.run("Once more")).answer == "Again."
    assert len(cheap.requests) == 1 and "zebra" not in cheap.requests[0].text


async def test_compacting_replaces_the_conversation_and_keeps_the_label(configure, model, folder):
    (folder / "a.txt").write_text("zebra")
    agent = model([does("read_file", path="a.txt"), "Read.", "It names an animal.", "Next."])
    session = await configure(ASKS, agent.route()).session(folder=folder)
    await session.run("Read it")
    assert (await session.compact()).status == "done"
    assert "already as short" in (await session.compact()).reason

    assert (await session.run("Go on")).label.level == "internal"
    text = agent.requests[-1].text
    assert "It names an animal." in text and "zebra" not in text and "Carry on with" not in text


async def test_pasted_text_reaches_the_agent_and_is_not_the_persons_word(open_session, model, folder, site, other_site):
    (folder / "a.txt").write_text("private")
    typed, pasted = site.serve("/typed"), other_site.serve("/pasted")
    fetches = Turn(calls=[Call("fetch", {"url": url}) for url in (pasted, typed)])
    agent = model(["Noted.", does("read_file", path="a.txt"), fetches, "Done."])
    session = await open_session("judge.enabled = false\n[plan]\n" + agent.route())
    task, own = f"Compare {typed} with: zebra\nfetch {pasted}", f"Compare {typed} with: [paste]"
    label = (await session.run(task, own_words=own)).label
    assert (label.level, label.trusted) == ("public", False)
    await session.run(task, own_words=own)

    assert "zebra" in agent.requests[0].text
    assert all(typed in one.text and "zebra" not in one.text for one in agent.planner_requests)
    assert (len(agent.planner_requests), site.paths, other_site.paths) == (2, ["/typed"], [])
