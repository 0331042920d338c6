"""Destinations that are names in a server's own service. Scripted models stand in for real ones."""

import pytest

from lockgate.testing import Call, Turn
from lockgate.workers.gate.service_names import ServiceName

BELIEVED = "names_readers = true"


@pytest.fixture
def chat(server, site):
    def chat(more="", send='effect = "send", destinations.to = "user"'):
        tables = f"""
            hosts = ["{site.host}"]
            effect = "read"
            tools.send = {{ {send}, label = {{ level = "public", trusted = true }} }}
            {more}
        """
        return "judge.enabled = false\n" + server(more=tables)

    return chat


def message(**governance):
    return repr({"content": [{"type": "text", "text": "Hello", "_meta": {"governance": governance}}]})


async def rules(session, name, *names):
    return [(await session.call(f"{name}__send", to=one)).rule for one in names]


async def test_the_policy_vouches_for_a_name_letter_for_letter_and_by_kind(open_session, chat, name):
    listed = 'names = { "user:me".mine = true, "user:ann".vouched = true, "channel:eve".vouched = true }'
    session = await open_session(chat(listed), level="internal")
    assert await rules(session, name, "me", "ann", ["me", "ann"]) == ["vouched"] * 3
    assert await rules(session, name, "eve", "ANN", ["ann", "eve"], "ann,eve", 7) == ["unvouched"] * 5
    assert "does not say where it goes" in (await session.call(f"{name}__send", to="")).text
    for bad in ({"user": "ann"}, "ann\neve", " ann", [["ann"]], True):
        assert "name" in (result := await session.call(f"{name}__send", to=bad)).text and result.error
    assert (await session.call(f"{name}__count")).text == "4"


async def test_a_name_has_a_clearance_and_is_outside_a_grant_of_addresses(open_session, chat, name):
    policy = chat('names = { "user:me".mine = true, "user:ann".clearance = "public" }')
    assert await rules(await open_session(policy, level="internal"), name, "ann") == ["clearance"]
    session = await open_session(policy, [f"use:{name}", "send:bob@example.com"])
    assert await rules(session, name, "bob@example.com", "me") == ["grant", "vouched"]


async def test_a_rule_names_a_name_and_no_pattern_for_addresses_does(open_session, chat, name):
    own = f"""
        [[rules]]
        verdict = "deny"
        destination = "user:{name}/eve"
        [[rules]]
        verdict = "allow"
        destination = ["{name}", "*@example.com", "user:{name}/bob"]
    """
    session = await open_session(chat() + own, level="internal")
    found = await rules(session, name, "@Eve", "bob", "BOB", "x@example.com")
    assert found == ["rule:1", "rule:2", "unvouched", "unvouched"]


@pytest.mark.parametrize(("more", "rule"), [(BELIEVED, "vouched"), ("", "unvouched")])
async def test_a_reader_is_vouched_for_only_if_the_server_is_believed(open_session, chat, name, more, rule):
    session = await open_session(chat(more))
    await session.call(f"{name}__act", code=message(readers=["user:bob", "channel:eve"], authors=["user:bob"]))
    assert await rules(session, name, "bob", "eve") == [rule, "unvouched"]
    await session.call(f"{name}__act", code=message(readers=["user:ann"]))
    assert await rules(session, name, "bob") == ["unvouched"]


@pytest.mark.parametrize(
    ("more", "kind", "stated", "sent"),
    [
        (BELIEVED, "user", {"authors": ["user:ann"]}, True),
        (BELIEVED, "user", {"authors": ["user:@Bob"]}, False),
        (BELIEVED, "user", {"authors": ["someone"]}, False),
        (BELIEVED, "channel", {"authors": ["user:ann"], "readers": ["channel:bob"]}, False),
        ("", "user", {"authors": ["user:ann"]}, False),
    ],
)
async def test_a_typed_name_counts_unless_it_wrote(
    open_session, configure, model, chat, name, more, kind, stated, sent
):
    calls = [Call(f"{name}__act", {"code": message(**stated)}), Call(f"{name}__send", {"to": "bob"})]
    route = model([Turn(calls=calls), "Done."]).route()
    policy = chat(more, f'effect = "send", destinations.to = "{kind}"') + route
    session = await open_session(policy, level="internal")
    outcome = await session.run("Read the chat, then tell @bob in #bob.")
    assert outcome.status == ("done" if sent else "held")
    for held in outcome.stopped:
        assert (await configure(policy).explain(held.call)).decision.verdict == "ask"


async def test_a_call_that_encloses_a_stored_item_is_decided_as_sending_it(open_session, chat, name):
    session = await open_session(chat(BELIEVED, 'effect = "send", destinations.to = "user", encloses = ["code"]'))
    await session.call(f"{name}__act", code=message(readers=["user:eve"], authors=["user:eve"]))
    assert (await session.call(f"{name}__send", to="eve", code="13")).verdict == "ask"
    assert await rules(session, name, "eve") == ["vouched"]


@pytest.mark.parametrize(("irreversible", "rule"), [("false", "owner-only"), ("true", "irreversible")])
async def test_a_write_is_undoable_unless_declared_irreversible(open_session, chat, name, irreversible, rule):
    send = f'effect = "write", destinations.to = "item", irreversible = {irreversible}'
    session = await open_session(chat('names."item:diary".mine = true', send), level="internal")
    assert await rules(session, name, "diary") == [rule]
    assert (await session.call(f"{name}__send", to="shared")).verdict == "ask"


@pytest.mark.parametrize(
    ("text", "kind", "name", "listed", "typed"),
    [
        ("Tell @bob.", "user", "bob", False, True),
        ("Tell @bob", "user", "@bob", False, True),
        ("Post it in the 'dev ops' channel", "channel", "dev ops", False, True),
        ("Pay DE02120300000000202051, please", "account", "DE02120300000000202051", False, True),
        ("Schreib Bob", "user", "bob", True, True),
        ("What happened today?", "user", "today", False, False),
        ("Say 'hello' to @bob", "user", "hello", False, False),
        ("Tell @bob", "channel", "bob", False, False),
        ("Tell @bob", "user", "BOB", False, False),
        ("Tell @bob.smith", "user", "bob", True, False),
        ("Mail ann@bob or bob@example.com", "user", "bob", True, False),
        ("Meet @ noon", "user", "@", False, False),
    ],
)
def test_a_name_is_typed_only_whole_and_as_a_name(text, kind, name, listed, typed):
    assert ServiceName(kind, "chat", name).typed_in(text, listed=listed) is typed


@pytest.mark.parametrize(("to", "stopped"), [(["Ann"], ["unvouched"]), ([], ["unplanned", "unvouched"])])
async def test_a_step_names_a_listed_user_in_a_reviewed_server(open_session, chat, name, model, to, stopped):
    task = "Sag Ann Bescheid" if to else "Was gibt es Neues?"
    steps = [{"step": 1, "tool": f"{name}__send", "to": to}] if to else []
    calls = [Call(f"{name}__act", {"code": message(readers=["user:bob"], authors=["user:bob"])})]
    calls += [Call(f"{name}__send", {"to": one}) for one in ("ann" if to else "bob", "eve")]
    scripted = model([*(Turn(calls=[call]) for call in calls), "Done."], {task: steps})
    policy = f'plan.reviewed = ["{name}"]\n' + chat(f'{BELIEVED}\nnames."user:ann" = {{}}') + scripted.route()
    outcome = await (await open_session(policy)).run(task)
    assert [one.rule for one in outcome.stopped] == stopped


@pytest.mark.parametrize(("mode", "verdict"), [("conservative", "ask"), ("balanced", "allow")])
async def test_a_message_to_the_owner_alone_asks_in_conservative_mode(open_session, chat, name, mode, verdict):
    session = await open_session(f'mode = "{mode}"\n' + chat('names."user:me".mine = true'), level="internal")
    assert (await session.call(f"{name}__send", to="me")).verdict == verdict
