"""Answering invitations, and people who are stored as paths. Radicale does no scheduling."""

import re

import pytest

from lockgate.workers.channel import Refusal
from lockgate.workers.drivers.calendar import lines
from lockgate.workers.drivers.calendar.answering import answered
from lockgate.workers.drivers.calendar.messages import AnswerEvent

ANN, BOB = "ann@example.com", "bob@example.com"
TIMES = "DTSTART:20300307T080000Z\nDTEND:20300307T100000Z\nSUMMARY:Review\n"
INVITED = f"""{TIMES}ORGANIZER;EMAIL={ANN}:/ann/principal/
ATTENDEE;EMAIL=me@example.com;PARTSTAT=NEEDS-ACTION:/me/principal/
ATTENDEE;PARTSTAT=NEEDS-ACTION:mailto:{BOB}
ATTENDEE;CUTYPE=ROOM:urn:uuid:1234"""


@pytest.fixture
def granted(account, open_session):
    async def granted(*people):
        return await open_session(account.policy(), ["use:home", *(f"send:{one}" for one in people)])

    return granted


async def test_an_answer_changes_one_word_needs_only_the_organiser_and_is_undone(account, granted, _shared):
    event, before, session = account.put("review", INVITED), account.stored(), await granted(ANN, BOB)
    assert (
        f"could notify {ANN}." in (await session.call("answer_event", event=event, answer="accept", organiser=BOB)).text
    )
    assert account.stored() == before
    assert not (await session.call("answer_event", event=event, answer="accept", organiser=ANN)).error
    assert account.stored() == before.replace("NEEDS-ACTION:/me/", "ACCEPTED:/me/") != before
    await _shared.undo(session.id)
    assert account.stored() == before


async def test_one_occurrence_is_answered_alone(account, granted, _shared):
    event = account.put("weekly", f"{INVITED}\nRRULE:FREQ=WEEKLY;COUNT=3")
    before, session = account.stored(), await granted(ANN)
    for answer in ("tentative", "decline"):
        await session.call("answer_event", event=event, answer=answer, organiser=ANN, occurrence="2030-03-14T09:00")
    listed = (await session.call("list_events", start="2030-03-01", end="2030-03-31")).text
    assert re.findall(r"me@example.com( \(\w+\))?", listed) == ["", " (declined)", ""]
    await _shared.undo(session.id)
    assert account.stored() == before


async def test_an_answer_is_decided_and_is_no_way_to_edit_your_own_event(account, open_session, granted):
    theirs = account.put("theirs", INVITED)
    own = account.put("own", f"{TIMES}ORGANIZER:mailto:me@example.com\nATTENDEE:mailto:me@example.com")
    before, session = account.stored(), await open_session(account.policy())
    assert (await session.call("answer_event", event=theirs, answer="accept", organiser=ANN)).verdict == "ask"
    result = await (await granted(ANN)).call("answer_event", event=own, answer="decline", organiser=ANN)
    assert "nobody to answer" in result.text and account.stored() == before


async def test_people_who_are_stored_as_paths_count_as_their_addresses(account, granted):
    people = f"ORGANIZER;EMAIL=me@example.com:/me/principal/\nATTENDEE;EMAIL={ANN}:/ann/principal/"
    event = account.put("review", f"{TIMES}{people}\nATTENDEE;EMAIL={BOB}:urn:uuid:1234")
    call = (await granted(ANN, BOB)).call
    assert f"could notify {ANN}, {BOB}." in (await call("change_event", event=event, title="Later")).text
    assert not (await call("change_event", event=event, title="Later", invite=ANN, uninvite=BOB)).error
    assert "Later" in account.stored()
    assert re.findall("^ATTENDEE.*", account.stored(), re.MULTILINE) == [f"ATTENDEE;EMAIL={ANN}:/ann/principal/"]


@pytest.mark.parametrize("last", ["ATTENDEE:mailto:eve@evil.example", "DTEND:https://evil.example", "DTEND:1\nURL:a"])
def test_an_occurrence_is_no_way_to_add_a_line(ics, last):
    request = AnswerEvent(
        version="", answer="ACCEPTED", occurrence=("RECURRENCE-ID:20300314", "DTSTART:20300314", last)
    )
    with pytest.raises(Refusal):
        answered(lines.read(ics(f"{INVITED}\nRRULE:FREQ=WEEKLY").encode()), request, {"me@example.com"})


def test_an_answer_is_given_for_nobody_else(ics):
    old = lines.read(ics(f"{INVITED}\nATTENDEE;EMAIL=me@example.com:mailto:{BOB}").encode())
    new, told = answered(old, AnswerEvent(version="", answer="DECLINED"), {"me@example.com"})
    assert ([line.value for line in new if line not in old], told) == (["/me/principal/"], {ANN})
