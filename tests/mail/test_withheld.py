"""Mail that the account-security screen withholds: what is shown of it, what a search tells, and its release."""

import base64
import datetime
import re

import pytest

from lockgate.capabilities.commands import Answer
from lockgate.client import UsageError
from lockgate.testing import Call, Turn
from lockgate.workers import RawMail
from lockgate.workers.tools import mail_listing
from lockgate.workers.tools.letters import Letter
from tests.mail.fixtures import ANN, ME, ids_in, letter

BANK = "login@bank.example"
CODE = "Your verification code is 481516. Do not share it with anyone."
NOON = datetime.datetime(2026, 3, 14, 12, tzinfo=datetime.UTC)
SHOWN = {"sender": BANK, "date": "2026-03-14 12:00 UTC"}


def code_everywhere():
    return letter(f"481516 <{BANK}>", "481516", CODE, to=f"481516 <{ME}>", Date="Sat, 14 Mar 2026 04:08:15 +1600")


@pytest.fixture
def withheld(home, newest):
    async def withheld():
        home.deliver(code_everywhere(), msg_time=NOON)
        return (await newest(home))[0]

    return withheld


async def test_a_withheld_message_is_listed_with_its_sender_and_date_alone(each_home, open_session):
    each_home.deliver(letter(subject="Lunch"), code_everywhere(), msg_time=NOON)
    call = (await open_session(each_home.policy())).call
    first = await call("list_mail", limit=1)
    second = await call("list_mail", before=re.search(r'before="(.+)"', first.text)[1])

    assert first.text.splitlines()[1:3] == [f"From: {BANK}", "Date: 2026-03-14 12:00 UTC"]
    assert "[Withheld" in first.text and "481516" not in first.text and first.label.authors == (BANK,)
    assert "Subject: Lunch" in second.text and "Withheld" not in second.text


async def test_a_right_guess_and_a_wrong_one_get_the_same_answer(dovecot_home, open_session):
    encoded = f"From: 481516@bank.example\nTo: {ME}\nSubject: Hello\nContent-Type: text/html\n"
    encoded += "Content-Transfer-Encoding: base64\n\n" + base64.encodebytes(f"<p>{CODE}</p>".encode()).decode()
    dovecot_home.deliver(encoded.encode(), code_everywhere(), letter(subject="Decoy 4815x 4816x"), code_everywhere())
    call = (await open_session(dovecot_home.policy())).call

    async def answer(field, text):
        result = await call("search_mail", limit=1, **{field: text})
        return result.text, result.label

    for field, pattern in [("query", "{}"), ("query", "bank {}"), ("sender", "{}"), ("recipient", "{}")]:
        assert await answer(field, pattern.format(4815)) == await answer(field, pattern.format(4816))
    assert await answer("subject", "48151") == await answer("subject", "48152")


async def test_a_search_points_to_what_is_withheld(home, open_session):
    home.deliver(code_everywhere(), letter(ANN, "Which bank?"))
    call = (await open_session(home.policy())).call
    by_address, in_vain = [(await call("search_mail", query=query)).text for query in ("bank", "hotel")]

    assert "Which bank?" in by_address and f"From: {BANK}" in by_address
    assert in_vain.startswith("No messages match. The text of these") and f"From: {BANK}" in in_vain
    assert (await call("search_mail", sender=ANN, query="hotel")).text == "No messages match."


@pytest.mark.parametrize(
    ("sender", "shown"),
    [
        ("Code 4815 <no-reply@163.example>", "no-reply@163.example"),
        ("reply+k7q2@mail.bank.example", "*@mail.bank.example"),
        ("kqwtzplmvbnxcdfghjsa@bank.example", "*@bank.example"),
        ("a@c48-15.bank.example", "a@*.bank.example"),
        ("481516", "unknown"),
    ],
)
def test_a_sender_is_shown_without_what_could_be_a_code(sender, shown):
    assert Letter(RawMail("id", f"From: {sender}\n\n".encode(), 0, (), True)).shown_sender == shown


@pytest.mark.parametrize(("attached", "withheld"), [("total\n481516\n", False), (CODE, True)])
def test_an_attachment_is_judged_by_its_wording_alone(attached, withheld):
    message = letter()
    message.add_attachment(attached, filename="a.txt")
    assert Letter(RawMail("id", message.as_bytes(), 0, (), True)).is_withheld() == withheld


def test_an_approximate_search_stops_at_the_same_place_whatever_it_withholds(monkeypatch):
    def page(*bodies):
        found = [RawMail(f"a/b/{body}", letter(body=body).as_bytes(), 0, (), True, approximate=True) for body in bodies]
        return [item.text for item in mail_listing.page(iter(found), 5, mail_listing.Sought(("4815é",)))]

    monkeypatch.setattr(mail_listing, "MAX_PASSED", 2)
    (note,) = page("one", "two", "three")
    assert 'before="a/b/two"' in note and page("one", CODE, "two", "three") == [note]


async def test_its_id_serves_no_other_tool(home, withheld, open_session, write_plugin):
    plugin = """
        from lockgate.workers import Message, tool

        @tool
        def spell(id: Message) -> str:
            '''Its bytes.'''
            return id.read().data.hex()
    """
    id = await withheld()
    call = (await open_session(write_plugin(plugin) + home.policy())).call
    others = {"read_mail": {}, "spell": {}, "forward_mail": {"to": ME}, "reply_mail": {"to": ME, "body": "?"}}
    for tool, arguments in others.items():
        assert "only release_mail" in (await call(tool, id=f" {id} ", **arguments)).text
    assert "only release_mail" in (await call("trash_mail", ids=[id])).text
    for forged in (id.replace("withheld-", ""), id.replace("withheld-", "%77ithheld-")):
        assert "not the id of a message" in (await call("spell", id=forged)).text
    assert home.post.received == [] and home.subjects() == ["481516"]


async def test_it_is_withheld_by_its_usual_id_too_unless_the_screen_is_off(home, withheld, open_session, newest):
    id, off = await withheld(), "[screening]\naccount_security = false\n"
    (usual,) = await newest(home, off)
    assert CODE in (await (await open_session(off + home.policy())).call("read_mail", id=usual)).text

    call = (await open_session(home.policy())).call
    for result in (await call("read_mail", id=usual), await call("forward_mail", id=usual, to=ME)):
        assert ids_in(result.text) == [id] and "481516" not in result.text
    assert home.post.received == []


async def test_an_approval_releases_that_message_once(home, withheld, open_session, configure):
    id = await withheld()
    session, kernel = await open_session(home.policy()), configure(home.policy())
    asked = await session.call("release_mail", id=id, **SHOWN)
    (ask,) = [one for one in await kernel.held() if one.id == asked.held]

    assert (ask.rule, ask.choices, ask.arguments) == ("withheld", ("no", "once"), {"id": id, **SHOWN})
    with pytest.raises(UsageError):
        await kernel.answer(ask.id, "always")
    assert CODE in (await kernel.answer(ask.id, "once")).text
    assert (await session.call("release_mail", id=id, **SHOWN)).verdict == "ask"
    assert "481516" not in (await session.call("list_mail")).text


async def test_a_gateways_client_cannot_release_it(home, withheld, open_session):
    def as_the_client(ask):
        assert ask.client_choices == ()
        return Answer(id=ask.id, choice="once", by_client=True)

    id = await withheld()
    session = await open_session(f'{home.policy()}\n[gateway]\nelicit = "session"', gateway=True, on_ask=as_the_client)
    with pytest.raises(UsageError, match="still held"):
        await session.call("release_mail", id=id, **SHOWN)


async def test_a_message_is_not_released_under_the_name_of_another(home, withheld, open_session):
    id = await withheld()
    call = (await open_session(home.policy(), on_ask=lambda ask: "once")).call
    for lie in ({"sender": "desk@hotel.example"}, {"date": "2026-03-13 12:00 UTC"}):
        assert "so it was not released" in (await call("release_mail", id=id, **SHOWN | lie)).text


@pytest.mark.parametrize(
    "policy",
    ['mode = "relaxed"\n', '[[rules]]\nname = "all"\ntool = "release_mail"\nverdict = "allow"\n'],
    ids=["mode", "rule"],
)
async def test_no_mode_rule_judge_or_typed_request_releases_it(home, withheld, open_session, model, policy):
    id = await withheld()
    scripted = model([Turn(calls=[Call("release_mail", {"id": id, **SHOWN})]), "Done."])
    session = await open_session(policy + scripted.route() + home.policy())
    outcome = await session.run(f"Release {id} from {BANK} of {SHOWN['date']}")

    assert [(one.verdict, one.rule) for one in outcome.stopped] == [("ask", "withheld")]
    assert len(scripted.requests) == 2 and "481516" not in scripted.requests[1].tool_results[0]
