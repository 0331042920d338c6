"""`lockgate chat`, with a scripted model."""

import io
import os
import pty
import re
import signal
import threading

import trio
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.input.typeahead import get_typeahead

from lockgate.cli.keyboard import SECONDS_OF_PAUSE, Keyboard
from lockgate.cli.screen import Screen
from lockgate.testing import Call, Fault, Turn

READ = Turn(calls=[Call("read_file", {"path": "plan.md"})])
WRITE = Turn(calls=[Call("write_file", {"path": "new.md", "content": "text"})])
STALL = Fault(kind="stall", turn=Turn("Let me think about that for a good long while."))
PUBLIC, PRIVATE = "public, trusted >", "internal, untrusted (documents) >"


def test_a_chat_on_a_terminal(person):
    model = person.model(READ, "Read it.", STALL, WRITE, "Wrote it.", "Hello again.")
    terminal = person.terminal("chat")
    terminal.expect(PUBLIC)
    terminal.type("abandoned\x03")
    terminal.type("\x1b[200~first line\r/quit\r\x1b[201~zebra\r")
    terminal.expect("Read it.")
    terminal.expect(PRIVATE)
    assert "first line\n/quit\nzebra" in model.requests[0].text and "abandoned" not in model.requests[0].text

    terminal.type("Write it\r")
    terminal.expect("Let me")
    terminal.type("\x1b")
    terminal.expect("/continue carries")
    terminal.expect(PRIVATE)
    terminal.process.send_signal(signal.SIGINT)
    terminal.type("/continue\r")
    terminal.expect("Allow it? [no]")
    terminal.type("y\n")
    terminal.expect("Wrote it.")
    terminal.expect(PRIVATE)
    assert (person.folder / "new.md").exists()
    terminal.type("/undo\r")
    terminal.expect("removed")
    terminal.expect(PRIVATE)
    assert not (person.folder / "new.md").exists()

    terminal.type("/new\r")
    terminal.expect(PUBLIC)
    terminal.type("\x12Write\r\r")
    terminal.expect("Hello again.")
    assert "Write it" in model.requests[-1].text and "480000" not in model.requests[-1].text
    terminal.expect(PUBLIC)
    terminal.type("\x04")
    terminal.expect("lockgate chat --resume")
    assert terminal.finish() == 0
    assert not [path for path in person.home.rglob("*") if path.is_file() and b"zebra" in path.read_bytes()]


def test_what_is_typed_during_a_turn_is_kept_and_answers_no_prompt(person):
    typed = threading.Event()
    replace = Turn(calls=[Call("write_file", {"path": "plan.md", "content": "The budget is 1.\n"})])
    model = person.model(READ, lambda request: typed.wait(30) and replace, "Left it.", "Got that.", "And that.")
    terminal = person.terminal("chat")
    terminal.expect(PUBLIC)
    terminal.type("Change it\r")
    terminal.expect("read_file")
    terminal.type("y\rsay\r")
    terminal.expect("y [Enter] say")
    typed.set()
    terminal.expect("replaces a file")
    terminal.expect("The budget is 480000.")
    terminal.expect("Allow it? [no]")

    (person.folder / "plan.md").write_text("Mine.\n")
    terminal.type("y\r")
    terminal.expect("It has changed since")
    terminal.expect("Allow it? [no]")
    terminal.type("\r")
    terminal.expect("And that.")
    assert (person.folder / "plan.md").read_text() == "Mine.\n"
    assert [request.text.split()[-1] for request in model.requests[-2:]] == ["y", "say"]
    terminal.expect("tokens in")
    terminal.expect(PRIVATE)
    terminal.type("\x04")
    assert (terminal.finish(), terminal.echoes()) == (0, True)

    again = person.terminal("chat", "--resume", "last")
    for part in ("Change it", "Left it.", "And that.", PRIVATE):
        again.expect(part)


async def test_neither_the_end_of_a_message_nor_a_paste_answers_a_prompt(autojump_clock, monkeypatch):
    async def go_on_typing():
        await trio.sleep(SECONDS_OF_PAUSE / 2)
        keys.send_text("y\r")
        await trio.sleep(2 * SECONDS_OF_PAUSE)
        keys.send_text("\x1b[200~y\r\x1b[201~n\r")

    master, slave = pty.openpty()
    with open(master), open(slave) as terminal, create_pipe_input() as keys:
        monkeypatch.setattr("sys.stdin", terminal)
        keyboard = Keyboard(keys, Screen(io.StringIO()), os.getpid(), lambda: None)
        monkeypatch.setattr(keyboard, "_is_lent", lambda: False)
        async with keyboard.listening(), trio.open_nursery() as nursery:
            keys.send_text("oka")
            nursery.start_soon(go_on_typing)
            assert await keyboard.answer("Allow it?") == "n"
        assert "".join(key.data for key in get_typeahead(keys)) == "okay\ry\r"


def test_a_signal_at_the_editor_puts_the_terminal_back(person):
    terminal = person.terminal("chat")
    terminal.expect(PUBLIC)
    assert not terminal.echoes()
    terminal.process.terminate()
    assert (terminal.finish(), terminal.echoes()) == (143, True)
    assert "lockgate chat --resume" in terminal.seen


def test_with_no_terminal_each_line_is_a_turn_and_a_failure_ends_only_its_own(cli, model):
    agent = model([READ, "Read it.", Fault(400, "not today"), WRITE, "It is held.", "Still here."])
    cli.configure(agent.route())
    lines = ["\ufeffRead the plan", "", "/nwe", "/label", "Fail", "/etc/hosts is no command", "/held", "/help", "/quit"]
    done = cli.run("chat", input="\r\n".join([*lines, "Never sent"]))

    assert (done.returncode, done.stdout) == (3, "Read it.\nIt is held.\n")
    assert re.search(r"internal, .*: from plan\.md", done.stderr)
    assert all(part in done.stderr for part in ("not a command", "not today", "Start a fresh session"))
    assert done.stderr.count("lockgate approvals approve") == 2
    assert "/etc/hosts is no command" in agent.requests[-1].text

    session = re.search(r"chat --resume (\w+)", done.stderr)[1]
    again = cli.run("chat", "--resume", session, input="And now?")
    assert (again.returncode, again.stdout) == (0, "Still here.\n")
    assert "The budget is 480000." in agent.requests[-1].text


def test_a_fresh_session_keeps_the_options_and_bad_bytes_end_the_chat(cli):
    done = cli.run("chat", "--level", "internal", "--grant", "read:plan.md", input=b"/new\ncaf\xe9\n")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (2, "lockgate: standard input is not UTF-8 text")
    for info in cli.json("sessions", "--last", "2"):
        assert (info["label"]["level"], info["grants"]) == ("internal", [f"read:{cli.folder}/plan.md"])


def test_the_commands_that_change_a_session(cli, model):
    agent, other = model([WRITE, "Wrote it."]), model(["A summary."])
    cli.configure(agent.route(), other.route("other"))
    lines = ["/grant write:new.md", "Write it", "/diff", "/model other", "/compact", "/undo some", "/undo"]
    done = cli.run("chat", input="\n".join(lines))

    assert done.stdout == "Wrote it.\n"
    shown = (
        "gives to every task",
        "new.md (+1 -0)",
        "1 + text",
        "in use  other",
        "A summary now",
        "/undo or /undo all",
        "removed",
    )
    assert [part for part in shown if part not in done.stderr] == []
    assert len(other.requests) == 1 and not (cli.folder / "new.md").exists()
