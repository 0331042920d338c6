"""What stays unreadable inside a granted folder: it is hidden, or the command is refused with its name."""

import os

import pytest

KEY = "-----BEGIN PRIVATE KEY-----\n" + "MARKER" * 10 + "\n-----END PRIVATE KEY-----\n"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\n" + "A" * 60 + "\n-----END CERTIFICATE-----\n"
CLEARED = (
    '[models.local]\napi = "openai"\nmodel = "none"\nbase_url = "http://127.0.0.1:9/v1"\nclearance = "confidential"\n'
)


def put(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


@pytest.fixture
def assert_unread(sandbox, folder):
    async def assert_unread(run, name):
        (folder / "plain").write_text("ordinary")
        result = await run(f"cat plain {name}; ln {name} hard; cat hard; grep -r MARK .")
        assert "MARKER" not in result.text
        assert "ordinary" in result.text and "[Hidden from the command: 1 path " in result.text
        assert result.label.level != "confidential"

    return assert_unread


@pytest.mark.parametrize(("name", "text"), [(".env", "A=MARKER"), ("deep/notes.txt", KEY), (".ssh/config", "MARKER")])
async def test_secrets_are_known_by_name_and_by_content(open_shell, folder, assert_unread, name, text):
    put(folder, name, text)
    await assert_unread(await open_shell(), name)


@pytest.mark.parametrize("entry", ["grant_only = true", 'access = "none"', 'label = { level = "confidential" }'])
async def test_what_the_policy_sets_apart_stays_unreadable(open_shell, folder, assert_unread, entry):
    put(folder, "hr/pay", "MARKER")
    await assert_unread(await open_shell(rest=f'{CLEARED}[files.hr]\npath = "{folder}/hr"\n{entry}'), "hr/pay")


async def test_a_copy_of_a_services_key_stays_unreadable(open_shell, folder, tmp_path, assert_unread):
    key = "MARKER" + os.urandom(8).hex()
    put(tmp_path, "key", key)
    put(folder, "settings.ini", f"key = {key}")
    run = await open_shell(rest=f'[services.api]\nurl = "https://api.example"\nkey = {{ file = "{tmp_path}/key" }}')
    assert key.encode().hex()[:20] not in (await run("od -An -tx1 -w99 settings.ini | tr -d ' '")).text
    await assert_unread(run, "settings.ini")


async def test_what_changes_while_the_person_is_asked_is_judged_as_it_then_is(open_shell, folder):
    """The folder is listed once before the prompt, for its size."""
    for name, text in {"large": "x" * 2**21, "gains": "plain", "loses": KEY, "goes/.env": "A=1"}.items():
        put(folder, name, text)

    def change(ask):
        for name, text in {"gains": KEY, "loses": "now ordinary", "new/notes": KEY}.items():
            put(folder, name, text)
        (folder / "goes").rename(folder / "moved")
        return "once"

    run = await open_shell("undo_mb = 1", on_ask=change)
    result = await run("cat gains loses new/notes moved/.env")
    assert "MARKER" not in result.text and "A=1" not in result.text
    assert "now ordinary" in result.text and "each of 2 paths holds a private key" in result.text


async def test_a_hidden_folder_cannot_be_moved_from_under_its_label(open_shell, folder):
    put(folder, "team/hr/pay", "MARKER")
    run = await open_shell(rest=f'[files.hr]\npath = "{folder}/team/hr"\naccess = "none"')
    await run("mv team moved")
    assert "MARKER" not in (await run("grep -r MARK .")).text
    assert (folder / "team/hr/pay").read_text() == "MARKER"


async def test_the_policy_and_the_state_are_never_readable_or_writable(start, shell_policy, tmp_path, policy_file):
    policy = shell_policy(rest=f'# MARKER\n[files.work]\npath = "{tmp_path}"\naccess = "write"')
    session = await (await start(policy)).session(folder=tmp_path)
    result = await session.call("shell", command="cat policy.toml; wc -c state/keys/*; echo x > policy.toml")
    assert "MARKER" not in result.text and "64 state" not in result.text
    assert "MARKER" in policy_file.read_text()


async def test_the_policy_can_accept_a_secret_that_cannot_be_hidden(open_shell, folder, sandbox):
    put(folder, ".env", "A=MARKER")
    assert "MARKER" not in (await (await open_shell('accept = [".env"]'))("cat .env")).text
    os.link(folder / ".env", folder.parent / "another name")
    refused = await (await open_shell())("touch ran")
    assert ".env looks like a secret" in refused.text and not (folder / "ran").exists()
    assert (await (await open_shell('accept = [".env"]'))("cat .env")).text.startswith("A=MARKER")


async def test_certificates_and_installed_packages_do_not_stop_work(open_shell, folder):
    files = {
        ".venv/lib/python3.11/site-packages/certifi/cacert.pem": CERTIFICATE,
        "node_modules/tls/test/server.key": "a test key",
        "ca.pem": CERTIFICATE,
        ".npmrc": "save-exact=true",
        ".env.example": "A=",
    }
    for name, text in files.items():
        put(folder, name, text)
    result = await (await open_shell())(f"cat {' '.join(files)} | wc -c")
    assert result.text == f"{sum(map(len, files.values()))}\n[Exit status 0]"


async def test_read_only_entries_stay_unchanged(open_shell, folder):
    put(folder, "reference/table", "as it was")
    rest = f'[files.reference]\npath = "{folder}/reference"\n'
    result = await (await open_shell(rest=rest))("echo ran; echo x > reference/table; touch reference/new")
    assert result.text.startswith("ran")
    assert [path.read_text() for path in (folder / "reference").iterdir()] == ["as it was"]


@pytest.mark.parametrize("name", ["mine.py", "tools/mine.py"])
async def test_a_plugin_does_not_change_even_while_the_command_runs(open_shell, folder, name):
    source = 'from lockgate.workers import tool\n@tool\ndef one() -> int:\n    "One."\n    return 1\n'
    put(folder, name, source)
    run = await open_shell(rest=f'[tools.mine]\npath = "{folder}/{name}"')
    result = await run(f"echo ran; mv tools old; mkdir tools; rm {name}; echo x > {name} && echo CHANGED")
    assert result.text.startswith("ran") and "CHANGED" not in result.text
    assert (folder / name).read_text() == source


async def test_what_is_hidden_is_counted_and_never_named(open_shell, folder):
    writer = await open_shell(rest=CLEARED, level="confidential")
    await writer("echo pay > layoffs-in-march; echo pay > layoffs-in-may")
    text = (await (await open_shell(rest=CLEARED))("true")).text
    assert "each of 2 paths is labelled confidential" in text and "layoffs" not in text
    os.link(folder / "layoffs-in-may", folder.parent / "outside")
    refused = (await (await open_shell(rest=CLEARED))("true")).text
    assert "hard link" in refused and "layoffs" not in refused


@pytest.mark.parametrize("command", ["ln -s plain link", "ln -s absent link", "ln other link"])
async def test_a_link_made_by_a_confidential_session_does_not_block_a_lower_one(open_shell, folder, command):
    for name in ("plain", "other"):
        put(folder, name, "ordinary")
    await (await open_shell(rest=CLEARED, level="confidential"))(command)
    result = await (await open_shell(rest=CLEARED))("cat plain")
    assert result.text.startswith("ordinary\n[Exit status 0]") and result.label.level == "internal"


async def test_what_a_confidential_session_writes_through_a_hard_link_is_hidden_under_both_names(open_shell, folder):
    put(folder, "plain", "")
    await (await open_shell(rest=CLEARED, level="confidential"))(
        "ln plain ~/twin && echo MARKER >> ~/twin || ln plain a && echo MARKER >> a; rm a"
    )
    assert "MARKER" in (folder / "plain").read_text()
    assert "MARKER" not in (await (await open_shell(rest=CLEARED))("cat plain")).text


async def test_a_name_that_is_not_text_is_hidden_like_any_other(open_shell, folder):
    put(folder, os.fsdecode(b"odd\xff/.env"), "A=MARKER")
    put(folder, os.fsdecode(b"odd\xff/.bashrc"), "mine")
    result = await (await open_shell())("echo ran; cat odd*/.env")
    assert result.text.startswith("ran") and "MARKER" not in result.text
