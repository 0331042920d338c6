"""`lockgate init`. It tries only servers of the test's own, so the providers' hosts are only ever written down."""

import os
import re
import stat
import tomllib
from pathlib import Path

import pytest

from lockgate.cli.app import dispatch
from lockgate.cli.options import Places
from lockgate.cli.setup import policy_file
from lockgate.cli.setup.additions import Additions
from lockgate.cli.setup.interview import Interview
from lockgate.cli.setup.trying import offer_to_try
from lockgate.workers.policy.load import checked
from lockgate.workers.policy.schema import Document
from tests.mail.fixtures import *  # noqa: F403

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
        ("", ["--mail", "me@outlook.com", *PASSWORD], "takes no password; give --client-id"),
        ("", ["--mail", "me@fastmail.com", "--client-id", "a"], "Gmail or Outlook"),
        ("", ["--mail", "me@gmail.com", "--client-id", "a", *PASSWORD], "takes the place"),
        ("", ["--mail", "me@hotmail.com", "--client-id", "a", "--calendar"], "--feed-from"),
        ('mail.a.address = "me@gmail.com"', ["--mail", "me@gmail.com"], "--password-from"),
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
    (person.home / "people.vcf").write_text("")
    for question, answer in [
        ("Whose model?", "ollama"),
        ("base URL:", ""),
        ("model's name:", "qwen3"),
        ("in tokens:", "16,000"),
        ("OLLAMA_CONTEXT_LENGTH=16000 ollama serve", None),
        ("Number: [2]", "confidential"),
        ("mail account?", "y"),
        ("Its address:", "me"),
        ("not one mail address", "me@fastmail.com"),
        ("Number: [2]", ""),
        ("app password", None),
        ("Number: [1]", ""),
        ("(not shown):", "an-app-password"),
        ("calendar too?", ""),
        ("time zone:", "Mars"),
        ("not a time zone", "america/new york"),
        ("address book?", "y"),
        ("exported file", "~/nobody.vcf"),
        ("nothing at", "'~/people.vcf'"),
        ("folder of notes?", "y"),
        ("The folder:", "~"),
        ("already", ""),
        ("write there too?", ""),
        ("web search?", "yes"),
        ("Which service?", "brave"),
        ("come from?", "3"),
        ("variable's name:", "BRAVE_KEY"),
        ("Vouch for it? [no]", ""),
        ("Try mail now?", "n"),
        ("Try calendar now?", "n"),
    ]:
        terminal.expect(question)
        terminal.type("" if answer is None else f"{answer}\n")
    assert terminal.finish() == 0

    document, secret = tomllib.loads(person.policy.read_text()), person.policy.with_name("secrets") / "mail"
    assert (
        document["mail"]["mail"]["password"] == document["calendars"]["calendar"]["password"] == {"file": str(secret)}
    )
    assert document["search"] == {"provider": "brave", "key": {"env": "BRAVE_KEY"}, "vouched": False}
    route = {"api": "openai", "base_url": "http://127.0.0.1:11434/v1", "model": "qwen3", "context": 16_000}
    assert document["models"] == {"ollama": route | {"clearance": "confidential"}}
    assert document["calendars"]["calendar"]["timezone"] == "America/New_York"
    assert document["contacts"] == {"path": str(person.home / "people.vcf")}
    assert document["files"]["notes"] == {"path": str(person.home / "notes"), "access": "write"}
    assert (person.home / "notes").is_dir()
    assert (secret.read_text(), mode(secret), mode(secret.parent)) == ("an-app-password\n", 0o600, 0o700)
    assert "an-app-password" not in terminal.seen + person.policy.read_text()


BROKEN = """\
[mail.home]  # mine
address = "Me@Outlook.com"
imap = "imaps://outlook.office365.com"
password.file = "old"
label = { level = "confidential" }  # payslips

# Later:
#[calendars.work]
[web]
hosts = []
"""
LAYOUTS = {
    "table": BROKEN,
    "crlf": BROKEN.replace("\n", "\r\n"),
    "dotted": 'mail.home.address = "me@outlook.com"\nmail.home.password.file = "old"\nweb.hosts = []\n',
    "inline": '[mail]\nhome = { address = "me@outlook.com", password = { file = "old" } }\n',
    "nested": '[mail.home]\naddress = "me@outlook.com"\n[mail.home.password]\nfile = "old"\n',
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_an_account_is_mended_in_place(mine, capsys, checked_here, text):
    mine.write_bytes(text.encode())
    assert dispatch(["init", "--mail", "me@outlook.com", "--client-id", "abc", "--policy", str(mine)]) == 0
    wanted, said = tomllib.loads(text), capsys.readouterr().out
    del wanted["mail"]["home"]["password"]
    wanted["mail"]["home"] |= {"address": "me@outlook.com", "oauth": {"provider": "microsoft", "client_id": "abc"}}
    assert tomllib.loads(after := mine.read_bytes().decode()) == wanted
    assert re.findall("#.*", after) == re.findall("#.*", text) and "oauth" not in after.partition("# Later")[2]
    assert "lockgate login home" in said and "old, which is no longer" in said


def test_mending_changes_only_what_is_given_and_the_calendar_with_it(init, policy, checked_here):
    account = ["--mail", "me@fastmail.com", "--calendar"]
    assert init(*account, "--imap", "wrong.example.com", "--password-from", "env:OLD") == (0, "")
    assert init(*account, *PASSWORD) == init("--mail", "me@fastmail.com", "--smtp", "smtp.example.com") == (0, "")
    document = tomllib.loads(policy.read_text())
    (mail,), (calendar,) = document["mail"].values(), document["calendars"].values()
    assert (mail["imap"], mail["smtp"]) == ("imaps://wrong.example.com", "smtps://smtp.example.com")
    assert mail["password"] == calendar["password"] == {"env": "MAIL_PASSWORD"}


def test_a_client_id_opens_googles_calendar_too(init, policy, checked_here):
    assert init("--mail", "me@gmail.com", "--client-id", "abc", "--calendar") == (0, "")
    assert tomllib.loads(policy.read_text())["calendars"]["calendar"] == {
        "caldav": "https://apidata.googleusercontent.com/caldav/v2/me@gmail.com/events/",
        "oauth": {"provider": "google", "client_id": "abc"},
    }


def interviewed(text, answers, monkeypatch):
    typed, additions = iter(answers), Additions(present=tomllib.loads(text))
    monkeypatch.setattr("builtins.input", lambda: next(typed, ""))
    Interview("/", additions, fresh=False).hold()
    return checked(policy_file.extended(text, additions).encode(), "/policy.toml").document


def test_outlook_is_offered_a_login_and_no_password(monkeypatch, capsys):
    document = interviewed(BROKEN, ["n", "y", "", "", "abc"], monkeypatch)
    assert (list(document.mail), document.mail["home"].oauth.provider) == (["home"], "microsoft")
    assert "lockgate login" in (said := capsys.readouterr().out) and "come from" not in said


@pytest.mark.parametrize(("before", "after"), [("confidential", "internal"), ("public", "public")])
def test_another_model_takes_over_no_options_and_no_higher_clearance(monkeypatch, before, after):
    text = '[models.a]\napi = "openai"\nmodel = "m"\nbase_url = "http://localhost"\noptions.a = 1\n'
    text += f'clearance = "{before}"\n'
    route = interviewed(text, ["y", "openai", "gpt"], monkeypatch).models["a"]
    assert (route.api, route.base_url, route.options, route.clearance) == ("openai-responses", None, {}, after)
    assert route.key.env == "OPENAI_API_KEY"


@pytest.mark.parametrize("right", [True, False])
def test_it_offers_to_try_a_login_and_says_how_to_mend_it(cli, home, monkeypatch, capsys, right):
    home.password_file.write_text(home.password_file.read_text() if right else "not the password")
    cli.configure(home.policy())
    monkeypatch.setattr("builtins.input", lambda: "")
    offer_to_try(Places(None, None), Additions({("mail", "home"): tomllib.loads(home.policy())["mail"]["home"]}))
    said = capsys.readouterr().out
    assert (said.count("took the login"), "lockgate init" in said) == ((2, False) if right else (0, True))


def test_leaving_the_questions_writes_nothing(person):
    terminal = person.terminal("init")
    terminal.expect("Whose model?")
    terminal.type("\x04")
    assert (terminal.finish(), person.policy.parent.exists()) == (2, False)
