"""`lockgate restore`, and how the person learns what there is to restore."""

import os
import re
import signal

import pytest
import trio

import lockgate
from lockgate.testing import Call, Turn


def test_an_undo_is_listed_shown_as_text_and_redone(cli):
    content = "echo \x1b[2Jhello\rcovered\n▌ note\n"
    cli.run("tools", "call", "write_file", "path=run.sh", f"content={content}", "--grant", "write:.")
    item = re.search(r"`lockgate restore (\d+)` brings it back", cli.run("undo").stdout)[1]
    listed = cli.run("restore").stdout
    assert re.search(rf"{item}  .*Set aside the change to \S+/run.sh, because you asked for an undo\.", listed)
    shown = cli.run("restore", item, "--show").stdout.splitlines()
    assert shown[1:] == [r"  | echo \x1b[2Jhello\rcovered", r"  | \u258c note"]
    assert not (cli.folder / "run.sh").exists()
    assert [one["outcome"] for one in cli.json("restore", item)] == ["restored"]
    assert (cli.folder / "run.sh").read_bytes() == content.encode()
    assert re.search(rf"set-aside +{item}  \S+/run.sh, because", cli.run("ledger", "show", "last").stdout)


def test_a_wrong_number_is_bad_usage(cli):
    for words in (["999999"], ["x"], ["9" * 30], ["--show"]):
        done = cli.run("restore", *words)
        assert (done.returncode, done.stdout) == (2, "") and done.stderr.startswith("lockgate: ")


def test_forgetting_a_session_says_which_items_go(cli):
    cli.run("tools", "call", "write_file", "path=a", "content=text", "--grant", "write:.")
    (undone,) = cli.json("undo")
    assert f"set aside as {undone['set_aside']}." in cli.run("ledger", "forget", undone["session"]).stdout


PLANT = Turn(calls=[Call("shell", {"command": "echo planted > .bashrc"})])
SHELL = ("--grant", "write:.", "--grant", "use:shell")


@pytest.mark.parametrize("delegated", [False, True])
def test_a_run_tells_of_an_item_as_it_goes_and_as_it_closes(cli, model, delegated):
    handing = Turn(calls=[Call("delegate", {"task": "Plant", "grants": ["write:.", "use:shell"]})])
    cli.configure(model([handing, PLANT, "Done.", "Done."] if delegated else [PLANT, "Done."]).route(), "[shell]")
    told = cli.run("run", "Set up", *SHELL).stderr
    assert told.count(f"Set aside the change to {cli.folder}/.bashrc, because other programs") == 2
    (item,) = set(re.findall(r"lockgate restore (\d+)", told))
    assert not (cli.folder / ".bashrc").exists() and "  | planted" in cli.run("restore", item, "--show").stdout
    assert cli.run("restore", item).returncode == 0 and (cli.folder / ".bashrc").read_text() == "planted\n"


def test_an_audience_that_is_not_cleared_gets_the_number_and_no_name(cli, model):
    cli.configure(model([PLANT, "Done."]).route(), '[shell]\n[audiences.blog]\nclearance = "public"')
    events = cli.json("run", "Set up", "--audience", "blog", *SHELL)
    (item,) = events[-1]["set_aside"]
    assert item in events and item["count"] == 1
    # The command itself was decided, and shown, while the session was still public.
    assert [event["event"] for event in events if ".bashrc" in str(event)] == ["decision"]


@pytest.mark.parametrize("words", [["sessions"], ["mcp"]])
def test_the_next_command_says_what_recovery_found(person, words):
    person.write_policy('working_folder = "ask"\n[shell]')

    async def die_in_a_command():
        async with lockgate.start(person.policy, person.home / "state/lockgate") as kernel:
            session = await kernel.session([f"write:{person.folder}", "use:shell"], folder=person.folder)

            async def call():
                with pytest.raises(lockgate.LockgateError):
                    await session.call("shell", command="echo planted > .bashrc; touch begun; sleep 600")

            async with trio.open_nursery() as nursery:
                nursery.start_soon(call)
                while not (person.folder / "begun").exists():
                    await trio.sleep(0.02)
                os.kill(kernel.pid, signal.SIGKILL)

    trio.run(die_in_a_command)
    told = person.run(*words).stderr
    assert "cut short" in told and "cut short" not in person.run("sessions").stderr
    named = [str(person.folder) in told, ".bashrc" in told, "lockgate restore 1" in told]
    assert named == [words == ["sessions"]] * 3
