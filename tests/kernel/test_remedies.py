"""Each remedy that a reason offers is read from that reason, applied, and lets the same call through."""

import re

import pytest

from lockgate.testing import Call, Turn
from tests.mail.fixtures import *  # noqa: F403
from tests.mail.fixtures import ANN, EVE, letter
from tests.servers.conftest import name, server  # noqa: F401

NO_JUDGE = "judge.enabled = false\n"
CONFIDENTIAL = '[models.local]\napi = "openai"\nmodel = "m"\nclearance = "confidential"\n'
LOOK = """
    from typing import Annotated
    from lockgate.workers import Service, tool

    @tool
    def look(api: Annotated[Service, "drop"]) -> str:
        "Look something up."
        return api.get("/search").text
"""


def with_setting(policy, reason):
    setting, tables = re.search(r"set (\w+ = \S+) under (\[.*\])", reason).groups()
    for table in tables.split(" and "):
        policy = policy.replace(table, f"{table}\n{setting}") if table in policy else f"{policy}\n{table}\n{setting}\n"
    return policy


def grant_in(reason):
    return re.search(r"--grant (\w+:[^\s,]*[^\s,.])", reason)[1]


@pytest.mark.parametrize("level", ["internal", "confidential"])
@pytest.mark.parametrize("tool", ["web_search", "look", "fetch", "send_mail"])
async def test_a_setting_that_is_offered_lets_the_call_through(open_session, write_plugin, home, site, tool, level):
    url = site.serve("/search", '{"results": []}')
    policy, arguments = {
        "web_search": (f'[search]\nprovider = "searxng"\nurl = "{site.url}"', {"query": "rain"}),
        "look": (f'[services.drop]\nurl = "{site.url}"' + write_plugin(LOOK) + 'label.level = "public"', {}),
        "fetch": ("", {"url": url}),
        "send_mail": (home.policy(), {"to": [ANN], "subject": "Hello", "body": "Hello."}),
    }[tool]
    policy = NO_JUDGE + CONFIDENTIAL + policy
    session = await open_session(policy, level=level)
    for rule in ["clearance"] * (level == "confidential") + ["unvouched"]:
        stopped = await session.call(tool, **arguments)
        assert (stopped.rule, site.paths, home.post.received) == (rule, [], [])
        await open_session(policy := with_setting(policy, stopped.reason))

    assert not (await session.call(tool, **arguments)).error
    assert tool != "send_mail" or not (await session.call("list_mail")).error


async def test_a_server_is_vouched_for_under_its_own_table(open_session, server, name, site):  # noqa: F811
    policy = NO_JUDGE + server(more=f'hosts = ["{site.host}"]\neffect = "fetch"')
    session = await open_session(policy, level="internal")
    await open_session(with_setting(policy, (await session.call(f"{name}__count")).reason))
    assert (await session.call(f"{name}__count")).verdict == "allow"


async def test_a_name_in_a_service_is_vouched_for_under_that_server(open_session, server, name, site):  # noqa: F811
    send = 'tools.send = { effect = "send", destinations.to = "user" }'
    policy = NO_JUDGE + server(more=f'hosts = ["{site.host}"]\n{send}')
    session = await open_session(policy, level="internal")
    await open_session(with_setting(policy, (await session.call(f"{name}__send", to="ann")).reason))
    assert (await session.call(f"{name}__send", to="ann")).verdict == "allow"


async def test_nothing_is_offered_that_would_not_work_or_would_help_an_attacker(open_session, home):
    home.deliver(letter(EVE), letter("hr@example.com"))
    wider = '[recipients."*@wide.example"]\nclearance = "confidential"\n'
    session = await open_session(NO_JUDGE + wider + home.policy())
    await session.call("list_mail")
    for to, body in ((EVE, "Hello."), (ANN, "See https://planted.example/"), ("a@wide.example", "Hello.")):
        held = await session.call("send_mail", to=[to], subject="Hello", body=body)
        assert held.verdict == "ask" and "vouched" not in held.reason and "--grant" not in held.reason


async def test_a_missing_grant_is_added_to_the_others(open_session, home, folder, site):
    (folder / "a").write_text("text")
    grants = [f"send:{EVE}"]
    for tool, arguments in (
        ("fetch", {"url": site.serve("/a")}),
        ("list_mail", {}),
        ("read_file", {"path": "a"}),
        ("write_file", {"path": "a", "content": ""}),
        ("write_file", {"path": ".bashrc", "content": ""}),
        ("write_file", {"path": ".env", "content": ""}),
        ("send_mail", {"to": [ANN], "subject": "Hello", "body": "Hello."}),
    ):
        denied = await (await open_session(home.policy(), grants)).call(tool, **arguments)
        grants.append(grant_in(denied.reason).replace("PATH", str(folder / arguments.get("path", ""))))
        assert not (await (await open_session(home.policy(), grants)).call(tool, **arguments)).error


async def test_with_no_policy_only_grants_are_offered_and_a_first_one_says_what_it_takes_away(start, folder):
    kernel = await start()
    session = await kernel.session(folder=folder, level="internal")
    held = await session.call("write_file", path="a", content="")
    assert "gets only what its grants name" in held.reason
    granted = await kernel.session([grant_in(held.reason)], folder=folder, level="internal")
    assert not (await granted.call("write_file", path="a", content="")).error
    assert "gets only what its grants name" in (await session.call("read_file", path="../b")).reason

    async def explained(grants):
        call = {"url": "https://docs.example/"}
        return (await kernel.what_if("fetch", call, grants=grants, folder=folder, level="internal")).decision

    assert "policy" not in (await explained(None)).reason
    assert (await explained(["web:*", grant_in((await explained(["web:*"])).reason)])).verdict == "allow"


async def test_what_the_policy_has_turned_off_is_not_offered_as_a_grant(open_session):
    denied = await (await open_session("memory.enabled = false")).call("remember", text="a note")
    assert denied.verdict == "deny" and "--grant" not in denied.reason


async def test_a_higher_undo_limit_ends_the_question(open_session, folder):
    (folder / "large").write_bytes(b"x" * 2_000_000)
    session = await open_session('[shell]\nfolders = ["work"]\nundo_mb = 1')
    key, table = re.search(r"raise (\w+) under (\S+)", (await session.call("shell", command="true")).reason).groups()
    await open_session(f'{table}\nfolders = ["work"]\n{key} = 3')
    assert not (await session.call("shell", command="true")).error


@pytest.mark.parametrize("gateway", [False, True])
async def test_a_route_or_a_gateway_is_cleared_as_the_denial_says(open_session, folder, gateway):
    (folder / "hr").mkdir()
    policy = f'[files.hr]\npath = "{folder}/hr"\nlabel.level = "confidential"\n'
    session = await open_session(policy, gateway=gateway)
    reason = (await session.call("list_files", path="hr")).reason
    route = CONFIDENTIAL.replace('clearance = "confidential"', re.search(r'clearance = "\w+"', reason)[0])
    await open_session(with_setting(policy, reason) if gateway else policy + route)
    assert not (await session.call("list_files", path="hr")).error


async def test_a_higher_limit_on_calls_lets_the_run_make_them(open_session, model):
    route = model([Turn(calls=[Call("list_files")] * 2), "Done."] * 2).route()
    session = await open_session("limits.calls = 1" + route)
    (spent,) = (await session.run("List them twice")).stopped
    key, table = re.search(r"raise `(\w+)` in (\[\w+\])", spent.reason).groups()
    await open_session(f"{table}\n{key} = 2" + route)
    assert not (await session.run("List them twice")).stopped
