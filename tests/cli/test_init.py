"""`lockgate init`. It connects to nothing, so the providers' hosts are only ever written down."""

import os
import re
import stat
import tomllib
from pathlib import Path

import pytest

from lockgate.cli.app import dispatch
from lockgate.cli.setup import policy_file
from lockgate.workers.policy.load import checked
from lockgate.workers.policy.schema import Document

PASSWORD = ["--password-from", "env:MAIL_PASSWORD"]


@pytest.fixture
def policy(tmp_path):
    return tmp_path / "config/policy.toml"


@pytest.fixture
def init(policy, capsys):
    def init(*arguments):
        return dispatch(["init", *arguments, "--policy", str(policy)]), capsys.readouterr().err

    return init


@pytest.fixture
def checked_here(monkeypatch):
    """The kernel's own parser checks the draft, without the second that starting a kernel takes."""

    def check(draft):
        with open(draft, "rb") as file:
            checked(file.read(), draft)

    monkeypatch.setattr(policy_file, "_check", check)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_it_writes_a_private_policy_and_never_overwrites_unasked(init, policy):
    assert (init("--no-input")[0], mode(policy)) == (0, 0o600)
    written = policy.read_text()
    policy.write_text("# mine")
    assert (init("--no-input")[0], policy.read_text()) == (2, "# mine")
    assert (init("--no-input", "--force")[0], policy.read_text()) == (0, written)
    assert list(policy.parent.iterdir()) == [policy]


SEARCH = ["--search", "brave", "--search-key-from", "env:BRAVE"]


@pytest.fixture
def mine(policy):
    policy.parent.mkdir()
    policy.write_text("# Mine.\n")
    return policy


@pytest.mark.parametrize("arguments", [["--force", "--no-input"], SEARCH], ids=["replacing", "adding"])
def test_the_old_version_is_kept_and_named_and_the_link_and_mode_stay(mine, state, capsys, checked_here, arguments):
    real = mine.rename(mine.with_name("dotfiles.toml"))
    real.chmod(0o640)
    mine.symlink_to(real)
    assert dispatch(["init", *arguments, "--policy", str(mine), "--state", str(state)]) == 0

    kept = Path(re.search(r"the version before it, as\s+(\S+)", capsys.readouterr().out)[1])
    assert (kept.read_text(), mode(kept), kept.parent.parent, mode(state)) == ("# Mine.\n", 0o600, state, 0o700)
    assert (mine.is_symlink(), mode(real), tomllib.loads(real.read_text()) != {}) == (True, 0o640, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_adding_keeps_the_encoding(init, mine, checked_here, encoding):
    mine.write_text("# Zoë\n", encoding)
    before = mine.read_bytes()
    assert init(*SEARCH) == (0, "")
    assert mine.read_bytes().startswith(before) and "search" in tomllib.loads(mine.read_text(encoding))


@pytest.mark.parametrize("fault", ["hard link", "read-only"])
def test_a_policy_that_cannot_be_replaced_as_it_is_takes_force(init, mine, checked_here, fault):
    if fault == "hard link":
        mine.with_name("other").hardlink_to(mine)
    else:
        mine.chmod(0o400)
    status, complaint = init(*SEARCH)
    assert (status, fault in complaint, mine.read_text()) == (1, True, "# Mine.\n")
    assert (init("--force", "--no-input")[0], mine.read_text()) == (0, policy_file.template())


@pytest.mark.parametrize("existed", [True, False])
def test_what_the_person_saves_while_it_runs_is_not_overwritten(init, mine, monkeypatch, existed):
    if not existed:
        mine.unlink()
    monkeypatch.setattr(policy_file, "_check", lambda draft: mine.write_text("# Saved meanwhile."))
    status, complaint = init(*SEARCH)
    assert (status, "has changed" in complaint, mine.read_text()) == (2, True, "# Saved meanwhile.")
    assert list(mine.parent.iterdir()) == [mine]


def test_force_replaces_only_a_file(init, policy):
    policy.parent.mkdir()
    os.mkfifo(policy)
    assert (init("--force", "--no-input")[0], policy.is_fifo()) == (2, True)


def test_the_policy_stays_if_no_copy_can_be_kept(mine, state):
    state.write_text("A file is in the way.")
    assert dispatch(["init", "--force", "--no-input", "--policy", str(mine), "--state", str(state)]) == 1
    assert mine.read_text() == "# Mine.\n"


def test_the_policy_loads_as_written_and_has_a_valid_example_of_every_table(policy):
    assert checked(policy_file.template().encode(), str(policy)).document.mail == {}
    uncommented = re.sub(r"(?m)^#(?=\S)", "", policy_file.template())
    shown = checked(uncommented.encode(), str(policy)).document.model_fields_set
    assert set(Document.model_fields) - shown == {"version"}


def test_flags_add_to_a_policy_and_keep_what_was_there(init, policy, tmp_path, checked_here):
    mine = '# Mine.\r\nweb.hosts = ["*"]  # all\r\n\r\n[tools.mail]\r\npath = "mail.py"\r\n'
    (tmp_path / "dotfiles.toml").write_bytes(mine.encode())
    policy.parent.mkdir()
    policy.symlink_to(tmp_path / "dotfiles.toml")
    assert init("--mail", "Me@Fastmail.com", "--calendar", "--password-from", 'command:pass "my mail"') == (0, "")
    assert init("--mail", "me@example.com", "--provider", "iCloud", "--calendar", *PASSWORD) == (0, "")
    assert init("--mail", "me@gmail.com", *PASSWORD, "--feed-from", "file:feed") == (0, "")
    assert init("--search", "brave", "--search-key-from", "env:BRAVE", "--vouch-search") == (0, "")

    assert policy.is_symlink() and policy.read_bytes().startswith(mine.encode())
    document = tomllib.loads(policy.read_text())
    assert document["mail"]["mail-2"] == {
        "address": "me@fastmail.com",
        "imap": "imaps://imap.fastmail.com:993",
        "smtp": "smtps://smtp.fastmail.com:465",
        "password": {"command": ["pass", "my mail"]},
    }
    assert document["calendars"]["calendar-2"]["caldav"] == "https://caldav.icloud.com/"
    assert document["calendars"]["calendar-3"]["url"]["file"].startswith("/")
    assert document["search"] == {"provider": "brave", "key": {"env": "BRAVE"}, "vouched": True}


@pytest.mark.parametrize(
    ("before", "arguments", "named"),
    [
        ("", ["--mail", "me", *PASSWORD], "not one mail address"),
        ("", ["--mail", "me@example.com", *PASSWORD], "--imap"),
        ("", ["--mail", "me@gmail.com"], "--password-from"),
        ("", ["--mail", "me@gmail.com", "--password-from", "hunter2"], "where the secret is kept"),
        ("", ["--mail", "me@gmail.com", "--password-from", "command:pass x | head"], "without a shell"),
        ("", ["--mail", "me@gmail.com", "--calendar", *PASSWORD], "--feed-from"),
        ("", ["--mail", "me@example.com", "--imap", "imaps://me:hunter2@example.com", *PASSWORD], "hold a password"),
        ("", ["--vouch-search"], "goes with --search"),
        ("", ["--search", "searxng"], "--search-url"),
        ("", ["--search", "searxng", "--search-url", "http://localhost/?q"], "nothing was written: search.url"),
        ("[search]", ["--search", "searxng", "--search-url", "localhost"], "already has [search]"),
        ("mail = {}", ["--mail", "me@gmail.com", *PASSWORD], "inline table"),
        ("not TOML", ["--mail", "me@gmail.com", *PASSWORD], "line 1"),
    ],
)
def test_what_would_not_be_valid_is_one_line_and_changes_nothing(init, policy, before, arguments, named):
    policy.parent.mkdir()
    policy.write_text(before)
    status, complaint = init(*arguments)
    assert (status, len(complaint.splitlines())) == (2, 1)
    assert named in complaint and "hunter2" not in complaint
    assert (policy.read_text(), list(policy.parent.iterdir())) == (before, [policy])


def test_on_a_terminal_it_asks_and_keeps_a_typed_password_out_of_sight(person):
    terminal = person.terminal("init")
    for question, answer in [
        ("mail account?", "y"),
        ("Its address:", "me"),
        ("not one mail address", "me@fastmail.com"),
        ("Number: [2]", ""),
        ("app password", None),
        ("Number: [1]", ""),
        ("(not shown):", "an-app-password"),
        ("calendar too?", ""),
        ("web search?", "yes"),
        ("Which service?", "brave"),
        ("come from?", "3"),
        ("variable's name:", "BRAVE_KEY"),
        ("Vouch for it? [no]", ""),
    ]:
        terminal.expect(question)
        terminal.type("" if answer is None else f"{answer}\n")
    assert terminal.finish() == 0

    document, secret = tomllib.loads(person.policy.read_text()), person.policy.with_name("secrets") / "mail"
    assert (
        document["mail"]["mail"]["password"] == document["calendars"]["calendar"]["password"] == {"file": str(secret)}
    )
    assert document["search"] == {"provider": "brave", "key": {"env": "BRAVE_KEY"}, "vouched": False}
    assert (secret.read_text(), mode(secret), mode(secret.parent)) == ("an-app-password\n", 0o600, 0o700)
    assert "an-app-password" not in terminal.seen + person.policy.read_text()


def test_leaving_the_questions_writes_nothing(person):
    terminal = person.terminal("init")
    terminal.expect("mail account?")
    terminal.type("\x04")
    assert (terminal.finish(), person.policy.parent.exists()) == (2, False)
