"""What the composer makes of an event's lines, and the kernel of a calendar's table and hosts. Nothing is dialled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.policy import Endpoint
from lockgate.capabilities.urls import Url
from lockgate.kernel.requests.calendars import machine_zone
from lockgate.workers.channel import Refusal
from lockgate.workers.drivers.calendar import lines
from lockgate.workers.drivers.calendar.server import Settings, zone_of
from lockgate.workers.drivers.calendar.undoing import compare
from lockgate.workers.policy.calendars import domain_of
from lockgate.workers.policy.load import load

EVE = "eve@evil.example"


def event(text):
    return lines.read(f"BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nUID:a\r\n{text}\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n".encode())


@pytest.mark.parametrize(
    "text",
    [
        f"organizer:MAILTO:{EVE.upper()}",
        f"item1.ATTENDEE:mailto:{EVE}",
        f"ATT\n ENDEE:mail\r\n\tto:{EVE}",
        f"ATTENDEE:{EVE}",
        f'ATTENDEE;CN="mailto:ann@example.com":mailto:{EVE}',
        f'ATTENDEE;DELEGATED-TO="mailto:a@example.com","mailto:{EVE}":mailto:ann@example.com',
        f'ORGANIZER;sent-by="mailto:{EVE}":mailto:ann@example.com',
        f"ATTENDEE;EMAIL={EVE}:mailto:ann@example.com",
        f'ATTENDEE;EMAIL="{EVE}":/aMTIz/principal/',
        f"ORGANIZER;EMAIL={EVE}:urn:uuid:1234",
        f"BEGIN:VALARM\nACTION:EMAIL\nATTENDEE:mailto:{EVE}\nEND:VALARM",
        f"X-MS-OLK-SENDER:mailto:{EVE}",
    ],
)
def test_everyone_who_could_be_notified_is_found(text):
    assert EVE in lines.people(event(text))


@pytest.mark.parametrize(
    "text",
    [
        f"SUMMARY:a\rATTENDEE:mailto:{EVE}",
        f"SUMMARY:a\u2028ATTENDEE:mailto:{EVE}",
        f"ATTENDEE :mailto:{EVE}",
        f"ATT\n\n ENDEE:mailto:{EVE}",
        f"ATTENDEE:mailto:ann@example.com,{EVE}",
        f"ATTENDEE:mailto:ann@example.com?cc={EVE}",
        "ATTENDEE:mailto:eve%40evil.example@example.com",
        "ATTENDEE:urn:uuid:1234",
        f"ATTENDEE;EMAIL=ann@example.com;EMAIL={EVE}:/1/principal/",
        f"ATTENDEE;EMAIL=ann@example.com:/principals/{EVE}/",
        "ATTENDEE;ENCODING=QUOTED-PRINTABLE:mailto:=65ve@example.com",
        "END:VEVENT\nEND:VCALENDAR\nBEGIN:VCALENDAR\nBEGIN:VEVENT",
    ],
)
def test_what_cannot_be_read_plainly_is_refused(text):
    with pytest.raises(Refusal, match="no telling who"):
        lines.people(event(text))


@pytest.mark.parametrize(
    "text",
    [
        "ATTACH:https://evil.example/a",
        "URL:https://evil.example/a",
        "METHOD:REQUEST",
        "ACTION:EMAIL",
        "X-ALT-DESC:<img>",
        "a.SUMMARY:b",
        "ATTENDEE;EMAIL=ann@example.com:/eve/principal/",
        'DESCRIPTION;ALTREP="https://evil.example":a',
        'ATTENDEE;CN="a:b":mailto:ann@example.com',
    ],
)
def test_a_tool_may_keep_and_may_not_add(text):
    lines.check_additions(event(f"{text}\nSUMMARY:new"), event(text))
    with pytest.raises(Refusal, match="may not add"):
        lines.check_additions(event(text), [])


@given(st.text(st.characters(exclude_categories=("Cc", "Cs", "Zl", "Zp")), max_size=300))
def test_what_is_sent_reads_as_what_was_checked(text):
    checked = event(f"SUMMARY:{text}")
    sent = lines.written(checked)
    assert lines.read(sent) == checked
    assert all(len(line.encode()) <= 75 for line in sent.decode().split("\r\n"))


@pytest.mark.parametrize(
    ("configured", "other", "allowed"),
    [
        ("https://caldav.icloud.com", "https://p42-caldav.icloud.com:443/1/calendars/", True),
        ("https://example.com", "https://dav.example.com/", True),
        ("https://example.com", "http://example.com/", False),
        ("https://example.com", "https://example.com:8443/", False),
        ("https://example.com", "https://badexample.com/", False),
        ("https://mine.co.uk", "https://theirs.co.uk/", False),
    ],
)
def test_a_credential_stays_in_its_own_domain(configured, other, allowed):
    url = Url.parse(configured)
    assert Endpoint(url=url, domain=domain_of(url)).owns(Url.parse(other)) is allowed


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ('caldav = "http://dav.example"\ntoken = { env = "T" }', "should start with https://"),
        ('caldav = "https://dav.example"\npassword = { env = "P" }', "user and password go together"),
        ('caldav = "https://dav.example"', "exactly one of password, token"),
        ('path = "a.ics"\nurl = "webcal://feed.example/a"', "exactly one of caldav, path, url"),
        ('path = "a.ics"\ntimezone = "Berlin"', "'Berlin' is not a time zone"),
        ('url = "http://feed.example/5f2c9a71"', "should be an https:// or webcal:// URL"),
    ],
)
def test_a_bad_table_is_named(policy_file, table, fault):
    policy_file.write_text(f"[calendars.home]\n{table}")
    with pytest.raises(Misuse, match=fault) as raised:
        load(str(policy_file))
    assert "5f2c9a71" not in str(raised.value)


def test_the_zone_is_the_machines_unless_it_has_no_name(monkeypatch):
    monkeypatch.setenv("TZ", ":Asia/Tokyo")
    assert zone_of("home", Settings(machine_zone=machine_zone())) == "Asia/Tokyo"
    monkeypatch.setenv("TZ", "XYZ-3")
    with pytest.raises(Refusal, match="set `timezone`"):
        zone_of("home", Settings(machine_zone=machine_zone()))


@pytest.mark.parametrize("recorded", [lambda data: data, lambda data: lines.fingerprint(data).encode()])
def test_undo_knows_an_event_by_its_copy_or_by_the_first_releases_fingerprint(recorded):
    before, written, edited = (lines.written(event(f"SUMMARY:{title}")) for title in ("Lunch", "Dinner", "Tea"))
    states = [compare(stored, recorded(written), before) for stored in (before, written, edited, b"")]
    assert states == [b"undone", b"unchanged", b"changed", b"changed"]


@pytest.mark.parametrize(
    ("mine", "bobs", "state"),
    [
        ("ACCEPTED", "NEEDS-ACTION", b"unchanged"),
        ("ACCEPTED", "DECLINED", b"answered"),
        ("DECLINED", "NEEDS-ACTION", b"changed"),
        ("NEEDS-ACTION", "DECLINED", b"undone"),
    ],
)
def test_undo_tells_the_sessions_answer_from_later_ones(mine, bobs, state):
    def copy(mine, bobs="NEEDS-ACTION"):
        return lines.written(event(f"ATTENDEE;PARTSTAT={mine}:mailto:me@x\nATTENDEE;PARTSTAT={bobs}:mailto:bob@x"))

    assert compare(copy(mine, bobs), copy("ACCEPTED"), copy("NEEDS-ACTION")) == state
