"""Finds a calendar from its own URL or its account's (RFC 4791 and RFC 6764).

It runs in a driver of its own, which sees no tool's request and no event. The kernel keeps every other driver
inside the calendar that this one names. A reply may have no document type, and so has no entities.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import unquote, urljoin
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from lockgate.capabilities.dav import Query
from lockgate.capabilities.driving import Serve
from lockgate.capabilities.replies import Response
from lockgate.capabilities.urls import Url
from lockgate.workers.channel import Channel, Refusal
from lockgate.workers.drivers.calendar.server import Server
from lockgate.workers.drivers.serving import serve

_NAMES = {"d": "DAV:", "c": "urn:ietf:params:xml:ns:caldav"}
_QUERY = b"""<?xml version="1.0" encoding="utf-8"?>
<d:propfind xmlns:d="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"><d:prop>
<d:resourcetype/><d:displayname/><d:current-user-principal/><c:calendar-home-set/>
<c:supported-calendar-component-set/>
</d:prop></d:propfind>"""
_HOME = ".//c:calendar-home-set/d:href"
_PRINCIPAL = ".//d:current-user-principal/d:href"


@dataclass(frozen=True)
class Answer:
    head: Response
    data: bytes


class Unchosen(Refusal):
    """The calendars' names are kept out of the message, which a handle that may not read could see."""

    def __init__(self, calendar: str, names: list[str]) -> None:
        advice = f"set `name` under [calendars.{calendar}] to one of the account's calendars"
        super().__init__("failed", f"The calendar {calendar}: {advice}, which `lockgate doctor` lists.")
        self.listed = f"{advice}: {', '.join(repr(name[:80]) for name in names[:50])}"


def main(channel: Channel) -> None:
    serve(channel, _answer)


def discover(server: Server) -> Url:
    """The collection's URL, which ends in a slash."""
    configured = Url.parse(server.settings.caldav or "")
    answer = _properties(server, configured)
    if answer.head.status == 404 and configured.target != "/":
        # Going on to the account would quietly put another calendar in the place of a mistyped one.
        raise server.fault(f"there is nothing at {configured}")
    if answer.head.status != 207 or not _leads_on(_parsed(server, answer)):
        answer = _properties(server, replace(configured, target="/.well-known/caldav"))
    if answer.head.status != 207:
        raise server.fault(f"there is no CalDAV service at {configured} (HTTP {answer.head.status})")
    if _is_calendar(_parsed(server, answer)):
        return _as_folder(Url.parse(answer.head.url))
    if not _parsed(server, answer).findtext(_HOME, "", _NAMES):
        answer = _properties(server, _linked(server, answer, _PRINCIPAL))
    return _choose(server, _properties(server, _linked(server, answer, _HOME), members=True))


def _answer(channel: Channel, order: Serve, data: bytes) -> Iterator[bytes]:
    yield str(discover(Server(channel, order))).encode()


def _properties(server: Server, url: Url, *, members: bool = False) -> Answer:
    head, pieces = server.ask(Query(url=str(url), depth="1" if members else "0", data=_QUERY))
    return Answer(head, b"".join(pieces))


def _parsed(server: Server, answer: Answer) -> Element:
    server.expect(answer.head, 207)
    text = answer.data.decode(errors="replace")
    if "<!DOCTYPE" in text or "\0" in text:
        raise server.fault("its server's answer is not plain XML")
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError:
        raise server.fault("its server's answer is not XML") from None


def _leads_on(found: Element) -> bool:
    return _is_calendar(found) or any(found.findtext(path, "", _NAMES) for path in (_HOME, _PRINCIPAL))


def _linked(server: Server, answer: Answer, path: str) -> Url:
    reference = _parsed(server, answer).findtext(path, "", _NAMES)
    if not reference:
        raise server.fault("its server does not say where the calendars are; set `caldav` to the calendar's own URL")
    return _resolved(server, answer, reference)


def _resolved(server: Server, answer: Answer, reference: str) -> Url:
    try:
        return Url.parse(urljoin(answer.head.url, reference.strip()))
    except ValueError:
        raise server.fault("its server points to something that is not a URL") from None


def _choose(server: Server, home: Answer) -> Url:
    calendars = [one for one in _parsed(server, home).findall("d:response", _NAMES) if _is_calendar(one)]
    if not calendars:
        raise server.fault("the account has no calendar of events")
    wanted = server.settings.name
    matching = [one for one in calendars if wanted is None or _name(one).casefold() == wanted.strip().casefold()]
    if len(matching) != 1:
        raise Unchosen(server.scope.name, [_name(one) for one in calendars])
    return _as_folder(_resolved(server, home, matching[0].findtext("d:href", "", _NAMES)))


def _is_calendar(found: Element) -> bool:
    """A list of reminders is a calendar too, of another kind of component."""
    holds = [one.get("name") for one in found.findall(".//c:supported-calendar-component-set/c:comp", _NAMES)]
    return found.find(".//d:resourcetype/c:calendar", _NAMES) is not None and (not holds or "VEVENT" in holds)


def _name(found: Element) -> str:
    segment = found.findtext("d:href", "", _NAMES).rstrip("/").rpartition("/")[2]
    return found.findtext(".//d:displayname", "", _NAMES).strip() or unquote(segment)


def _as_folder(url: Url) -> Url:
    return replace(url, target=url.target.partition("?")[0].rstrip("/") + "/")
