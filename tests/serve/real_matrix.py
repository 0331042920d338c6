"""The chat channel against a real Synapse, through a real kernel, with a scripted model."""

import json
from types import SimpleNamespace

import httpx2
import pytest

from lockgate import UsageError
from lockgate.client.chat_channel import Link
from lockgate.serve.channel import checking, messages, pairing
from lockgate.serve.channel.matrix import BATCH, Matrix
from lockgate.serve.channel.state import StateFile
from tests.serve import phone
from tests.serve.synapse import *  # noqa: F403


@pytest.fixture
def world(synapse, account, model, site, folder, policy_file, state, monkeypatch):
    phone.hurry(monkeypatch)
    world = SimpleNamespace(bot=account(), me=account(), agent=phone.Agent(), room=None)
    world.model = model(world.agent)
    world.policy = phone.policy("matrix", synapse, world.bot.token, world.model.route(), site, folder)
    policy_file.write_text(world.policy)
    world.owner = phone.Owner(
        lambda: [one["body"] for one in world.me.messages(world.room, world.bot.id)], policy_file, state
    )
    world.say = lambda body, **content: world.me.say(world.room, body, **content)
    world.asked = lambda: json.dumps(world.model.requests[-1].body["messages"])
    return world


async def pair(world, kernel):
    code = (await pairing.offer(kernel, world.me.id)).code
    (world.room,) = world.me.call("GET", "sync")["rooms"]["invite"]
    world.me.call("POST", f"join/{world.room}", {})
    await world.owner.reads("Send the code")
    world.say(code)
    await world.owner.reads("is paired")


async def test_a_task_is_given_approved_and_answered_over_matrix(world, site):
    owner, agent = world.owner, world.agent
    async with owner.serving() as kernel:
        await pair(world, kernel)
        assert [one.grade for one in await checking.findings(kernel)] == ["ok", "ok"]
        agent.will("It is held.", ("fetch", {"url": site.serve("/page", "The page's text.")}))
        task = world.say("Look it up.")
        _, code = await owner.prompt()
        await owner.reads("It is held.")
        edit = {"m.relates_to": {"rel_type": "m.replace", "event_id": task}, "m.new_content": {"body": f"yes {code}"}}
        world.say(f"yes {code}", **edit)
        await owner.reads("An edit changes nothing")
        assert site.paths == []

    agent.will(f'See {site.url}/page <img src="mxc://localhost/x"> @room')
    prompt = world.me.find(world.room, f"yes {code}”")
    world.say("Yes", **{"m.relates_to": {"m.in_reply_to": {"event_id": prompt}}})
    async with owner.serving() as kernel:
        await owner.reads("See http")
        assert site.paths == ["/page"] and "The page's text." in world.asked()
        sent = world.me.messages(world.room, world.bot.id)
        assert not any(mark in one["formatted_body"] for one in sent for mark in ("http://", "<img"))

        agent.will("Read.")
        upload = world.me.http.post("/media/v3/upload", content=b"Words of a file.").json()["content_uri"]
        world.say("notes.txt", msgtype="m.file", url=upload)
        world.say("Pasted.", format="org.matrix.custom.html", formatted_body="<blockquote>Pasted.</blockquote>")
        world.say("> A quote,\nrun on.\n\nMy words.", **{"m.relates_to": {"m.in_reply_to": {"event_id": task}}})
        await owner.reads("Read.")
        assert all(words in world.asked() for words in ("Words of a file.", "Pasted.", "run on."))
        assert world.asked().count("Look it up.") == 2
        tasks = [one.detail["task"] async for one in kernel.ledger(detail=True) if one.row.kind == "run"]
        assert list(filter(None, tasks)) == ["Look it up.", "My words."]


async def test_a_room_with_a_third_member_is_neither_heard_nor_answered(world, account, folder):
    owner, third = world.owner, account()
    async with owner.serving() as kernel:
        await pair(world, kernel)
        for method, path, body in (
            ("POST", "invite", {"user_id": third.id}),
            ("PUT", "state/m.room.encryption", {"algorithm": "m.megolm.v1.aes-sha2"}),
        ):
            with pytest.raises(httpx2.HTTPStatusError, match="403"):
                world.me.call(method, f"rooms/{world.room}/{path}", body)

        world.bot.call("POST", f"rooms/{world.room}/invite", {"user_id": third.id})
        third.call("POST", f"join/{world.room}", {})
        third.say(world.room, "From a third.")
        world.say("From the owner.")
        await owner.reads("a third account")
        assert world.model.requests == []
        world.agent.will("The digest.")
        await (await kernel.session(folder=folder, job="digest")).run("Any news?", deliver="channel")
        await owner.until(lambda: any("cannot send" in line for line in owner.log))
        assert "The digest." not in "".join(owner.texts())
        assert (await checking.findings(kernel))[1].grade == "fail"

        third.call("POST", f"rooms/{world.room}/leave", {})
        await owner.reads("The digest.")
        world.bot.call("PUT", f"rooms/{world.room}/state/m.room.encryption", {"algorithm": "m.megolm.v1.aes-sha2"})
        assert "encrypted" in (await checking.findings(kernel))[1].detail
        assert len(world.model.requests) == 1


async def test_a_long_absence_loses_no_message_and_a_resend_shows_once(world, configure):
    client = Matrix(await Link.of(kernel := configure(world.policy)))
    for wrong in (None, "me", world.bot.id):
        with pytest.raises(UsageError):
            await pairing.offer(kernel, wrong)
    assert StateFile(kernel.state).read() is None
    world.room = await client.open_chat(world.me.id)
    world.me.call("POST", f"join/{world.room}", {})
    _, cursor = await client.receive(world.room, "")
    said = [f"Message {number}." for number in range(2 * BATCH + 5)]
    for words in said:
        world.say(words)
    assert [one.words for one in (await client.receive(world.room, cursor))[0]] == said

    for message in [messages.notice("Once.")] * 2:
        await client.send(world.room, message)
    assert len(world.owner.texts()) == 1

    assert await client.fault(world.room, world.me.id) is None
    world.me.call("POST", f"rooms/{world.room}/leave", {})
    assert "has left" in await client.fault(world.room, world.me.id)
