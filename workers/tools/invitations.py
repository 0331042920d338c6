"""The answer to an invitation that came by mail: an iTIP REPLY (RFC 5546), which names no other attendee."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal

from lockgate.capabilities.links import links_in
from lockgate.workers import RawMail, Recipients, ToolError
from lockgate.workers.channel import Refusal
from lockgate.workers.drivers.calendar import lines
from lockgate.workers.tools.calendar_blocks import Block, calendars_in

Answer = Literal["accept", "decline", "tentative"]
Organiser = Annotated[Recipients, "The mail address of the invitation's organiser, who is told."]
ANSWERS: dict[Answer, Literal["ACCEPTED", "DECLINED", "TENTATIVE"]] = {
    "accept": "ACCEPTED",
    "decline": "DECLINED",
    "tentative": "TENTATIVE",
}
LARGEST_INVITATION = 1024 * 1024

_ECHOED = ("UID", "SEQUENCE", "RECURRENCE-ID", "DTSTART", "DTEND", "DURATION", "SUMMARY")


@dataclass(frozen=True)
class Reply:
    organiser: str
    subject: str
    data: bytes


def reply_to(mail: RawMail, answer: Answer) -> Reply:
    invitation, addressed = _invitation_in(mail)
    events = invitation.inner("VEVENT")
    try:
        organisers = set().union(*(_person(line) for event in events for line in event.all("ORGANIZER")))
        if len(organisers) != 1 or not organisers.isdisjoint(mail.owner):
            raise ToolError("The invitation does not have one organiser other than you, so there is nobody to answer.")
        organiser, attendee = organisers.pop(), _attendee(events, mail.owner, addressed)
        own = [f"DTSTAMP:{datetime.now(UTC):%Y%m%dT%H%M%SZ}", f"ORGANIZER:mailto:{organiser}"]
        own.append(f"ATTENDEE;PARTSTAT={ANSWERS[answer]}:mailto:{attendee}")
        parts = [*invitation.inner("VTIMEZONE"), *(Block("VEVENT", [*one.all(*_ECHOED), *own]) for one in events)]
        reply = Block("VCALENDAR", ["VERSION:2.0", "PRODID:-//Lockgate//EN", "METHOD:REPLY"], parts)
        data = lines.written(lines.read(reply.text().encode()))
    except Refusal:
        raise ToolError("The invitation is damaged; answer it in a calendar program.") from None
    return Reply(organiser, _subject(answer, events[0]), data)


def _invitation_in(mail: RawMail) -> tuple[Block, list[str]]:
    """It, and those to whom it was sent. Google sends it twice, as a part of the body and as a file."""
    from lockgate.workers.tools.mime import Parsed

    parsed = Parsed(mail.data)
    parts = [one for one in parsed.parts if one.type == "text/calendar" or one.name.lower().endswith(".ics")]
    if sum(len(one.data) for one in parts) > LARGEST_INVITATION:
        raise ToolError(f"An invitation may have at most {LARGEST_INVITATION:,} bytes.")
    calendars = [calendar for one in parts for calendar in calendars_in(one.source())]
    requests = [one for one in calendars if one.value("METHOD").upper() == "REQUEST" and one.inner("VEVENT")]
    uids = {event.value("UID") for one in requests for event in one.inner("VEVENT")}
    if len(uids) != 1 or "" in uids:
        raise ToolError(f"This message holds {'several invitations' if len(uids) > 1 else 'no invitation'} to answer.")
    return requests[0], parsed.addresses("to", "cc")


def _attendee(events: list[Block], owner: tuple[str, ...], addressed: list[str]) -> str:
    """Whoever was invited through a mailing list is not on the event."""
    invited = [address for event in events for line in event.all("ATTENDEE") for address in _person(line)]
    for address in (*invited, *addressed, *(owner if len(owner) == 1 else ())):
        if address in owner:
            return address
    raise ToolError("The invitation names none of your addresses, so there is no telling which should answer.")


def _person(line: str) -> set[str]:
    """Nobody, for a room or a group that has no address."""
    try:
        return lines.person(lines.parse(line.strip()))
    except Refusal:
        return set()


def _subject(answer: Answer, event: Block) -> str:
    """A mail may hold no link that was not in the call's arguments."""
    title = re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nN" else escape[1], event.value("SUMMARY"))
    title, word = " ".join(title.split())[:200], ANSWERS[answer].capitalize()
    return f"{word}: {title}" if title and not links_in(title) else word
