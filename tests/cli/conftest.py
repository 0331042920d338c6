"""Runs the real `lockgate` command with a scripted model: as a process with a home of its own, or in this one."""

import functools
import json
import os
import pty
import select
import socket
import subprocess
import sys
import termios
import textwrap
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest
import trio

from lockgate.cli.app import dispatch
from lockgate.cli.options import Places
from lockgate.testing import ScriptedModel
from lockgate.workers.policy.load import load

COMMAND = str(Path(sys.executable).with_name("lockgate"))
PATIENCE = 100


class Terminal:
    """A command whose controlling terminal is a pty."""

    def __init__(self, arguments, **settings):
        self.seen = ""
        self._searched = 0
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (40, 400))
        streams = {"stdin": slave, "stdout": slave, "stderr": slave}
        self.process = subprocess.Popen(["setsid", "--ctty", COMMAND, *arguments], **streams | settings)
        os.close(slave)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def expect(self, text):
        while (found := self.seen.find(text, self._searched)) < 0:
            assert self._read(), f"{text!r} never came:\n{self.seen}"
        self._searched = found + len(text)

    def lines(self):
        """What is left on the screen, where a carriage return lets later text cover earlier."""

        def covered(under, over):
            return over + under[len(over) :]

        return [functools.reduce(covered, line.split("\r")).rstrip() for line in self.seen.rstrip("\r\n").split("\n")]

    def echoes(self):
        return bool(termios.tcgetattr(self._master)[3] & termios.ECHO)

    def finish(self):
        while self._read():
            pass
        assert "Traceback" not in self.seen
        return self.process.wait(PATIENCE)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def _read(self):
        assert select.select([self._master], [], [], PATIENCE)[0], self.seen
        try:
            self.seen += os.read(self._master, 65536).decode(errors="replace")
        except OSError:
            return False
        return True


class Person:
    """Someone with a home folder, and a project in it."""

    def __init__(self, root, stack):
        self._stack = stack
        self.home = root / "home"
        self.folder = self.home / "project"
        self.folder.mkdir(parents=True)
        (self.folder / "plan.md").write_text("The budget is 480000.\n")
        self.policy = self.home / "config/lockgate/policy.toml"
        self.environment = {
            "PATH": os.environ["PATH"],
            "PROMPT_TOOLKIT_NO_CPR": "1",
            "HOME": str(self.home),
            "XDG_CONFIG_HOME": str(self.home / "config"),
            "XDG_STATE_HOME": str(self.home / "state"),
            "ANTHROPIC_API_KEY": "a-key-for-the-scripted-model",
        }
        self.unreachable_model()

    def unreachable_model(self):
        """A port that is ours, and on which nothing listens."""
        closed = self._stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        self.environment["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{closed.getsockname()[1]}"

    def model(self, *script):
        model = self._stack.enter_context(ScriptedModel(script))
        self.environment["ANTHROPIC_BASE_URL"] = model.url
        return model

    def write_policy(self, text):
        self.policy.parent.mkdir(parents=True, exist_ok=True)
        self.policy.write_text(text)

    def run(self, *arguments, **settings):
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **self._place()}
        if "input" not in settings:
            defaults["stdin"] = subprocess.DEVNULL
        done = subprocess.run([COMMAND, *arguments], timeout=PATIENCE, **defaults | settings)
        assert "Traceback" not in str(done.stderr)
        return done

    def terminal(self, *arguments, **settings):
        terminal = Terminal(arguments, **self._place(), **settings)
        self._stack.callback(terminal.close)
        return terminal

    def _place(self):
        return {"cwd": self.folder, "env": self.environment}


@pytest.fixture
def person(tmp_path):
    with ExitStack() as stack:
        yield Person(tmp_path.resolve(), stack)


class InProcess:
    """Runs commands in this process against the shared kernel, which saves starting one for each."""

    def __init__(self, kernel, folder, capsys, monkeypatch):
        self.kernel, self.folder = kernel, folder
        self._capsys, self._monkeypatch = capsys, monkeypatch

    def configure(self, *parts):
        """The working folder is readable, and a write there asks."""
        draft = Path(self.kernel.policy).with_suffix(".draft")
        draft.write_text("\n".join(map(textwrap.dedent, ('working_folder = "ask"', *parts))))
        draft.replace(self.kernel.policy)
        # A kernel tells these once, as it starts, and this one started under another policy.
        self._monkeypatch.setattr(self.kernel, "own_addresses", tuple(load(self.kernel.policy).document.own_addresses))

    def run(self, *arguments, input=b""):
        piped = self.folder.with_name("stdin")
        piped.write_bytes(input.encode() if isinstance(input, str) else input)
        with piped.open() as stdin:
            self._monkeypatch.setattr(sys, "stdin", stdin)
            status = dispatch(list(arguments))
        return subprocess.CompletedProcess(arguments, status, *self._capsys.readouterr())

    def json(self, *arguments, **settings):
        return [json.loads(line) for line in self.run(*arguments, "--json", **settings).stdout.splitlines()]

    def standing(self):
        return trio.run(self.kernel.standing)


@pytest.fixture
def cli(_shared, folder, capsys, monkeypatch):
    (folder / "plan.md").write_text("The budget is 480000.\n")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(Places, "start", lambda _: nullcontext(_shared))
    cli = InProcess(_shared, folder, capsys, monkeypatch)
    cli.configure()
    yield cli
    for standing in cli.standing():
        trio.run(_shared.revoke, standing.id)
