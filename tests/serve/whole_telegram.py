"""`lockgate serve` and its chat channel from end to end, with a stand-in for Telegram and a scripted model."""

import json
import os
import re
import signal
import subprocess
import threading

import pytest
import trio

import lockgate
from lockgate import LockgateError
from lockgate.serve.channel import checking, pairing, working
from lockgate.serve.channel.quoting import BAR
from lockgate.serve.channel.state import StateFile
from lockgate.testing import Fault
from tests.cli.conftest import COMMAND, person  # noqa: F401
from tests.manual import ROOT, blocks
from tests.serve import phone
from tests.serve.telegram_fixtures import *  # noqa: F403
from tests.serve.telegram_fixtures import asked, pair
from tests.serve.telegram_stand_in import OWNER, STRANGER, TOKEN


async def test_only_the_paired_account_is_heard_and_only_in_its_own_words(telegram, owner, agent, site):
    async with owner.serving() as kernel:
        code = (await pairing.offer(kernel, None)).code
        telegram.say("Before pairing.")
        telegram.say(code, user=STRANGER, chat={"id": -5, "type": "group"})
        telegram.say(code, user=STRANGER, forward_origin={"type": "hidden_user"})
        telegram.say(f"{code[:4]} {code[4:]}")
        telegram.say(code, user=STRANGER)
        telegram.say("From a stranger.", user=STRANGER)
        telegram.say("In a group.", chat={"id": -5, "type": "group"})
        telegram.deliver({"message": {"message_id": "malformed"}}, {"edited_message": telegram.message("An edit.")})
        await owner.reads("An edit changes nothing")

        agent.will(f"See {site.url}/page")
        telegram.say("Remember the heron.")
        assert f"{BAR}See {site.url}/page" in await owner.reads("The agent says")
        assert (await kernel.sessions())[0].label.trusted

        telegram.files["f1"] = b"Words of a file."
        entities = [{"type": "blockquote", "offset": 8, "length": 9}]
        comment = telegram.message("Mine 😀\nA quote.\nMine too.", entities=entities)
        forward = telegram.message(caption="Forwarded.", document={"file_id": "f1"}, forward_origin={"type": "user"})
        telegram.deliver({"message": comment}, {"message": forward})
        await owner.reads("The agent says")
        assert all(words in asked(agent) for words in ("heron", "A quote.", "Forwarded.", "Words of a file."))
        (session,) = await kernel.sessions()
        assert not session.label.trusted

        telegram.say("/new")
        telegram.say("Afresh.")
        await owner.reads("The agent says")
        assert "heron" not in asked(agent)
        tasks = [one.detail["task"] async for one in kernel.ledger(detail=True) if one.row.kind == "run"]
        assert [task.split() for task in tasks] == [
            ["Remember", "the", "heron."],
            ["Mine", "😀", "Mine", "too."],
            ["Afresh."],
        ]
        assert [one.grade for one in await checking.findings(kernel)] == ["ok", "ok"]

        agent.will("Never.", Fault(kind="stall"))
        telegram.say("Take long.")
        await owner.until(lambda: "Take long" in asked(agent))
        telegram.say("Stop")
        await owner.reads("Stopped.")
        agent.will("After the stop.")
        telegram.say("Now this.")
        await owner.reads("After the stop.")

    assert {(one["chat_id"], one["link_preview_options"]["is_disabled"]) for one in telegram.sent} == {(OWNER, True)}
    assert "Never." not in "".join(telegram.texts())


async def test_an_answer_from_the_phone_is_bound_to_its_call_and_works_once(telegram, owner, agent, site, folder):
    async with owner.serving() as kernel:
        await pair(kernel, telegram, owner)
        agent.will("It is held.", ("fetch", {"url": site.serve("/page", "The page's text.") + "?q=whole"}))
        telegram.say("Look it up.")
        text, code = await owner.prompt()
        await owner.reads("It is held.")
        assert "/page?q=whole" in text and "http://" not in text

        agent.will("I have read it.")
        telegram.press(f"yes {code}", user=STRANGER)
        telegram.say(f"yes {code}", forward_origin={"type": "user"})
        telegram.say("yes")
        await owner.reads("add its number")
        assert site.paths == []
        telegram.press(f"yes {code}")
        telegram.say(f"yes {code}")
        await owner.reads("used, expired or wrong")
        await owner.reads("I have read it.")
        assert site.paths == ["/page?q=whole"] and "The page's text." in asked(agent)
        assert [one.row.facts["by"] async for one in kernel.ledger() if one.row.kind == "answer"] == ["channel"]

        (file := folder / "notes.txt").write_text("Old.")
        long = ("write_file", {"path": "long.txt", "content": "x" * 5_000})
        agent.will("Two are held.", long, ("write_file", {"path": "notes.txt", "content": "New."}))
        telegram.say("Write them.")
        (_, too_long), (text, code) = await owner.prompt("too long to show"), await owner.prompt()
        assert "replaces" in text and f"{BAR}New." in text
        await owner.reads("Two are held.")
        assert all(one not in asked(agent) for one in (code, too_long, TOKEN))
        telegram.say(f"yes {too_long}")
        await owner.reads("only at the computer")
        file.write_text("Changed at the computer.")
        telegram.say(f"yes {code}")
        await owner.reads("changed since it was shown")
        assert file.read_text() == "Changed at the computer."
        telegram.say(f"no {too_long}")
        telegram.say(f"Yes {(await owner.prompt())[1]}.")
        await owner.until(lambda: file.read_text() == "New.")
        await owner.until(lambda: not StateFile(kernel.state).read().replies)
        assert await kernel.held() == [] and not (folder / "long.txt").exists()


async def test_what_is_above_the_clearance_is_withheld_from_the_phone(telegram, owner, agent, folder):
    async with owner.serving() as kernel:
        await pair(kernel, telegram, owner)
        copy = ("write_file", {"path": "secret/copy.txt", "content": "91,000"})
        agent.will("It is 91,000.", ("read_file", {"path": "secret/pay.txt"}), copy)
        telegram.say("What does Ann earn?")
        await owner.reads("cannot be shown or approved here")
        await owner.reads("its answer is above this chat's clearance")

        job = await kernel.session(folder=folder, job="digest")
        agent.will("Nothing new.")
        await job.run("Any news?", deliver="channel")
        assert "for the job digest" in await owner.reads("Nothing new.")
        agent.will("It is 91,000.", ("read_file", {"path": "secret/pay.txt"}))
        await job.run("And Ann?", deliver="channel")
        await owner.reads("The job digest has ended")
    assert not any(word in json.dumps(telegram.sent) for word in ("91,000", "pay.txt", "copy.txt"))


async def test_a_crash_a_cut_and_a_repeat_lose_nothing_and_repeat_no_effect(
    telegram, owner, agent, site, policy, policy_file
):
    policy_file.write_text(policy.replace('"fetch", ', ""))
    with pytest.RaisesGroup(LockgateError, flatten_subgroups=True):
        async with owner.serving() as kernel:
            await pair(kernel, telegram, owner)
            agent.will("Fetched once.", ("fetch", {"url": site.serve("/effect", "The result.")}), Fault(kind="stall"))
            task = telegram.say(f"Fetch {site.url}/effect")
            telegram.deliver({"message": task})
            await owner.until(lambda: len(agent.model.requests) == 2)
            os.kill(kernel.pid, signal.SIGKILL)
            await trio.sleep_forever()

    telegram.deliver({"message": task})
    telegram.say("Sent while it was down.")
    telegram.faults = {"getUpdates": ["cut", (502, b"")], "sendMessage": ["cut", (500, b"")]}
    async with owner.serving() as kernel:
        await owner.reads("goes on with your task")
        await owner.reads("Fetched once.")
        await owner.reads("Fetched once.")
        assert asked(agent).count(f"Fetch {site.url}") == asked(agent).count("while it was down") == 1
        assert site.paths == ["/effect"] and len(agent.model.requests) == 4

        agent.will("Never.", Fault(kind="stall"))
        telegram.say("Take long.")
        await owner.until(lambda: "Take long" in asked(agent))
        assert StateFile(kernel.state).remove()
        while (await kernel.sessions())[0].status == "running":
            await trio.sleep(0.05)
    assert TOKEN not in "".join(owner.log)


async def test_a_restart_after_an_approval_finishes_the_task_without_repeating_the_call(telegram, owner, agent, site):
    async with owner.serving() as kernel:
        await pair(kernel, telegram, owner)
        agent.will("It is held.", ("fetch", {"url": site.serve("/effect", "The result.")}))
        telegram.say("Fetch it.")
        _, code = await owner.prompt()
        await owner.reads("It is held.")
        agent.will("Finished.", Fault(kind="stall"))
        approval = telegram.say(f"yes {code}")
        await owner.until(lambda: "The result." in asked(agent))
    telegram.deliver({"message": approval})
    async with owner.serving():
        await owner.reads("Finished.")
    assert site.paths == ["/effect"]


@pytest.mark.parametrize("restart_first", [False, True])
async def test_a_task_that_was_stopped_is_not_taken_up_by_a_restart(telegram, owner, agent, site, restart_first):
    async def stop(kernel):
        telegram.say("stop")
        await owner.reads("Stopped.")
        while (await kernel.sessions())[0].status == "running":
            await trio.sleep(0.05)

    async with owner.serving() as kernel:
        await pair(kernel, telegram, owner)
        agent.will("It is held.", ("fetch", {"url": site.serve("/effect", "The result.")}))
        telegram.say("Fetch it.")
        _, code = await owner.prompt()
        await owner.reads("It is held.")
        agent.will("Never.", *[Fault(kind="stall")] * 2)
        telegram.say(f"yes {code}")
        await owner.until(lambda: len(agent.model.requests) == 3)
        if not restart_first:
            await stop(kernel)
    if restart_first:
        async with owner.serving() as kernel:
            await owner.until(lambda: len(agent.model.requests) == 4)
            await stop(kernel)
    agent.will("Something else.")
    async with owner.serving():
        telegram.say("Another task.")
        await owner.reads("Something else.")
    assert len(agent.model.requests) == 4 + restart_first and "Another task." in asked(agent)


async def test_a_schedules_held_call_and_answer_reach_the_phone(
    telegram, owner, agent, site, policy, policy_file, state
):
    schedule = f'schedules.news = {{ task = "?", grants = ["web:{site.host}"], every = "1d", deliver = "channel" }}'
    agent.will("It is held.", ("fetch", {"url": site.serve("/news", "The news.")}))
    async with owner.serving() as kernel:
        await pair(kernel, telegram, owner)
        policy_file.write_text(f"{schedule}\n{policy}")
        command = [COMMAND, "schedules", "run", "news", "--policy", policy_file, "--state", state]
        await trio.run_process(command, check=False)
        _, code = await owner.prompt("Lockgate asks (job news)")
        await owner.reads("It is held.")
        agent.will("Here is the news.")
        telegram.press(f"yes {code}")
        assert "for the job news" in await owner.reads("Here is the news.")
        assert site.paths == ["/news"]

        policy_file.write_text(schedule)
        assert [(one.name, one.grade) for one in await checking.findings(kernel)] == [("news", "fail")]


async def test_a_delegates_held_call_is_answered_from_the_phone(telegram, owner, agent, site):
    async with owner.serving() as kernel:
        await pair(kernel, telegram, owner)
        fetch = ("fetch", {"url": site.serve("/page", "The page's text.")})
        agent.will("It is held.", ("delegate", {"task": "Fetch it.", "grants": [f"web:{site.host}"]}), fetch)
        telegram.say("Have it looked up.")
        _, code = await owner.prompt()
        await owner.reads("It is held.")
        (ask,) = await kernel.held()
        assert ask.session != ask.task
        agent.will("It has been read.")
        telegram.say(f"yes {code}")
        await owner.reads("It has been read.")
        assert site.paths == ["/page"] and "The page's text." in asked(agent) and "Have it looked" in asked(agent)


@pytest.mark.parametrize("deliver", ["channel", None])
async def test_a_job_of_another_process_is_answered_from_the_phone_and_goes_on(
    telegram, owner, agent, site, folder, policy_file, state, deliver
):
    async with owner.serving() as kernel:
        await pair(kernel, telegram, owner)
    async with lockgate.start(policy_file, state) as other:
        for _ in range(2):
            agent.will("It is held.", ("fetch", {"url": site.serve("/news", "The news.")}))
            await (await other.session(folder=folder, job="digest")).run("Any news?", deliver=deliver)

    async with owner.serving() as kernel:
        _, code = await owner.prompt("Lockgate asks (job digest)")
        agent.will("Here is the digest.")
        telegram.say(f"yes {code}")
        assert "for the job digest" in await owner.reads("Here is the digest.")
        assert site.paths == ["/news"] and "The news." in asked(agent) and await kernel.held() == []
    texts = "".join(telegram.texts())
    assert (texts.count("Lockgate asks"), texts.count("It is held.")) == (1, 2 if deliver else 0)
    assert texts.count("Here is the digest.") == 1


async def test_a_call_is_answered_while_its_task_runs_or_at_the_computer(telegram, owner, agent, site, folder):
    async with owner.serving() as kernel:
        await pair(kernel, telegram, owner)
        agent.will(
            "Fetched meanwhile.",
            ("fetch", {"url": site.serve("/first", "The first page.")}),
            go_on := threading.Event(),
        )
        telegram.say("Fetch it.")
        try:
            telegram.say(f"yes {(await owner.prompt())[1]}")
            await owner.until(lambda: site.paths == ["/first"])
        finally:
            go_on.set()
        await owner.reads("Fetched meanwhile.")
        assert "The first page." in asked(agent) and f"/bot{TOKEN}/sendChatAction" in telegram.paths

        agent.will("It is held.", ("fetch", {"url": site.serve("/second", "The second page.")}))
        telegram.say("And the next.")
        _, code = await owner.prompt()
        await owner.reads("It is held.")
        agent.will("Then I leave it.")
        await kernel.answer((await kernel.held())[0].id, "no", resume=True)
        await owner.reads("Then I leave it.")
        telegram.say(f"yes {code}")
        await owner.reads("nothing was done")

        await (await kernel.session(folder=folder)).call("fetch", url=site.serve("/third", "The third page."))
        telegram.say("held")
        text, code = await owner.prompt()
        assert "/third" in text and "".join(telegram.texts()).count("Lockgate asks") == 3
        telegram.say(f"no {code}")
        await owner.reads("Refused.")
        assert site.paths == ["/first"] and await kernel.held() == []


async def test_a_task_has_the_channels_grants_as_they_are_now(telegram, owner, agent, policy, policy_file, folder):
    def grant(grants):
        policy_file.write_text(policy.replace(f'folder = "{folder}"', f"grants = {json.dumps(grants)}"))

    (folder / "plan.md").write_text("The plan.")
    grant([f"read:{folder}"])
    async with owner.serving() as kernel:
        await pair(kernel, telegram, owner)
        agent.will("First.", ("read_file", {"path": f"{folder}/plan.md"}), ("read_file", {"path": "channel.json"}))
        telegram.say("Read the plan.")
        await owner.reads("First.")
        assert "The plan." in asked(agent) and "inbox" not in asked(agent)

        (folder / "plan.md").write_text("The new plan.")
        grant([])
        agent.will("Second.", ("read_file", {"path": f"{folder}/plan.md"}))
        telegram.say("Read it again.")
        await owner.reads("Second.")
        assert "The new plan." not in asked(agent)

        grant(["use:nothing"])
        telegram.say("And again.")
        await owner.reads("could not be run: cannot grant 'use:nothing'")
        assert (await checking.findings(kernel))[-1].grade == "fail"


async def test_a_long_message_is_taken_for_a_paste_and_a_bad_file_is_named(telegram, owner, agent):
    async with owner.serving() as kernel:
        await pair(kernel, telegram, owner)
        for words, trusted in ((working.LONGEST_AS_TYPED // 5, True), (working.LONGEST_AS_TYPED // 5 + 1, False)):
            telegram.say("Word " * words)
            await owner.reads("Done.")
            assert (await kernel.sessions())[0].label.trusted == trusted

        telegram.files = {"binary": bytes(range(256))}
        for file, size, reason in (
            ("binary", 256, "cannot attach that"),
            ("gone", 256, "its file could not be fetched"),
            ("large", 12 * 2**20, "larger than 11 MB"),
        ):
            telegram.say(caption="Read this.", document={"file_id": file, "file_size": size})
            await owner.reads(reason)
        assert len(agent.model.requests) == 2


async def test_the_manuals_first_example_works_as_typed(person, telegram):  # noqa: F811
    person.model("Hello from home.")
    (token := person.home / ".config/lockgate/bot-token").parent.mkdir(parents=True)
    token.write_text(f"{TOKEN}\r\n")
    person.write_policy("")
    assert "no [channel]" in person.run("phone", "pair").stderr
    owner, command = phone.Owner(telegram.texts, None, None), [COMMAND, "serve"]
    with subprocess.Popen(command, env=person.environment, stdout=subprocess.PIPE, text=True) as served:
        try:
            served.stdout.readline()
            person.write_policy(f'{blocks(ROOT / "docs/phone.md", "toml")[0]}\nurl = "http://{telegram.host}"')
            assert "no phone is paired" in person.run("phone").stdout
            telegram.say(re.search(r"\d{4} \d{4}", person.run("phone", "pair").stdout)[0])
            await owner.reads("is paired")
            telegram.say("Hello?")
            await owner.reads("Hello from home.")
            assert f"paired with the account {OWNER}" in person.run("doctor").stdout
            assert person.run("phone", "unpair").stdout == "Unpaired.\n"
        finally:
            served.terminate()
