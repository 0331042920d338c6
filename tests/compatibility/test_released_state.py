"""What a release stored works in today's code. Only the public API and commands are used, and the model is scripted."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys

import psutil
import pytest
import trio

import lockgate
from tests.compatibility.releases import install


async def having_read(kernel, past, folder="docs"):
    session = await kernel.session(folder=past.home / folder)
    assert "May" in (await session.call("read_file", path=str(past.home / "docs/plan.md"))).text
    return session


async def test_the_release_ran_its_own_kernel_and_workers_and_today_runs_others(past, kernel):
    assert past.told["kernel"] == str(past.release.python)
    where = "import lockgate.kernel; print(lockgate.kernel.__file__)"
    assert past.run(past.told["kernel"], "-E", "-P", "-c", where) == f"{past.release.package}/kernel/__init__.py\n"
    assert past.told["worker"] == f"{past.release.package}/workers/__init__.py"

    today = (await (await kernel.session(folder=past.home)).call("origin")).text
    assert today.endswith("/workers/__init__.py") and today != past.told["worker"]


def test_a_commit_that_the_checkout_lacks_is_an_error(tmp_path):
    with pytest.raises(LookupError, match="full history"):
        install("0" * 40, tmp_path)


async def test_a_session_resumes_with_its_history_label_and_grants(past, kernel):
    session = await kernel.session(resume=past.told["talk"])
    assert (session.label.level, session.label.trusted) == ("internal", False)

    assert (await session.run("Are you sure?")).answer == "In May."
    request = next(one for one in reversed(past.model.requests) if one.tools)
    assert all(words in request.text for words in ("When is the launch?", "The launch is in May.", "Are you sure?"))
    assert (await session.call("read_file", path="plan.md")).verdict == "allow"
    assert (await session.call("write_file", path="plan.md", content="")).verdict == "deny"


async def test_every_session_is_listed_as_it_was_and_a_forgotten_one_stays_forgotten(past, kernel):
    listed = {one.session: [one.status, one.task, one.label.level, one.forgotten] for one in await kernel.sessions(500)}
    # The release's status did not follow the calls that wait.
    waiting = {ask.session for ask in await kernel.held()}
    for id, (status, *rest) in past.told["sessions"].items():
        assert listed[id] == ["held" if id in waiting else status.replace("held", "done"), *rest]
    (forgotten,) = (id for id, (*_, is_forgotten) in past.told["sessions"].items() if is_forgotten)
    with pytest.raises(lockgate.LockgateError):
        await kernel.session(resume=forgotten)


async def test_a_held_call_is_approved_and_performed_once(past, kernel):
    site, id = past.sites["held"], past.told["held"]
    (held,) = (one for one in await kernel.held() if one.id == id)
    assert (held.tool, held.arguments["url"], site.paths) == ("fetch", f"{site.url}/page", [])

    assert "A page." in (await kernel.answer(id, "once")).text
    with pytest.raises(lockgate.LockgateError):
        await kernel.answer(id, "once")
    assert site.paths == ["/page"]


async def test_standing_answers_cover_the_calls_that_they_were_given_for_until_revoked(past, kernel):
    async def verdicts():
        fetcher, writer = await having_read(kernel, past), await having_read(kernel, past, "asking")
        fetched = await fetcher.call("fetch", url=f"{past.sites['always'].url}/page")
        return fetched.verdict, (await writer.call("write_file", path="a.md", content="Two.")).verdict

    assert sorted(one.id for one in await kernel.standing()) == sorted(past.told["standing"])
    assert await verdicts() == ("allow", "allow")
    for id in past.told["standing"]:
        await kernel.revoke(id)
    assert await verdicts() == ("ask", "ask")


async def test_a_note_is_recalled_with_its_writers_label(past, kernel):
    result = await (await kernel.session(folder=past.home)).call("recall", query="dentist")
    assert "The dentist is on Friday." in result.text
    assert (result.label.level, result.label.trusted) == ("internal", False)


@pytest.mark.parametrize("path", ["docs/pay.md", "out/pay-summary.md"], ids=["set by the owner", "left by a write"])
async def test_a_file_keeps_its_label(past, kernel, path):
    result = await (await kernel.session(folder=past.home)).call("read_file", path=path)
    assert (result.label.level, "hr" in result.label.topics) == ("confidential", True)


async def test_a_server_is_still_pinned(kernel):
    assert [(one.server, one.state) for one in await kernel.pins()] == [("stand-in", "same")]


async def test_written_files_are_undone(past, kernel):
    drafts = past.home / "drafts"
    assert (drafts / "letter.md").read_text() == "The agent's letter.\n"

    undone = {one.path: one.outcome for one in await kernel.undo(past.told["writer"])}
    assert undone == {f"{drafts}/letter.md": "restored", f"{drafts}/new/extra.md": "removed"}
    assert {path.name: path.read_text() for path in drafts.iterdir()} == {"letter.md": "My letter.\n"}


async def test_a_command_that_made_a_commit_is_undone_and_the_repository_is_whole(past, kernel):
    assert past.git("log", "--format=%s").split() == ["agent", "first"]

    await kernel.undo(past.told["coder"])
    files = {path.name: path.read_text() for path in (past.home / "repository").glob("*.txt")}
    assert files == {"a.txt": "mine\n", "c.txt": "also mine\n"}
    assert (past.git("log", "--format=%s"), past.git("status", "--porcelain")) == ("first\n", "")
    past.git("fsck", "--strict")


async def test_a_flag_a_move_and_a_draft_are_undone(past, kernel):
    assert [past.mail.subjects(name) for name in ("INBOX", "Drafts", "Trash")] == [[], ["Drafted"], ["Filed"]]

    await kernel.undo(past.told["filer"])
    assert [past.mail.subjects(name) for name in ("INBOX", "Drafts", "Trash")] == [["Filed"], [], ["Drafted"]]
    assert [flags for _, flags in past.mail.messages()] == [set()]


async def test_the_export_verifies_and_todays_ledger_carries_it_on(past, kernel):
    def ledger(*words):
        return past.run(sys.executable, "-m", "lockgate", "ledger", *words, *past.places)

    await having_read(kernel, past)
    ledger("verify", "export.jsonl", "--strict", "--key", kernel.ledger_key, "--checkpoint", "checkpoint.jsonl")
    ledger("verify", "--checkpoint", "checkpoint.jsonl")

    then = [json.loads(line)["hash"] for line in (past.home / "export.jsonl").read_text().splitlines()[1:]]
    now = [entry.row.hash async for entry in kernel.ledger()]
    assert now[: len(then)] == then and len(now) > len(then) > 0
    rows = [entry async for entry in kernel.ledger(past.told["talk"], detail=True)]
    assert any("When is the launch?" in str(entry.detail) for entry in rows)


async def test_a_command_that_the_release_crashed_in_is_reported_and_can_be_undone(past, tmp_path):
    (folder := tmp_path.resolve() / "work").mkdir()
    (folder / "note").write_text("mine")
    command = "command=rm note; echo planted > .profile; touch started; sleep 60"
    words = ["tools", "call", "shell", command, "--grant", "write:.", "--grant", "use:shell", "--state", "../state"]
    with subprocess.Popen([past.release.python, "-m", "lockgate", *words], cwd=folder) as released:
        while not (folder / "started").exists():
            await trio.sleep(0.02)
        psutil.Process(released.pid).children()[0].kill()
    async with lockgate.start(None, tmp_path / "state") as kernel:
        assert f"check them: {folder}/.profile" in kernel.recovered[0].text
        await kernel.undo()
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"note": "mine"}
    assert not list((tmp_path / "state/snapshots").glob("*.baseline"))


async def test_a_copy_of_its_state_is_pruned_only_when_asked_and_still_verifies(past, tmp_path):
    state = shutil.copytree(past.home / "state", tmp_path / "state", ignore=shutil.ignore_patterns("programs"))
    async with lockgate.start(past.policy, state) as kernel:
        assert await kernel.prune() == []
        assert "transcript" in [one.what for one in await kernel.prune(0) if not one.in_use]
    with contextlib.closing(sqlite3.connect(state / "state.db")) as database:
        assert database.execute("PRAGMA freelist_count").fetchone() == (0,)
    places = ["--policy", past.policy, "--state", state]
    subprocess.run([sys.executable, "-m", "lockgate", "ledger", "verify", "--strict", *places], check=True)
