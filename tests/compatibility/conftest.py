"""A home folder that a release has really worked in, and today's kernel on the policy and state that it left."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomlkit

import lockgate
from lockgate.testing import Call, ScriptedModel, Turn
from tests.compatibility.releases import install, released_commits
from tests.conftest import Site
from tests.mail.fixtures import *  # noqa: F403
from tests.mail.fixtures import Home, letter

HERE = Path(__file__).parent
FILES = {
    "docs/plan.md": "The launch is in May.\n",
    "docs/pay.md": "Ann earns 100.\n",
    "drafts/letter.md": "My letter.\n",
    "repository/a.txt": "mine\n",
    "repository/c.txt": "also mine\n",
    "out/.keep": "",
    "asking/.keep": "",
    "plugins/origin.py": '''
import lockgate.workers

@lockgate.workers.tool
def origin() -> str:
    """Say where this worker's code came from."""
    return lockgate.workers.__file__
''',
}
TABLES = """
[files.docs]
path = "docs"

[files.out]
path = "out"
access = "write"
label = { level = "confidential" }

[shell]
grant_only = true

[tools.origin]
path = "plugins/origin.py"
"""


def run(home, *words):
    """Returns what it printed. It sees none of the user's settings."""
    environment = {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
    done = subprocess.run(words, cwd=home, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _furnish(past):
    for name, text in FILES.items():
        (past.home / name).parent.mkdir(exist_ok=True)
        (past.home / name).write_text(text)
    past.git("init", "-q")
    past.git("add", "-A")
    past.git("commit", "-q", "-m", "first")
    server = {"command": sys.executable, "args": ["-c", (HERE.parent / "servers/stand_in.py").read_text()]}
    (past.home / "servers.json").write_text(json.dumps({"mcpServers": {"stand-in": server}}))


def _use(past):
    def released(*words):
        return run(past.home, past.release.python, "-m", "lockgate", *words, *past.places)

    released("init", "--import", "servers.json")
    policy = tomlkit.parse(past.policy.read_text())
    policy["web"]["hosts"] = [site.host for site in past.sites.values()]
    policy["models"]["claude"].update(base_url=past.model.url, clearance="confidential")
    del policy["models"]["claude"]["key"]
    past.policy.write_text(policy.as_string() + TABLES + past.mail.policy())
    urls = json.dumps({name: site.url for name, site in past.sites.items()})
    past.told = json.loads(run(past.home, past.release.python, "-P", HERE / "use_release.py", past.home, urls))
    (past.home / "checkpoint.jsonl").write_text(released("ledger", "checkpoint"))
    (past.home / "export.jsonl").write_text(released("ledger", "export"))


def _answer(request):
    if not request.tools:
        return "ask"
    return "In May." if request.tool_results else Turn(calls=[Call("read_file", {"path": "plan.md"})])


@pytest.fixture(scope="module", params=released_commits(), ids=lambda commit: commit[:7])
def past(request, tmp_path_factory, pymap, smtpd, certificate):
    """`told` is what use_release.py printed. The tests share this, so each changes only a part of its own."""
    try:
        release = install(request.param, tmp_path_factory.mktemp("release").resolve())
    except LookupError as error:
        pytest.skip(str(error))  # which fails in CI
    home = tmp_path_factory.mktemp("home").resolve()
    past = SimpleNamespace(release=release, home=home, policy=home / "policy.toml")
    past.places = ("--policy", past.policy, "--state", home / "state")
    past.run = lambda *words: run(home, *words)
    past.git = lambda *words: past.run("git", "-C", "repository", "-c", "user.name=Me", "-c", "user.email=me@a", *words)
    with contextlib.ExitStack() as stack:
        past.model = stack.enter_context(ScriptedModel(_answer))
        past.sites = {name: stack.enter_context(contextlib.closing(Site())) for name in ("held", "always")}
        for site in past.sites.values():
            site.serve("/page", "A page.")
        past.mail = stack.enter_context(contextlib.closing(Home(pymap, smtpd, certificate, home / "password")))
        past.mail.deliver(letter(subject="Filed"))
        _furnish(past)
        _use(past)
        yield past


@pytest.fixture(scope="module")
def kernel(past):
    written = past.policy.read_bytes()
    started = lockgate.start(past.policy, past.home / "state")
    with asyncio.Runner() as runner:
        yield runner.run(started.__aenter__())
        runner.run(started.__aexit__(None, None, None))
    assert past.policy.read_bytes() == written
