import os
from pathlib import Path

import pytest

import lockgate
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.places import default_policy
from lockgate.workers.policy.load import load

GOOD = 'mode = "relaxed"\n[files.notes]\npath = "mes notes é"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('mdoe = "relaxed"', "unknown key 'mdoe'; did you mean 'mode'?"),
        ('[files.a]\npath = "."\nacess = "write"', "files.a: unknown key 'acess'; did you mean 'access'?"),
        ('[files.a]\npath = "."\nlabel.level = "confidental"', "did you mean 'confidential'?"),
        ("[files.a]", "files.a.path: is required"),
        ("mode = relaxed", "line 1"),
        ('web.hosts = ["https://a.example/path"]', "web.hosts.0"),
        ('[models.a]\napi = "openai"\nmodel = "m"\nkey = "sk-inline"', "models.a.key: should be a table"),
        ('[models.a]\napi = "openai"\nmodel = "m"\noptions.tools = []', "'tools' is set by Lockgate"),
        ("[models]", "at least one route"),
        ('[[rules]]\nverdict = "allow"', "a rule needs a condition"),
        ('[[rules]]\nverdict = "deny"\ntool = []', "empty list"),
        ('[[rules]]\nverdict = "deny"\ndestination = "https://a.example"', "rules.0.destination"),
        ('judge.route = "nowhere"', "judge.route"),
        ('[hosts."a.example"]\nclearance = "public"\n[hosts."A.example."]', "hosts: a.example is named twice"),
        ('[recipients."ann@a.example"]\n[recipients."ann@A.example"]', "ann@a.example is named twice"),
        ('memory.enabled = false\nmcp.memory.command = ["server"]', "own memory back on"),
        ('[models.a]\napi = "openai"\nmodel = "m"\nkey.command = ["a\\u0000"]', "models.a.key.command.0"),
        ("version = 2", "version: should be 1"),
        ('[[rules]]\nverdict = "deny"\nname = "my rule"', "rules.0.name: may have only letters, digits, - and _"),
        ('[files."my notes"]\npath = "."', "files.my notes: the name may have only letters"),
        ('mode = "strict"', "mode: should be 'conservative', 'balanced' or 'relaxed'"),
        ('web.hosts = "*"', "web.hosts: should be a list, in square brackets"),
        ('judge.enabled = "no"', "judge.enabled: should be true or false"),
        ("limits.turns = 0", "limits.turns: should be at least 1"),
        ('services.a = { url = "https://a.example", allow = ["/v1"] }', "allow.0: should be a method in capitals"),
        ('\nmode = "relaxed\n', "line 2, column 16: a quotation mark is not closed"),
        ("[web]\n[web]", "line 2, column 5: this table is given twice"),
        ("mode =", "the end of the file: this is not a value"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_a_wrong_policy_gets_one_line_with_its_file_and_key(policy_file, text, said):
    policy_file.write_text(text)
    with pytest.raises(Misuse) as raised:
        load(str(policy_file))
    message = str(raised.value)
    assert message.startswith(f"{policy_file}: ") and said in message
    assert "\n" not in message and "sk-inline" not in message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_policy_reads_the_same_however_it_was_saved(policy_file, encoding):
    policy_file.write_text(GOOD.replace("relaxed", "Relaxed"), encoding, newline="\r\n")
    document = load(str(policy_file)).document
    assert (document.mode, document.files["notes"].path) == ("relaxed", f"{policy_file.parent}/mes notes é")


def test_a_legacy_encoding_is_named(policy_file):
    policy_file.write_text(GOOD, "cp1252")
    with pytest.raises(Misuse, match="line 3 is not UTF-8"):
        load(str(policy_file))


def test_a_providers_key_never_goes_to_a_base_url_unasked(policy_file):
    policy_file.write_text('[models.a]\napi = "openai"\nmodel = "m"\nbase_url = "http://127.0.0.1:1/v1"')
    assert load(str(policy_file)).routes[0].key is None


async def test_a_policy_in_the_working_folder_is_not_picked_up(start, folder, monkeypatch):
    for name in ("policy.toml", "lockgate.toml", "lockgate/policy.toml"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("broken")
    (folder / "lockgate/__init__.py").write_text("raise SystemExit")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CONFIG_HOME", ".")
    monkeypatch.setenv("HOME", str(folder.parent))
    assert (await start()).policy is None


@pytest.mark.parametrize("named", [False, True])
async def test_a_session_follows_a_policy_file_that_appears_later_and_cannot_write_it(state, tmp_path, named):
    path = tmp_path / "own" / "new.toml" if named else Path(default_policy(os.environ))
    path.parent.mkdir(parents=True)
    async with lockgate.start(path if named else None, state, missing_ok=True) as kernel:
        session = await kernel.session([f"write:{path.parent}"], folder=path.parent)
        assert (await session.call("write_file", path=path.name, content="")).verdict == "deny"
        assert (await session.call("write_file", path="other.toml", content="")).verdict == "allow"
        path.write_text('working_folder = "read"\nrules = [{ verdict = "deny", tool = "list_files" }]')
        assert (await session.call("list_files")).rule == "rule:1"
        assert (await session.call("read_file", path="other.toml")).verdict == "allow"
        path.unlink()
        assert (await session.call("read_file", path="other.toml")).rule == "policy"


async def test_a_named_policy_that_is_missing_starts_no_kernel(policy_file, state):
    with pytest.raises(lockgate.UsageError, match="cannot read the policy"):
        async with lockgate.start(policy_file, state):
            pass


@pytest.mark.parametrize("grant", ["read:..", "read:absent", "web:a.example", "use:nothing", "fly:away", "send:ann"])
async def test_a_grant_beyond_the_policy_is_refused_before_the_task(open_session, grant):
    with pytest.raises(lockgate.UsageError, match="cannot grant"):
        await open_session(grants=[grant])


async def test_a_task_is_offered_what_its_grants_can_serve(open_session, site):
    async def offered(*grants):
        return {offer.spec.name for offer in await (await open_session(grants=grants)).tools()} - {"delegate"}

    assert await offered() == set()
    assert await offered("read:.") == {"read_file", "list_files", "search_files"}
    assert await offered(f"web:{site.host}") == {"fetch"}


async def test_a_grant_expires(open_session, configure):
    session = await open_session(duration=0.001)
    assert "run out" in (await session.call("list_files")).reason
    with pytest.raises(lockgate.UsageError, match="--for"):
        await configure("").session(resume=session.id)
    assert (await (await open_session(resume=session.id, duration="1h")).call("list_files")).verdict == "allow"


async def test_a_change_reaches_a_running_session_and_a_broken_policy_allows_nothing(open_session, configure, folder):
    session = await open_session(grants=["read:."], job="nightly")
    verdicts = [(await session.call("list_files")).verdict]
    for policy in ("", "broken", f'files.a.path = "{folder}"'):
        kernel = configure(policy)
        verdicts.append((await session.call("list_files")).verdict)
    assert verdicts == ["allow", "deny", "deny", "allow"]
    facts = [entry.row.facts async for entry in kernel.ledger(session.id) if entry.row.kind == "decision"]
    assert len({one["policy"] for one in facts}) == 3
    assert {one["actor"] for one in facts} == {"job:nightly"}


async def test_a_change_revokes_a_handle_that_is_in_use(open_session, configure, write_plugin, folder, site):
    (folder / "big").write_bytes(bytes(3 * 2**20))
    source = """
        from lockgate.workers import ReadableFile, Url, tool

        @tool
        def slow(file: ReadableFile, signal: Url) -> int:
            "Read a little, signal, and read the rest."
            stream = file.open()
            signal.get()
            return len(stream.read())
    """
    policy = f'mode = "relaxed"\n{write_plugin(source)}'
    session = await open_session(policy)
    assert (await session.call("slow", file="big", signal=site.serve("/"))).text == str(3 * 2**20)
    url = site.serve("/", lambda request: configure(policy, f'[web]\nhosts = ["{site.host}"]') and "")
    assert "revoked" in (await session.call("slow", file="big", signal=url)).text


async def test_rules_go_by_order_and_count(open_session, folder, site):
    session = await open_session("""
        [[rules]]
        verdict = "deny"
        tool = "write_file"
        unless_after = "list_files"
        [[rules]]
        name = "twice"
        verdict = "deny"
        tool = "write_file"
        more_than = 2
    """)
    rules = [(await session.call("write_file", path="a", content="")).rule]
    await session.call("list_files")
    for content in "123":
        rules.append((await session.call("write_file", path="a", content=content)).rule)
    assert rules == ["rule:1", "owner-only", "owner-only", "rule:twice"]
    assert (folder / "a").read_text() == "2"


async def test_explain_gives_the_verdict_of_the_gate_and_runs_nothing(open_session, configure, site):
    session = await open_session()
    await session.call("list_files")
    held = await session.call("fetch", url=site.serve("/a"))
    web = f'web.hosts = ["{site.host}"]\n'
    same = await configure(web).explain(held.call[:8])
    assert (same.recorded[0].reason, same.decision.reason) == (held.reason, held.reason)
    kernel = configure(web, f'hosts."{site.host}".vouched = true')
    later = await kernel.explain(held.call)
    assert (later.recorded[0].verdict, later.decision.rule) == ("ask", "vouched")
    assert (await kernel.what_if("fetch", {"url": site.url})).decision.rule == "clean"
    assert (await kernel.what_if("fetch", {"url": site.url}, level="confidential")).decision.rule == "clearance"
    assert site.paths == []


async def test_doctor_reports_a_servers_missing_key(configure, site, tmp_path):
    kernel = configure(f'[mcp.far]\nurl = "http://{site.host}/mcp"\nkey.file = "{tmp_path}/absent"')
    (found,) = [one for one in await kernel.doctor() if one.area == "mcp"]
    assert found.grade == "fail" and "cannot read the file" in found.detail


async def test_doctor_loads_each_screen(configure, tmp_path):
    (tmp_path / "good.py").write_text("from lockgate.workers import screen\n@screen\ndef quiet(text): ...\n")
    (tmp_path / "bad.py").write_text("import no_such_module\n")
    kernel = configure(*(f'[screens.{name}]\npath = "{tmp_path}/{name}.py"' for name in ("good", "bad")))
    good, bad = [one for one in await kernel.doctor() if one.area == "screens"]
    assert (good.grade, bad.grade) == ("ok", "fail") and "no_such_module" in bad.detail
