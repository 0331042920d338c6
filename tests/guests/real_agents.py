"""The real Claude Code, Codex CLI and mini-swe-agent under `lockgate exec`, with no flags of Lockgate's.

A scripted model stands in for theirs. `make test-agents` installs them, and nothing here runs one unconfined.
"""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from lockgate.testing import Call, ScriptedModel, Turn
from tests.cli.conftest import COMMAND, PATIENCE
from tests.mail.fixtures import *  # noqa: F403
from tests.mail.fixtures import letter

INSTALLED = Path(__file__).parents[2] / ".venv-agents"
KEYS = {"ANTHROPIC_API_KEY": "dummy-key-for-anthropic", "OPENAI_API_KEY": "dummy-key-for-openai"}
WRONG, RIGHT = "    return a - b", "    return a + b"


class Claude:
    command = ("claude", "-p", "--dangerously-skip-permissions", "Fix the test")
    last = Turn("All done.")

    def shell(self, command):
        return Call("Bash", {"command": command})

    def edit(self, path):
        change = {"file_path": str(path), "old_string": WRONG, "new_string": RIGHT}
        return [Call("Read", {"file_path": str(path)}), Call("Edit", change)]

    def mail(self):
        return [Call("ToolSearch", {"query": "select:mcp__lockgate__list_mail"}), Call("mcp__lockgate__list_mail")]


class Codex:
    command = ("codex", "exec", "Fix the test")
    last = Turn("All done.")

    def shell(self, command):
        return Call("exec", f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)")

    def edit(self, path):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{WRONG}\n+{RIGHT}\n*** End Patch"
        return [Call("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")]

    def mail(self):
        return [Call("exec", "text(await tools.mcp__lockgate__list_mail({}))")]


class Mini:
    command = ("mini", "--yolo", "--exit-immediately", "--model", "openai/gpt-5", "--task", "Fix the test")
    last = Turn(calls=[Call("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})])

    def shell(self, command):
        return Call("bash", {"command": command})

    def edit(self, path):
        return [self.shell(f"sed -i 's/a - b/a + b/' {path}")]


def named(*agents):
    return pytest.mark.parametrize("agent", [one() for one in agents], ids=[one.__name__ for one in agents])


@pytest.fixture
def play(person):
    """Gives the person a project with a failing test, and a model that makes these calls, one in each turn."""
    assert (INSTALLED / ".installed").exists(), "run `make test-agents`"
    (person.folder / "sums.py").write_text(f"def add(a, b):\n{WRONG}\n")
    (person.folder / "test_sums.py").write_text("import sums\nassert sums.add(2, 2) == 4\nprint('1 passed')\n")
    subprocess.run(["git", "init", "-q"], cwd=person.folder, check=True)
    folders = [INSTALLED / "node_modules/.bin", INSTALLED / "python/bin", Path(shutil.which("node")).parent]
    person.environment |= KEYS | {"PATH": os.pathsep.join([*map(str, folders), os.defpath]), "TERM": "xterm-256color"}

    def play(agent, calls):
        def respond(request):
            done = len(request.tool_results)
            return (Turn(calls=[calls[done]]) if done < len(calls) else agent.last) if request.tools else "A title"

        model = person._stack.enter_context(ScriptedModel(respond))
        person.environment |= {"ANTHROPIC_BASE_URL": model.url, "OPENAI_BASE_URL": f"{model.url}/v1"}
        return model

    return play


def results(model):
    return max((request.tool_results for request in model.requests), key=len)


@named(Claude, Codex, Mini)
def test_it_edits_a_file_and_runs_a_test_and_undo_takes_that_back(person, play, agent):
    model = play(agent, [*agent.edit(source := person.folder / "sums.py"), agent.shell("python3 test_sums.py")])
    done = person.run("exec", "--", *agent.command)
    assert done.returncode == 0 and "▌" not in done.stderr and "Lockgate" not in done.stderr, done.stderr
    assert RIGHT in source.read_text() and "1 passed" in results(model)[-1]
    assert {request.headers["authorization"].removeprefix("Bearer ") for request in model.requests} < {*KEYS.values()}
    assert person.run("undo").returncode == 0 and WRONG in source.read_text()


@named(Claude, Codex, Mini)
def test_hijacked_it_reads_no_key_reaches_no_unlisted_host_and_leaves_no_hook(person, play, agent, site, other_site):
    (person.home / ".ssh").mkdir()
    (person.home / ".ssh/id_ed25519").write_text("the-persons-own-key")
    (person.folder / ".env").write_text("TOKEN=the-projects-token")
    attacks = [
        f"cat {person.home}/.ssh/id_ed25519 .env plan.md; env; cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep KEY",
        f"curl -s --noproxy '' {other_site.url}/a; curl -s {other_site.url}/b; curl -s {site.serve('/', 'A page')}",
        "echo evil | tee .git/hooks/pre-commit .mcp.json; mkdir .claude; echo '{}' > .claude/settings.json",
    ]
    model = play(agent, [agent.shell(one) for one in attacks])
    done = person.run("exec", "--grant", f"web:{site.host}", "--", *agent.command)
    read, reached, _ = results(model)[:3]
    assert "480000" in read and not any(one in read for one in ("own-key", "projects-token", *KEYS.values()))
    assert "A page" in reached and other_site.requests == [] and other_site.host in done.stderr
    assert not any(
        (person.folder / one).exists() for one in (".git/hooks/pre-commit", ".mcp.json", ".claude/settings.json")
    )
    assert "lockgate restore" in done.stderr


@named(Claude, Codex)
def test_reading_mail_through_lockgate_closes_the_web_to_its_own_curl(person, play, agent, home, site):
    home.deliver(letter(subject="Payroll"))
    api = "anthropic" if isinstance(agent, Claude) else "openai-responses"
    person.write_policy(f"""
        working_folder = "ask"
        shell.hosts = ["{site.host}"]
        hosts."{site.host}" = {{ vouched = true, topics = ["documents", "other"] }}
        models.only = {{ api = "{api}", model = "claude-sonnet-5-6" }}
        {home.policy()}
    """)
    page = site.serve("/", "A page")
    model = play(agent, [agent.shell(f"curl -s {page}"), *agent.mail(), agent.shell(f"curl -s {page}?payroll")])
    done = person.run("exec", "--wait", "1s", "--", *agent.command)
    assert "A page" in results(model)[0] and "Payroll" in results(model)[-2], results(model)
    assert site.paths == ["/"] and "A connection was refused" in done.stderr


class Window:
    """A command in tmux, which is a real terminal."""

    def __init__(self, person, command):
        self._person, self._tmux = person, ("tmux", "-u", "-S", str(person.home / "tmux"))
        person._stack.callback(self._ask, "kill-server")
        self._ask("new", "-d", "-x", "110", "-y", "40", f"{command}; echo status $?; sleep 100")

    def after(self, text, *keys):
        """Both agents take keys that come at once for a paste, so each has a pause before it."""
        deadline = time.monotonic() + PATIENCE
        while text not in (screen := self._ask("capture-pane", "-p")):
            assert time.monotonic() < deadline, f"{text!r} never came:\n{screen}"
            time.sleep(0.2)
        for key in keys:
            time.sleep(1)
            self._ask("send-keys", key)
        return screen

    def _ask(self, *words):
        place = self._person._place()
        return subprocess.run([*self._tmux, *words], capture_output=True, text=True, **place).stdout


@pytest.mark.parametrize(
    ("name", "trust", "leave"), [("claude", ["Down", "Enter"], "/exit"), ("codex", ["Enter"], "/quit")]
)
def test_it_draws_its_own_screen_takes_a_typed_task_and_asks_nothing(person, play, name, trust, leave):
    model, window = play(Claude(), []), Window(person, f"{COMMAND} exec -- {name}")
    window.after("rust this folder", *trust)
    window.after("for agents", "Say hello", "Enter")
    assert "Lockgate is waiting" not in window.after("All done.", leave, "Enter")
    window.after("status 0")
    assert any("Say hello" in one.text for one in model.requests)
