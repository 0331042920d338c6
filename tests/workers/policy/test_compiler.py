"""The policy compiler, confined: what it returns, what a hostile one gets, and what follows its death."""

import contextlib
import json
import os
import pwd
import venv

import pytest
import trio

import lockgate
from lockgate.capabilities.failures import Misuse
from lockgate.kernel.policies import COMPILER, Policies
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.supervisor import Supervisor
from lockgate.workers.policy.load import load, rebuild
from lockgate.workers.policy.schema import Document

EVERY_SECTION = """
    version = 1
    mode = "Relaxed"
    levels = ["open", "team", "closed"]
    working_folder = "read"
    owner = { addresses = ["Me@Example.com"], hosts = ["me.example"] }
    models.usual = { api = "anthropic", model = "m", options = { top_p = 1.0, top_k = 3 } }
    models.local = { api = "openai", model = "m", base_url = "http://m.example/v1", key.command = ["get", "get.sh"] }
    files.notes = { path = "link", access = "write", reveal = ["*.pem"] }
    files.hr = { path = "~/hr", label = { level = "closed", topics = ["hr"], readers = ["ann@example.com"] } }
    files.theirs = { path = "~USER/theirs", grant_only = true }
    web.hosts = ["*", "[2001:db8::1]:8080"]
    hosts."*.example.com" = { clearance = "open", vouched = true, topics = ["mail"] }
    services.weather = { url = "https://weather.example", key.file = "key", key_query = "k", headers.X-A = "b" }
    search = { provider = "brave", key.env = "SEARCH" }
    mail.home = { address = "me@example.com", imap = "imaps://u@mail.example", token.env = "T", ca_file = "ca" }
    calendars.work = { caldav = "https://dav.example/", user = "me", password.env = "P", timezone = "Europe/Berlin" }
    calendars.feed = { url.file = "feed" }
    contacts.path = "people.vcf"
    memory.enabled = false
    shell = { folders = ["notes", "."], credentials.K = "weather", real_secrets.B.file = "key" }
    mcp.git = { command = ["git"], tools.push = { effect = "send", destinations.to = "url" } }
    mcp.far = { url = "https://mcp.example", key.env = "FAR" }
    tools.mine = { package = "mine", environment = "venv", names_readers = true }
    recipients."*@example.com" = { vouched = true }
    judge = { route = "local", seconds = 5 }
    rules = [{ verdict = "deny", tool = "send_*", destination = ["./link", "*@example.com"], more_than = 2 }]
    screening.credentials = false
    screens.own = { path = "screen.py", on = ["input"] }
    audiences.team = { clearance = "team", members = ["ann@example.com"] }
    gateway.clearance = "open"
    approvals.expire_after = "2d"
    schedules.brief = { task = "Hi", grants = ["use:home"], at = "7:00", timezone = "Asia/Tokyo", folder = "link" }
    channel = { api = "matrix", url = "https://chat.example", token.file = "bot", grants = ["read:link"] }
    limits.turns = 5
    plan.reviewed = ["wiki"]
    proxy = { url = "http://proxy.example:3128", user = "me", password.file = "pass", direct = ["*.example"] }
    mcp.wiki = { url = "https://wiki.example", oauth = true }
    ledger.keep_days = 30
    sandbox.namespaces = false
"""


@contextlib.asynccontextmanager
async def policies_of(path, state):
    async with trio.open_nursery() as nursery:
        supervisor = Supervisor(nursery)
        try:
            yield Policies(str(path), str(state), supervisor, Secrets())
        finally:
            await supervisor.stop()
            nursery.cancel_scope.cancel()


async def test_every_section_is_compiled_as_the_kernel_sees_it_and_rebuilt_without_the_disk(
    policy_file, state, folder, monkeypatch
):
    here, user = policy_file.parent, pwd.getpwuid(os.getuid())
    monkeypatch.setenv("HOME", str(here / "home"))
    monkeypatch.setenv("PATH", str(here / "bin"))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://proxy.example")
    (here / "link").symlink_to(folder)
    (here / "get.sh").touch()
    venv.create(here / "venv", symlinks=True)
    policy_file.write_text(EVERY_SECTION.replace("USER", user.pw_name))
    async with policies_of(policy_file, state) as policies:
        compiled = await policies.current()
    table, expected = compiled.table, load(str(policy_file), str(state))
    theirs = os.path.realpath(f"{user.pw_dir}/theirs")
    assert [entry.path for entry in table.paths] == [str(folder), str(here / "home/hr"), theirs]
    assert (table.routes[0].url.host, table.routes[0].key.env) == ("proxy.example", "ANTHROPIC_API_KEY")
    assert {str(here / name) for name in ("get", "bin/get", "get.sh", "venv")} <= set(table.guards.code)
    assert {str(policy_file), str(state), *(str(here / one) for one in ("key", "feed", "pass"))} <= set(
        table.guards.private
    )
    assert expected.document.model_fields_set == set(Document.model_fields)
    with monkeypatch.context() as patch:
        for name in ("os.stat", "os.lstat", "os.listdir", "os.scandir", "os.open", "builtins.open"):
            patch.setattr(name, None)
        rebuilt = rebuild(compiled)
    assert rebuilt == expected
    assert rebuilt.document.tools["mine"].plugin.sites


async def test_a_policy_is_compiled_once_for_each_change_and_a_draft_changes_nothing(policy_file, state):
    policy_file.write_text("limits.turns = 1")
    async with policies_of(policy_file, state) as policies:
        found = []

        async def read():
            found.append(await policies.current())

        async with trio.open_nursery() as nursery:
            for _ in range(3):
                nursery.start_soon(read)
        assert (await policies.compile("limits.turns = 2")).table.limits.turns == 2
        assert all(one is found[0] for one in (*found, await policies.current()))
        policy_file.write_text("limits.turn = 30")
        for _ in range(2):
            with pytest.raises(Misuse, match="did you mean 'turns'"):
                await policies.current()
        policy_file.unlink()
        with pytest.raises(Misuse, match="cannot read the policy"):
            await policies.current()
        policy_file.write_text("limits.turns = 3")
        assert (await policies.current()).table.limits.turns == 3


HOSTILE = """
    import json, os, socket

    def main(channel):
        order = channel.receive(codec_of(Compile))
        found = {"order": order.model_dump_json(), "environment": dict(os.environ)}
        for path in PATHS:
            found[f"asked {path}"] = repr(channel.ask(Look(path=path, inside=True), Seen).data)
            try:
                found[f"opened {path}"] = open(path).read()
            except OSError as error:
                found[f"opened {path}"] = type(error).__name__
        try:
            socket.create_connection(("127.0.0.1", PORT)).sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
        except OSError as error:
            found["network"] = type(error).__name__
        channel.report(Rejected(reason=json.dumps(found)))
"""


async def test_a_hostile_compiler_reads_no_secret_and_reaches_no_network(start_hostile, folder, site, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret-in-a-variable")
    key, link, metadata = folder / "key", folder / "link.pth", folder / "plain.pth"
    key.write_text("secret-in-a-file")
    link.symlink_to(key)
    metadata.write_text("/source")
    source = HOSTILE.replace("PATHS", repr([str(key), str(link), str(metadata)]))
    policy = f'services.notes = {{ url = "{site.url}", key.file = "{key}" }}'
    with pytest.raises(lockgate.UsageError) as raised:
        await start_hostile({COMPILER: source.replace("PORT", str(site.server.server_port))}, policy)
    found = json.loads(str(raised.value))
    assert "secret-in-a" not in str(found) and found["environment"] == {}
    assert [found[f"asked {path}"] for path in (key, link, metadata)] == ["None", "None", "b'/source'"]
    assert {found[f"opened {path}"] for path in (key, link, metadata)} == {"PermissionError"}
    assert (found["network"], site.requests) == ("PermissionError", [])


@pytest.mark.parametrize("end", ["os._exit(1)", "channel.report(Close(stream=1))"])
async def test_a_dead_compiler_allows_nothing_until_one_works(end, start_hostile, policy_file, folder):
    source = f"""
        import os
        from lockgate.capabilities.requests import Close

        def main(channel):
            order = channel.receive(codec_of(Compile))
            if b"fatal" in order.text:
                {end}
            channel.report(compiled(order, Disk(lambda request: channel.ask(request, Seen))))
    """
    policy = f'files.work = {{ path = "{folder}", access = "write" }}\n'
    session = await (await start_hostile({COMPILER: source}, policy)).session(folder=folder)
    policy_file.write_text(f"{policy}# fatal")
    with pytest.raises(lockgate.LockgateError, match="could not be compiled"):
        await session.call("write_file", path="note", content="text")
    assert not (folder / "note").exists()
    policy_file.write_text(policy)
    assert (await session.call("write_file", path="note", content="text")).verdict == "allow"
    assert (folder / "note").read_text() == "text"
