"""Answering the invitation in a mail, on the real mail servers."""

import email
import email.policy

import icalendar
import pytest

from lockgate.workers import RawMail, ToolError
from lockgate.workers.tools.invitations import reply_to
from tests.mail.fixtures import ANN, BOB, EVE, ME, letter

REQUEST = f"""BEGIN:VCALENDAR
VERSION:2.0
METHOD:REQUEST
BEGIN:VEVENT
UID:review-7
SEQUENCE:2
DTSTART:20300307T080000Z
SUMMARY:Café\\, at eight
DESCRIPTION:Join at https://meet.example/7
ORGANIZER;CN="Lee: Ann":mailto:{ANN}
ATTENDEE;RSVP=TRUE:mailto:{BOB}
ATTENDEE;PARTSTAT=NEEDS-ACTION;RSVP=TRUE:MAIL
 TO:{ME.upper()}
END:VEVENT
END:VCALENDAR
"""


def invitation(text=REQUEST, to=ME):
    """As Google sends one: in the body, and again as a file."""
    message = letter(subject="Invitation", to=to)
    message.add_alternative(text, subtype="calendar", params={"method": "REQUEST"})
    message.add_attachment(text.encode(), "application", "ics", filename="invite.ics")
    return message


def reply(text, **options):
    return reply_to(RawMail("id", invitation(text, **options).as_bytes(), 0, (ME,), False), "decline")


async def test_the_answer_goes_to_the_organiser_alone(each_home, open_session, newest):
    each_home.deliver(invitation())
    (id,) = await newest(each_home)
    call = (await open_session(each_home.policy(), ["use:home", f"send:{ANN}", f"send:{BOB}"])).call
    refused = await call("answer_invitation", id=id, answer="accept", organiser=[ANN, BOB])
    assert f"the organiser is {ANN}" in refused.text and each_home.post.received == []
    assert not (await call("answer_invitation", id=id, answer="accept", organiser=ANN, note="See you.")).error
    (sent,) = each_home.post.received
    message = email.message_from_bytes(sent.data, policy=email.policy.default)
    text, answer = message.iter_parts()
    assert (sent.recipients, message["subject"], text.get_content().strip()) == (
        [ANN],
        "Accepted: Café, at eight",
        "See you.",
    )
    assert (message.get_content_type(), answer.get_param("method")) == ("multipart/alternative", "REPLY")
    (event,) = icalendar.Calendar.from_ical(answer.get_content()).events
    assert (event["UID"], event["SEQUENCE"], event["ORGANIZER"]) == ("review-7", 2, f"mailto:{ANN}")
    assert (event["ATTENDEE"], event["ATTENDEE"].params["PARTSTAT"]) == (f"mailto:{ME}", "ACCEPTED")


async def test_an_organiser_whom_nobody_vouches_for_is_asked_about(home, open_session, newest):
    home.deliver(invitation(REQUEST.replace(ANN, EVE)))
    (id,) = await newest(home)
    session = await open_session("judge.enabled = false" + home.policy())
    assert (await session.call("answer_invitation", id=id, answer="accept", organiser=EVE)).verdict == "ask"
    assert home.post.received == []


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("METHOD:REQUEST", "METHOD:CANCEL", "no invitation"),
        ("END:VEVENT", "END:VEVENT\nBEGIN:VEVENT\nUID:other\nEND:VEVENT", "several invitations"),
        (ANN, ME, "nobody to answer"),
        ("SEQUENCE:2", f"ORGANIZER:mailto:{EVE}", "nobody to answer"),
        ("at eight", f"\x1bATTENDEE:mailto:{EVE}", "damaged"),
    ],
)
def test_what_is_not_one_plain_invitation_is_not_answered(old, new, fault):
    with pytest.raises(ToolError, match=fault):
        reply(REQUEST.replace(old, new))


def test_an_invitation_to_a_list_or_with_a_link_in_its_title_is_answered():
    text = REQUEST.replace(ME.upper(), "team@example.com").replace("at eight", "https://meet.example/7")
    found = reply(text, to="team@example.com")
    assert found.subject == "Declined" and f"ATTENDEE;PARTSTAT=DECLINED:mailto:{ME}".encode() in found.data
