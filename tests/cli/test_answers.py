"""Answers that stand, given at the prompt and with `approvals approve`."""

import functools
import io
import os
import pty
import re
import time

import pytest
import trio

from lockgate.cli.prompt import Prompt, read_answer
from lockgate.cli.screen import Screen
from lockgate.testing import Call, Turn


class Typist(Screen):
    """Types the next line on a terminal as each question appears."""

    def __init__(self, terminal, lines):
        self.shown = io.StringIO()
        super().__init__(self.shown)
        self._keyboard, self.lines = terminal, list(lines)

    def ask(self, question):
        os.write(self._keyboard, f"{self.lines.pop(0)}\n".encode())


@pytest.fixture
def fetch(cli, site):
    """Fetches from `site` in a new private session, or in the one named."""
    cli.configure(f'web.hosts = ["{site.host}"]')

    async def fetch(path, resume, on_ask):
        session = await cli.kernel.session(level="internal", resume=resume, on_ask=on_ask)
        return await session.call("fetch", url=site.serve(path))

    return lambda path, resume=None, on_ask=None: trio.run(fetch, path, resume, on_ask)


def check_standing(cli, fetch, site, choice):
    (standing,) = cli.standing()
    assert (standing.choice, site.paths) == (choice, ["/first"])
    if choice == "timed":
        assert standing.until == pytest.approx(time.time() + 7_200, abs=600)
    assert fetch("/same-session", "last").verdict == "allow"
    assert re.search(f"standing +{standing.id}  {choice} for host:", cli.run("ledger", "show", "last").stdout)
    assert fetch("/new-session").verdict == ("ask" if choice == "session" else "allow")
    lasts = {"session": "for session", "timed": "until", "always": "always", "mine": "yours"}[choice]
    assert re.search(f"{standing.id} .*{lasts}.* fetch any URL on {site.host}, ", cli.run("approvals").stdout)

    assert cli.run("approvals", "revoke", standing.id).returncode == 0
    assert re.search(f"revoke +{standing.id}", cli.run("ledger", "show", "--last", "2").stdout)
    assert fetch("/revoked").verdict == "ask"


@pytest.mark.parametrize(
    ("lines", "choice"),
    [(["s"], "session"), (["t", "soon", "2h"], "timed"), (["what", "A"], "always"), (["m"], "mine")],
)
def test_an_answer_at_the_prompt_stands(cli, fetch, site, lines, choice):
    keyboard, terminal = pty.openpty()
    with open(keyboard), open(terminal):
        typist = Typist(keyboard, lines)
        assert (
            fetch("/first", on_ask=Prompt(functools.partial(read_answer, terminal, typist), typist)).verdict == "allow"
        )
    assert typist.lines == []
    assert f"for this session: let the agent fetch any URL on {site.host}, unless" in typist.shown.getvalue()
    check_standing(cli, fetch, site, choice)


@pytest.mark.parametrize(
    ("flags", "choice"), [(["--session"], "session"), (["--for", "2h"], "timed"), (["--mine"], "mine")]
)
def test_an_approval_of_a_held_call_stands(cli, fetch, site, flags, choice):
    held = fetch("/first").held
    assert cli.run("approvals", "show", held).stdout.count(f"let the agent fetch any URL on {site.host}, ") == 4
    assert cli.run("approvals", "approve", held, *flags).returncode == 0
    check_standing(cli, fetch, site, choice)


@pytest.mark.parametrize(
    ("lines", "fetched"), [(["v", "y"], "abc"), ([""], ""), (["e", "y", "n", "y"], "ac"), (["e", "s"], "abc")]
)
def test_the_calls_of_one_turn_are_asked_about_together(cli, model, site, lines, fetched):
    fetches = Turn(calls=[Call("fetch", {"url": site.serve(f"/{name}")}) for name in "abc"])
    cli.configure(f'judge.enabled = false\nweb.hosts = ["{site.host}"]', model([fetches, "Done."]).route())

    async def run(prompt):
        return await (await cli.kernel.session(level="internal", on_ask=prompt)).run("Look them up")

    keyboard, terminal = pty.openpty()
    with open(keyboard), open(terminal):
        typist = Typist(keyboard, lines)
        assert trio.run(run, Prompt(functools.partial(read_answer, terminal, typist), typist)).status == "done"
    assert (typist.lines, sorted(site.paths)) == ([], [f"/{name}" for name in fetched])
    assert f"3 of 3  The agent wants to fetch {site.url}/c" in typist.shown.getvalue()
