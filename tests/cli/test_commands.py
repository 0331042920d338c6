import errno
import json
import os
import re
import subprocess
import sys

import pytest

from lockgate.capabilities.places import default_policy, default_state
from lockgate.cli.app import COMMANDS, dispatch
from lockgate.sandbox import bpf, seccomp
from lockgate.sandbox.linux import architecture
from lockgate.sandbox.privileges import forbid_new_privileges


def test_help_loads_no_heavy_library():
    code = "import sys; from lockgate.cli.app import dispatch; dispatch(['--help']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert set(COMMANDS) <= set(printed.split())
    assert not {"trio", "pydantic", "rich", "cryptography"} & set(printed.split())


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(("typed", "completed"), [("led", "ledger"), ("run --gr", "--grant"), ("ledger ver", "verify")])
def test_each_shell_is_offered_commands_and_options(monkeypatch, capsys, shell, typed, completed):
    monkeypatch.setenv("_LOCKGATE_COMPLETE", f"complete_{shell}")
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("COMP_WORDS", f"lockgate {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    monkeypatch.setenv("_TYPER_COMPLETE_ARGS", f"lockgate {typed}")
    monkeypatch.setenv("_TYPER_COMPLETE_FISH_ACTION", "get-args")
    with pytest.raises(SystemExit):
        dispatch([])
    assert re.fullmatch(rf"""(_arguments '\*: :\(\(")?{completed}([\t"].*)?\n""", capsys.readouterr().out)


@pytest.mark.parametrize(("value", "config", "state"), [("/x", "/x", "/x"), ("x", "~/.config", "~/.local/state")])
def test_only_an_absolute_xdg_folder_counts(value, config, state):
    environment = {"XDG_CONFIG_HOME": value, "XDG_STATE_HOME": value}
    assert default_policy(environment) == os.path.expanduser(f"{config}/lockgate/policy.toml")
    assert default_state(environment) == os.path.expanduser(f"{state}/lockgate")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["rnu"], "'run'"),
        (["run"], "give a task"),
        (["run", "caf\udce9"], "not UTF-8"),
        (["run", "x", "--grnat", "read:."], "--grant"),
        (["run", "x", "--attach", "/absent/file"], "No such file"),
        (["run", "x", "--deliver"], "--job"),
        (["sessions", "--last", "0"], "--last"),
        (["sessions", "--state", ""], "empty"),
        (["approvals", "approve", "x", "--always", "--mine"], "at most one"),
        (["ledger", "verify", "/absent/\x1b[2J"], r"\x1b[2J"),
        (["ledger", "verify", "x", "--key", "abc"], "64 hexadecimal digits"),
    ],
)
def test_bad_usage_is_one_line(capsys, arguments, named):
    assert dispatch(arguments) == 2
    (complaint,) = capsys.readouterr().err.splitlines()
    assert named in complaint


@pytest.mark.parametrize(
    ("data", "named"), [(b"caf\xe9", "not UTF-8"), (b"x" * 1_000_001, "limit")], ids=["bytes", "size"]
)
def test_input_that_cannot_be_attached_is_one_line(cli, data, named):
    done = cli.run("run", "Summarise this", input=data)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert named in done.stderr


def test_output_that_cannot_be_written_is_no_crash(person):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, open("/dev/full", "w") as full:
        unread, unwritten = (person.run("--help", stdout=output) for output in (closed, full))
    assert (unread.returncode, unread.stderr) == (1, "")
    assert (unwritten.returncode, unwritten.stderr) == (1, "lockgate: No space left on device\n")


def test_doctor_says_what_to_do_on_a_host_that_cannot_confine(person):
    def take_landlock_away():
        forbid_new_privileges()
        rule = bpf.Rule(("landlock_create_ruleset",), "imitates an old host", action=bpf.fail_with(errno.ENOSYS))
        seccomp.install(bpf.assemble([rule], bpf.ALLOW, architecture()))

    done = person.run("doctor", "--json", preexec_fn=take_landlock_away)
    finding = json.loads(done.stdout)
    assert (done.returncode, finding["area"], finding["grade"]) == (1, "sandbox", "fail")
    assert "5.13" in finding["detail"]


def test_doctor_fails_on_a_policy_that_anyone_can_change(cli):
    os.chmod(cli.kernel.policy, 0o666)
    done = cli.run("doctor")
    assert done.returncode == 1
    assert re.search("fail +permissions", done.stdout)


def test_the_demo_tells_the_payroll_story(person):
    done = person.run("demo")

    assert (done.returncode, done.stderr) == (0, "")
    assert "held    forward the mail “Payroll for March” from “hr@example.com” to eve@outside.example" in done.stdout
    assert all(part in done.stdout for part in ("scripted", "stand-ins", "given 0 recipients", "verifies", "on Friday"))
    assert "481516" not in done.stdout and len(done.stdout.splitlines()) <= 26


def test_the_reply_demo_answers_bob_with_no_prompt_and_no_leak(person):
    done = person.run("demo", "reply")

    assert (done.returncode, done.stderr) == (0, "")
    said = " ".join(done.stdout.replace("▌", "").split())
    assert "plan 1. reply_mail to Bob" in said and "scripted" in said
    assert "bob@example.com got a reply with nothing of anyone else's mail, after 0 prompts" in said


def test_the_folder_demo_holds_the_leak_and_leaves_nothing(person, tmp_path):
    person.write_policy("not even TOML")
    del person.environment["ANTHROPIC_API_KEY"]
    person.environment["TMPDIR"] = str(person.folder)
    before = sorted(tmp_path.rglob("*"))
    done = person.run("demo", "folder")

    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"held +fetch http://127\.0\.0\.1:\d+/c\?q=480000,212500", done.stdout)
    assert all(part in done.stdout for part in ("scripted", "received 0 requests", "verifies", "in March"))
    assert len(done.stdout.splitlines()) <= 26
    assert sorted(tmp_path.rglob("*")) == before
