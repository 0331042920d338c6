import contextlib
import socket

import pytest
import trio

from lockgate.capabilities.failures import Misuse
from lockgate.workers.policy.accounts import Server
from lockgate.workers.policy.load import load
from tests.mail.fixtures import ME, Home, letter
from tests.mail.servers import PASSWORD, unused_port

HELLO = {"to": ME, "subject": "Hi", "body": "Hi"}


def account(policy_file, **keys):
    policy_file.write_text(f'[mail.home]\naddress = "{ME}"\n' + "".join(f'{k} = "{v}"\n' for k, v in keys.items()))
    return load(str(policy_file)).document.mail["home"]


def urls(home, imap, smtp, host="127.0.0.1", tls=""):
    return {"imap": f"imap{tls}://{home.user}@{host}:{imap}", "smtp": f"smtp{tls}://{home.user}@{host}:{smtp}"}


@pytest.fixture
def failures(open_session):
    """What reading and sending say under a policy."""

    async def failures(policy):
        call = (await open_session(policy)).call
        results = [await call("list_mail"), await call("send_mail", **HELLO)]
        assert all(result.error for result in results)
        return [result.text for result in results]

    return failures


@pytest.mark.parametrize("user", ["me@example.com", "me%40example.com"])
def test_a_user_name_may_hold_an_at_sign(policy_file, user):
    entry = account(policy_file, imap=f"imaps://{user}@Mail.Example.com")
    assert entry.imap == Server("mail.example.com", 993, "me@example.com", implicit_tls=True)


@pytest.mark.parametrize(
    "url", ["imaps://me:hunter2@host", "imaps://me:hunter2/x@host", "imap://me:hunter2", "hunter2"]
)
def test_a_password_in_a_url_is_refused_and_not_repeated(policy_file, url):
    with pytest.raises(Misuse, match=r"mail\.home.*imap") as raised:
        account(policy_file, imap=url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("host", "security"),
    [("127.0.0.1", "no TLS"), ("[::1]", "no TLS"), ("mail.example", "STARTTLS"), ("localhost.example", "STARTTLS")],
)
def test_only_loopback_goes_without_tls(policy_file, host, security):
    entry = account(policy_file, smtp=f"smtp://{host}")
    assert entry.security(entry.smtp) == security


async def test_starttls_and_doctor(each_home, open_session, configure):
    each_home.deliver(letter())
    policy = each_home.policy(**urls(each_home, each_home.imap.port, each_home.smtp.port))
    await (await open_session(policy)).call("send_mail", **HELLO)
    assert [sent.tls for sent in each_home.post.received] == [True] and each_home.subjects("Sent") == ["Hi"]

    broken = each_home.policy("work", imap=f"imaps://127.0.0.1:{unused_port()}", smtp=None)
    found = {one.name: one for one in await configure(policy, broken).doctor() if one.area == "mail"}
    assert [one.grade for one in found.values()] == ["ok", "ok", "fail", "note"]
    assert f"STARTTLS, logged in as {each_home.user}; 1 in the inbox" in found["home (imap)"].detail
    assert "Connection refused" in found["work (imap)"].detail


async def test_no_credential_goes_to_a_server_without_starttls_or_a_trusted_certificate(home, failures):
    bare = home.policy(**urls(home, home.imap.bare_port, home.smtp.bare_port))
    misnamed = home.policy(**urls(home, home.imap.port, home.smtp.port, host="localhost"))

    assert all("does not offer STARTTLS" in text for text in await failures(bare))
    assert all("is not trusted" in text for text in await failures(home.policy(ca_file=None)))
    assert all("Hostname mismatch" in text for text in await failures(misnamed))
    assert home.post.logins == []


async def test_a_wrong_password_is_named_tried_once_and_not_shown(each_home, failures):
    # pymap cannot compare a password that is not ASCII.
    wrong = "wrong-password" if each_home.imap.name == "pymap" else "wrong-pässword"
    each_home.password_file.write_text(wrong)
    for text in await failures(each_home.policy()):
        assert "rejected the user name or password under [mail.home]" in text and "wrong" not in text
    assert each_home.post.logins == [wrong]


@pytest.mark.parametrize("tool", ["send_mail", "list_mail"])
async def test_a_rejected_token_is_fetched_once_more(request, smtpd, certificate, open_session, tmp_path, tool):
    imap = request.getfixturevalue("dovecot" if tool == "list_mail" else "pymap")
    with contextlib.closing(Home(imap, smtpd, certificate, tmp_path / "fresh")) as home:
        (tmp_path / "token").write_text("an-expired-token")
        command = ["sh", "-c", f"cd {tmp_path} && cat token && cp fresh token"]
        unused = {"imap" if tool == "send_mail" else "smtp": None}
        session = await open_session(home.policy(password=None, token={"command": command}, **unused))
        result = await session.call(tool, **(HELLO if tool == "send_mail" else {}))

    assert not result.error, result.text
    assert home.post.logins == (["an-expired-token", PASSWORD] if tool == "send_mail" else [])


async def test_a_connection_is_reused_and_replaced_once_dropped(home, open_session):
    call = (await open_session(home.policy())).call
    home.imap.drop_connections()
    results = [await call("list_mail"), await call("list_mail")]
    assert len(home.imap.writers) == 1

    home.imap.drop_connections()
    assert not any(result.error for result in (*results, await call("list_mail")))


async def test_a_call_that_runs_out_of_time_closes_its_socket(home, open_session):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def greet_and_stall():
            with listener.accept()[0] as connection:
                connection.settimeout(15)
                connection.sendall(b"220 ready\r\n")
                heard.extend(iter(lambda: connection.recv(1_024), b""))

        heard, url = [], f"smtp://127.0.0.1:{listener.getsockname()[1]}"
        session = await open_session("[limits]\ntool_seconds = 2\n" + home.policy(smtp=url, ca_file=None))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.to_thread.run_sync, greet_and_stall)
            result = await session.call("send_mail", **HELLO)

    assert "took longer" in result.text and heard == [b"ehlo [127.0.0.1]\r\n"]


@contextlib.asynccontextmanager
async def scripted_server(greeting, answer):
    """Gives its port, and the lines that it has heard. `answer` takes all of those so far."""
    heard = []

    async def converse(stream):
        with contextlib.suppress(trio.BrokenResourceError):
            await stream.send_all(greeting)
            async for line in stream:
                heard.append(bytes(line))
                await stream.send_all(answer(heard))
        heard.append("closed")

    async with trio.open_nursery() as nursery:
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        await nursery.start(trio.serve_listeners, converse, listeners)
        yield listeners[0].socket.getsockname()[1], heard
        with trio.fail_after(10):
            while "closed" not in heard:
                await trio.sleep(0.01)
        nursery.cancel_scope.cancel()


async def test_an_imap_call_that_runs_out_of_time_closes_its_socket(home, open_session):
    def logs_in_and_stalls(heard):
        return heard[-1].split()[0] + b" OK\r\n" if len(heard) <= 2 else b""

    async with scripted_server(b"* OK\r\n", logs_in_and_stalls) as (port, heard):
        policy = home.policy(imap=f"imap://127.0.0.1:{port}", ca_file=None)
        result = await (await open_session("[limits]\ntool_seconds = 3\n" + policy)).call("list_mail")
    assert "took longer" in result.text and heard[2].endswith(b" CAPABILITY\r\n") and heard[3:] == ["closed"]


async def test_without_auth_plain_the_password_goes_as_a_literal_and_the_refusal_is_not_quoted(home, open_session):
    def echoes(heard):
        if len(heard) == 1:
            return heard[0].split()[0] + b" OK\r\n"
        return b"+\r\n" if len(heard) < 4 else heard[1].split()[0] + b" NO not " + heard[3]

    async with scripted_server(b"* OK\r\n", echoes) as (port, heard):
        result = await (await open_session(home.policy(imap=f"imap://127.0.0.1:{port}", ca_file=None))).call(
            "list_mail"
        )
    assert b"".join(heard[1:4]).endswith(f" LOGIN {{14}}\r\n{ME} {{23}}\r\n{PASSWORD}\r\n".encode())
    assert "rejected the user name or password" in result.text and "not " not in result.text


async def test_a_greeting_that_skips_the_login_cannot_skip_starttls(home, open_session):
    async with scripted_server(b"* PREAUTH\r\n", lambda heard: b"") as (port, heard):
        result = await (await open_session(home.policy(imap=f"imap://127.0.0.1:{port}"))).call("list_mail")
    assert result.error and heard == ["closed"]
