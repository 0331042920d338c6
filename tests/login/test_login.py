"""OAuth, from the login to the refresh. Google and Microsoft themselves cannot be reached, and `site` plays CalDAV."""

import dataclasses
import os
import re
import signal
import stat
import tomllib
from unittest.mock import Mock

import httpx2
import pytest
import trio

import lockgate
from lockgate.capabilities.failures import Misuse
from lockgate.cli.options import Places
from lockgate.cli.setup.additions import Additions
from lockgate.cli.setup.trying import offer_to_try
from lockgate.client import login
from lockgate.kernel.brokers.http import Http
from lockgate.kernel.secrets import Secrets
from lockgate.workers.policy.load import checked
from tests.login.servers import CLIENT_SECRET, USER
from tests.mail.servers import Post


@pytest.fixture
def mailbox(name, issuer, dovecot, certificate):
    return f"""
        [mail.{name}]
        address = "{USER}"
        imap = "imaps://127.0.0.1:{dovecot.tls_port}"
        ca_file = "{certificate.path}"
        oauth = {{ issuer = "{issuer.url}", client_id = "none", scopes = ["mail"] }}
    """


@pytest.fixture
def calendar(name, issuer, site):
    def calendar(client="none", url=site.url):
        oauth = f'{{ issuer = "{issuer.url}", client_id = "{client}" }}'
        return f'[calendars.{name}]\ncaldav = "{url}/"\noauth = {oauth}\n'

    return calendar


async def tried(kernel, calendar):
    return await kernel._connection.attempt("calendar", calendar)


async def token_from(kernel, name):
    """As a second kernel with the same state folder would get it."""
    table, secrets = await kernel._connection.table(), Secrets()
    secrets.state = kernel.state
    return await Http(secrets).token(Mock(**{"grant.table": table}), table.resources[name].endpoint.key, None)


async def test_a_mailbox_is_read_refreshed_and_told_how_to_mend(configure, mailbox, name, issuer, log_in):
    kernel = configure(mailbox)

    async def listed():
        return await (await kernel.session([f"use:{name}"])).call("list_mail")

    assert f"run `lockgate login {name}`" in (await listed()).text
    stored = await log_in(kernel)
    assert (issuer.asked["code_challenge_method"], issuer.asked["login_hint"]) == ("S256", USER)
    assert "resource" not in issuer.asked | issuer.forms[0]
    assert [stat.S_IMODE(one.stat().st_mode) for one in (stored.path, stored.path.parent)] == [0o600, 0o700]
    assert ((await listed()).error, len(issuer.refreshes)) == (False, 0)
    issuer.access.clear()
    assert ((await listed()).error, len(issuer.refreshes)) == (False, 1)
    issuer.access.clear()
    issuer.refresh.clear()
    assert f"lapsed; run `lockgate login {name}`" in (await listed()).text


async def test_smtp_gets_the_token_and_then_a_fresh_one(configure, mailbox, name, issuer, smtpd, log_in):
    kernel, smtpd.post = configure(mailbox, f'smtp = "smtps://127.0.0.1:{smtpd.tls_port}"'), Post()
    await log_in(kernel)
    with pytest.raises(lockgate.LockgateError, match=f"rejected.*Run `lockgate login {name}`"):
        await kernel._connection.attempt("smtp", name)
    assert smtpd.post.logins == issuer.tokens[::2] and len(issuer.refreshes) == 1


@pytest.mark.parametrize(
    ("old", "new"), [("imaps://127.0.0.1", "imaps://localhost"), ("imaps:", "imap:"), ("ca_file", "#"), ("user0", "me")]
)
async def test_an_edited_mailbox_gets_no_token(configure, mailbox, name, log_in, old, new):
    await log_in(configure(mailbox))
    with pytest.raises(lockgate.LockgateError, match="was for other servers"):
        await configure(mailbox.replace(old, new))._connection.attempt("imap", name)
    assert await configure(mailbox, 'clearance = "public"')._connection.attempt("imap", name)


async def test_an_edited_policy_sends_neither_token_elsewhere(
    configure, calendar, name, issuer, log_in, site, other_site
):
    (await log_in(configure(calendar()))).age()
    assert "was for other servers" in await tried(configure(calendar(url=other_site.url)), name)
    site.serve("/", status=401)
    site.server.RequestHandlerClass.do_PROPFIND = site.server.RequestHandlerClass.do_GET
    other_issuer = configure(calendar().replace(issuer.url, other_site.url))
    assert f"rejected its token; run `lockgate login {name}`" in await tried(other_issuer, name)
    assert [one.headers["authorization"] for one in site.requests] == [f"Bearer {one}" for one in issuer.tokens[2::2]]
    assert not other_site.requests


async def test_a_remote_server_is_discovered_and_no_token_is_handed_back(configure, wiki, name, issuer, log_in, folder):
    policy = f'[mcp.{name}]\nurl = "{wiki.url}"\noauth = true\nvouched = true\neffect = "read"\n'
    stored = await log_in(kernel := configure(policy, '[files.all]\npath = "/"'))
    assert (issuer.asked["resource"], issuer.asked["scope"]) == (wiki.url, "wiki")
    session = await kernel.session([f"use:{name}", "read:/"], folder=folder)
    assert (await session.call(f"{name}__whoami")).text == "You are [lockgate:masked]"
    issuer.access.clear()
    assert (await session.call(f"{name}__whoami")).text == "You are [lockgate:masked]"
    assert [form["resource"] for form in issuer.refreshes] == [wiki.url]

    (folder / "copy").write_text(" ".join(issuer.tokens))
    assert (await session.call("read_file", path="copy")).text.split() == ["[lockgate:masked]"] * 4
    assert (await session.call("read_file", path=str(stored.path))).verdict == "deny"
    issuer.access.clear()
    issuer.refresh.clear()
    assert f"run `lockgate login {name}`" in (await session.call(f"{name}__whoami")).text


async def test_a_server_that_registers_no_client_takes_the_persons_own(configure, wiki, name, issuer, log_in):
    issuer.registers, policy = False, f'[mcp.{name}]\nurl = "{wiki.url}"\n'
    with pytest.raises(lockgate.LockgateError, match="give its client_id"):
        await log_in(configure(policy, "oauth = true"))
    stored = await log_in(configure(policy, f'oauth = {{ issuer = "{issuer.url}", client_id = "none" }}'))
    assert issuer.access[stored.read()["access_token"]] == wiki.url


@pytest.mark.parametrize("client", ["none", "client_secret_post", "client_secret_basic"])
@pytest.mark.parametrize("rotates", [True, False])
async def test_each_kind_of_client_is_refreshed_twice(configure, calendar, name, issuer, log_in, client, rotates):
    issuer.rotates, kernel = rotates, configure(calendar(client))
    stored = await log_in(kernel, None if client == "none" else CLIENT_SECRET)
    for count in (1, 2):
        stored.age()
        assert await token_from(kernel, name) == list(issuer.access)[-1] and len(issuer.refreshes) == count


async def test_kernels_that_need_a_refresh_at_once_make_one(configure, calendar, name, issuer, log_in):
    (await log_in(kernel := configure(calendar()))).age()
    issuer.delay, got = 0.2, []

    async def get():
        got.append(await token_from(kernel, name))

    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(get)
    assert (got, len(issuer.refreshes)) == ([issuer.tokens[2]] * 4, 1)


async def test_an_interrupted_refresh_keeps_the_rotated_token(configure, calendar, name, issuer, log_in):
    (stored := await log_in(kernel := configure(calendar()))).age()
    issuer.delay = 0.2
    async with trio.open_nursery() as nursery:
        nursery.start_soon(token_from, kernel, name)
        while not issuer.refreshes:
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert stored.read()["refresh_token"] == issuer.tokens[3]


async def test_a_kernel_killed_in_a_refresh_leaves_the_tokens_whole_and_unlocked(
    configure, calendar, name, issuer, log_in
):
    (stored := await log_in(kernel := configure(calendar()))).age()
    before, issuer.delay, issuer.rotates = stored.read(), 0.5, False

    async def kill(pid):
        while not issuer.refreshes:
            await trio.sleep(0.01)
        os.kill(pid, signal.SIGKILL)

    async with lockgate.start(kernel.policy, kernel.state) as doomed, trio.open_nursery() as nursery:
        nursery.start_soon(kill, doomed.pid)
        with pytest.raises(lockgate.LockgateError):
            await doomed._connection.attempt("calendar", name)
    issuer.delay = 0
    assert stored.read() == before and await token_from(kernel, name) == issuer.tokens[-1]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (("hunter2", 503), "just now"),
        (("<p>hunter2", 200), "just now"),
        (({"access_token": 7, "hunter2": 1}, 200), "just now"),
        (({"error": "bad_refresh_token", "hunter2": 1}, 200), "lapsed"),
    ],
)
async def test_a_failed_refresh_loses_nothing_and_is_not_quoted(
    configure, calendar, name, issuer, log_in, answer, words
):
    (await log_in(kernel := configure(calendar()))).age()
    issuer.outage = answer
    assert words in (finding := await tried(kernel, name))
    issuer.outage = None
    assert "hunter2" not in finding and await token_from(kernel, name) == issuer.tokens[2]


@pytest.mark.parametrize("fault", ["state", "issuer", "declined", "secret"])
async def test_a_login_that_fails_leaves_the_earlier_one(configure, calendar, issuer, log_in, fault):
    kernel = configure(calendar("client_secret_post"))
    before = (stored := await log_in(kernel, CLIENT_SECRET)).read()
    issuer.consents = fault != "declined"
    changes = {"state": lambda url: url.replace("state=", "state=x"), "issuer": lambda url: f"{url}&iss=https://a.test"}
    with pytest.raises(lockgate.LockgateError, match="the login failed"):
        await log_in(kernel, "wrong" if fault == "secret" else CLIENT_SECRET, changes.get(fault, str))
    assert stored.read() == before


async def test_googles_settings_ask_for_a_refresh_token_and_the_secret_is_kept(
    configure, name, issuer, log_in, monkeypatch
):
    here = {"authorization_endpoint": f"{issuer.url}/authorize", "token_endpoint": f"{issuer.url}/token"}
    monkeypatch.setitem(login.PROVIDERS, "google", dataclasses.replace(login.PROVIDERS["google"], **here))
    policy = f'[mail.{name}]\naddress = "{USER}"\noauth = {{ provider = "google", client_id = "client_secret_post" }}'
    await log_in(kernel := configure(policy), CLIENT_SECRET)
    assert issuer.asked.items() >= {"access_type": "offline", "scope": "https://mail.google.com/"}.items()
    for text, kept in ((policy, CLIENT_SECRET), (policy.replace("google", "microsoft"), None)):
        assert (
            await login.Login.named(configure(text)._connection, kernel.state, name)
        ).earlier_client_secret() == kept


@pytest.mark.parametrize("pasted", [False, True], ids=["browser here", "over ssh"])
def test_the_command_takes_the_browser_or_a_pasted_address(person, calendar, name, issuer, pasted):
    person.write_policy(calendar("client_secret_basic"))
    terminal = person.terminal("login", name, "--client-secret")
    terminal.expect("(not shown):")
    terminal.type(f"{CLIENT_SECRET}\n")
    terminal.expect("address here.")
    back = httpx2.get(re.search(r"http\S+/authorize[!-~]+", terminal.seen)[0], trust_env=False).headers["location"]
    assert httpx2.get(back.replace("state=", "state=x"), trust_env=False).status_code == 404
    if pasted:
        terminal.type("what?\n")
        terminal.expect("Paste all of it")
        terminal.type(f" {back.removeprefix('http://')}\n")
    else:
        assert httpx2.get(back, trust_env=False).status_code == 200
    assert terminal.finish() == 0 and not any(one in terminal.seen for one in (CLIENT_SECRET, *issuer.tokens))
    assert (person.home / f"state/lockgate/logins/{name}.json").exists()


def test_init_logs_in_through_the_browser_and_tries_the_mailbox(cli, mailbox, name, monkeypatch, capsys):
    cli.configure(mailbox)
    monkeypatch.setenv("DISPLAY", ":none")
    monkeypatch.setattr("webbrowser.open", lambda url: httpx2.get(url, follow_redirects=True, trust_env=False))
    monkeypatch.setattr("builtins.input", lambda: "")
    offer_to_try(Places(None, None), Additions({("mail", name): tomllib.loads(mailbox)["mail"][name]}))
    assert re.search("(?s)Logged in.*took the login", capsys.readouterr().out)
    assert [cli.run("login", name, "--forget").returncode for _ in range(2)] == [0, 2]
    assert f"did you mean {name!r}" in cli.run("login", name[:-1]).stderr.lower()


@pytest.mark.parametrize(
    ("policy", "named"),
    [
        ('[mail.a]\naddress = "a@b.test"\noauth.provider = "google"', "client_id"),
        ('[mail.a]\naddress = "a@b.test"\noauth = {}', "client_id"),
        ('[mail.a]\naddress = "a@b.test"\ntoken.env = "A"\noauth = {provider = "google", client_id = "a"}', "place of"),
        ('[mail.a]\naddress = "a@b.test"\ntoken.login = ["b", ""]', "unknown key"),
        ('[calendars.a]\npath = "a.ics"\noauth = { provider = "google", client_id = "a" }', "only with caldav"),
        ('[mcp.a]\nurl = "https://a.test"\noauth.client_id = "a"', "issuer"),
        ('[mcp.a]\nurl = "https://a.test"\noauth.issuer = "http://a.test"', "https://"),
        ('[mcp.a]\nurl = "http://a.test"\noauth = true', "https://"),
        ('[mcp.a]\nurl = "https://a.test"\noauth = true\nkey.env = "A"', "place of key"),
        ('[mcp.a]\ncommand = ["a"]\noauth = true', "goes with url"),
    ],
)
def test_an_oauth_key_that_could_not_work_is_refused(policy, named):
    with pytest.raises(Misuse, match=named):
        checked(policy.encode(), "/policy.toml")
