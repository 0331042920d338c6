"""What the state folder keeps, and what it forgets."""

import os
import signal
import socket
import sqlite3

import pytest
import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

import lockgate
from lockgate.capabilities.beacon import dashboard_beacon
from lockgate.capabilities.chain import Verifier
from lockgate.testing import Call, Turn


async def rows(kernel, session=None):
    return [entry async for entry in kernel.ledger(session, detail=True)]


async def test_a_forgotten_session_leaves_no_content_and_the_chain_still_verifies(
    open_session, configure, model, folder, site
):
    (folder / "heron").write_text("heron")
    moves = [Call("read_file", {"path": "heron"}), Call("write_file", {"path": "heron", "content": "heron 2"})]
    moves += [Call("fetch", {"url": site.url + "/heron"}), Call("delegate", {"task": "heron", "grants": []})]
    scripted = model([Turn(calls=moves), "heron", "heron"])
    session = await open_session("judge.enabled = false" + scripted.route())
    (held,) = (await session.run("heron")).held
    kernel = configure("")
    assert "heron" in repr(await rows(kernel, session.id))
    assert "heron" not in repr([entry.row for entry in await rows(kernel, session.id)])

    child, parent = await kernel.forget(session.id[:9])
    assert parent == session.id
    for id in (child, parent):
        (info,) = await kernel.sessions(session=id)
        assert (info.forgotten, info.label.level) == (True, "internal")
        assert "heron" not in repr([info, await rows(kernel, id)])
        assert not os.path.exists(f"{kernel.state}/keys/{id}")
    assert held not in [ask.id for ask in await kernel.held()]
    for attempt in (lambda: kernel.session(resume=parent), lambda: kernel.undo(parent)):
        with pytest.raises(lockgate.LockgateError, match="forgotten"):
            await attempt()
    verifier = Verifier(Ed25519PublicKey.from_public_bytes(bytes.fromhex(kernel.ledger_key)))
    last = await kernel.checkpoint()
    for entry in await rows(kernel):
        verifier.add(entry.row)
    assert (verifier.signed, verifier.head) == (last.seq, last.hash)


async def test_retention_forgets_only_what_is_old(start, state):
    kernel = await start("")
    old, recent = [(await kernel.session()).id for _ in range(2)]
    with sqlite3.connect(state / "state.db") as database:
        database.execute("UPDATE sessions SET updated = '2001-01-01' WHERE id = ?", [old])
    kernel = await start("ledger.keep_days = 30")
    assert {one.session: one.forgotten for one in await kernel.sessions()} == {old: True, recent: False}


async def test_a_call_whose_waiting_kernel_was_killed_can_still_be_approved(start, site):
    async def die(ask):
        os.kill(first.pid, signal.SIGKILL)
        await trio.sleep_forever()

    first, second = [await start(f'web.hosts = ["{site.host}"]') for _ in range(2)]
    with pytest.raises(lockgate.LockgateError, match="stopped unexpectedly"):
        await (await first.session(level="internal", on_ask=die)).call("fetch", url=site.serve("/a"))
    await trio.to_thread.run_sync(os.waitid, os.P_PID, first.pid, os.WEXITED | os.WNOWAIT)
    (ask,) = await second.held()
    assert (await second.answer(ask.id, "once")).verdict == "allow"
    assert site.paths == ["/a"]


async def test_sessions_can_be_searched_and_filtered(open_session, configure, folder):
    quiet, stopped = await open_session(), await open_session()
    await quiet.call("list_files")
    await stopped.call("read_file", path="..")
    kernel = configure("")

    async def found(**filters):
        return [one.session for one in await kernel.sessions(search=str(folder).upper(), **filters)]

    assert sorted(await found()) == sorted([quiet.id, stopped.id])
    assert (await found(stopped=True), await found(level="internal")) == ([stopped.id], [quiet.id])
    assert await found(offset=1) == (await found())[1:]


async def test_a_search_reads_past_a_page_of_rows_and_keeps_sessions_apart(open_session, configure, folder):
    words = {"Straße": 70, 'say"so': 130, "back\\slash": 70, "Plain": 0}
    sessions = {word: await open_session() for word in words}
    for word, session in sessions.items():
        for path in [f"first-of-{session.id}", *["filler"] * words[word], word]:
            await session.call("no_such_tool", path=path)

    async def found(search):
        return [one.session for one in await configure("").sessions(search=f"{folder} {search}")]

    for word, session in sessions.items():
        assert await found(word.upper()) == await found(f"{word} first-of-{session.id}") == [session.id]
    assert await found("no_such_tool") == [session.id for session in reversed(sessions.values())]
    assert await found("Straße Plain") == await found("arguments") == []


async def test_a_draft_policy_shows_what_it_would_flip_and_changes_nothing(configure, site):
    web = f'web.hosts = ["{site.host}"]\n'
    kernel = configure(web)
    session = await kernel.session(level="internal")
    held = await session.call("fetch", url=site.url)
    replayed, (flip,) = await kernel.try_policy(web + f'hosts."{site.host}".vouched = true', last=1)
    assert (replayed, flip.call, flip.before.verdict, flip.after.verdict) == (1, held.call, "ask", "allow")
    assert await kernel.try_policy(web + "# a comment", last=1) == (1, [])
    with pytest.raises(lockgate.UsageError, match="did you mean 'web'"):
        await kernel.try_policy("wbe = 1")
    assert ((await session.call("fetch", url=site.url)).verdict, site.paths) == ("ask", [])


async def test_no_grant_reaches_a_port_that_a_dashboard_has_marked(call, site):
    with socket.socket(socket.AF_UNIX) as beacon:
        beacon.bind(dashboard_beacon(site.server.server_port))
        beacon.listen(0)
        for _ in range(3):
            assert "dashboard" in (await call("fetch", url=site.serve("/a"))).text
    assert site.paths == []
    assert not (await call("fetch", url=site.serve("/a", "page"))).error
