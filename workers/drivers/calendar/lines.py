"""Finds everyone whom a server could notify of an event, from its lines alone.

Nothing here interprets an event. A line that two parsers might read differently is refused, and what is
sent is written afresh from the lines that were checked. A tool may keep any line that an event already
had, and may add only lines from a short list.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.links import links_in
from lockgate.workers.channel import Refusal

OWN_LINK = "X-LOCKGATE-LINK"
"""Marks an event to which a session has added a link."""

_VALUE = r'(?:"[^"]*+"|[^";:,]*+)'
_PARAMETER = re.compile(rf";([A-Za-z0-9-]++)=({_VALUE}(?>(?:,{_VALUE})*))")
_LINE = re.compile(
    rf"(?>(?:[\w-]++\.)*)(?P<name>[\w-]++)(?P<with>(?>(?:{_PARAMETER.pattern})*)):(?P<value>.*)", re.ASCII
)
# Some parsers end a line at one of these.
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
_ADDRESS = re.compile(r"(?:mailto:)?([\w.+'=&$*~-]+@[\w.-]+)", re.ASCII | re.IGNORECASE)
_PRINCIPAL = re.compile(r"(?:/|https?://|urn:(?:uuid|x-uid):)[\w./:~-]+", re.ASCII | re.IGNORECASE)
_FOLD = re.compile(rb".{1,74}(?![\x80-\xbf])")

_PEOPLE = ("ATTENDEE", "ORGANIZER")
_PEOPLE_PARAMETERS = ("DELEGATED-TO", "DELEGATED-FROM", "SENT-BY", "MEMBER", "EMAIL")
_PROSE = ("SUMMARY", "DESCRIPTION", "LOCATION", "COMMENT")
_ADDABLE = (
    *_PEOPLE,
    *_PROSE,
    *("VERSION", "PRODID", "CALSCALE", "UID", "DTSTAMP", "CREATED", "LAST-MODIFIED", "SEQUENCE"),
    *("DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID"),
    *("STATUS", "TRANSP", "CLASS", "PRIORITY", "CATEGORIES", "TRIGGER", "REPEAT"),
    *("TZID", "TZNAME", "TZOFFSETFROM", "TZOFFSETTO"),
)
_ADDABLE_PARAMETERS = ("TZID", "VALUE", "CN", "ROLE", "PARTSTAT", "RSVP", "CUTYPE", "RELATED", "LANGUAGE")
_ADDABLE_WHOLE = re.compile(r"(BEGIN|END):(VCALENDAR|VEVENT|VTIMEZONE|STANDARD|DAYLIGHT|VALARM)|ACTION:DISPLAY")
_BOOKKEEPING = ("PRODID", "DTSTAMP", "LAST-MODIFIED", "SEQUENCE")


@dataclass(frozen=True)
class Line:
    text: str
    name: str
    """In upper case, with no group before it."""
    parameters: tuple[tuple[str, str], ...]
    value: str


def read(data: bytes) -> list[Line]:
    try:
        texts = _unfolded(data).decode().split("\n")
    except UnicodeDecodeError:
        raise _unclear("it is not UTF-8") from None
    lines = [parse(text) for text in texts if text]
    edges = [at for at, line in enumerate(lines) if line.name in ("BEGIN", "END") and "VCALENDAR" in line.value.upper()]
    if edges != [0, len(lines) - 1]:
        raise _unclear("it is not one VCALENDAR")
    return lines


def written(lines: Iterable[Line]) -> bytes:
    return b"".join(b"\r\n ".join(_FOLD.findall(line.text.encode())) + b"\r\n" for line in lines)


def people(lines: Iterable[Line]) -> set[str]:
    return {_address(name) for line in lines for name in _named(line)}


def person(line: Line) -> set[str]:
    """The addresses of the attendee or organiser themselves, without those who act for them."""
    beside = (value.strip('"') for name, value in line.parameters if name == "EMAIL")
    return {_address(text) for text in (_own_address(line), *beside)}


def with_parameter(line: Line, name: str, value: str) -> Line:
    match = _LINE.fullmatch(line.text)
    assert match is not None, "every Line was read by this pattern"
    others = "".join(found[0] for found in _PARAMETER.finditer(match["with"]) if found[1].upper() != name)
    return parse(f"{line.text[: match.start('with')]}{others};{name}={value}:{line.value}")


def check_additions(new: list[Line], old: list[Line]) -> None:
    """An attachment, a URL or an extension could make a server or a client reach someone who is not named."""
    kept = set(old)
    for line in new:
        if line in kept or _ADDABLE_WHOLE.fullmatch(line.text):
            continue
        if line.name not in _ADDABLE or not line.text.upper().startswith((f"{line.name}:", f"{line.name};")):
            raise Refusal("denied", f"A tool may not add {line.text.partition(':')[0][:40]!r} to an event.")
        for name, value in line.parameters:
            if name not in _ADDABLE_PARAMETERS or (line.name in _PEOPLE and re.search(r"[:;\\^]", value)):
                raise Refusal("denied", f"A tool may not add that {name[:40]} to an event's {line.name}.")


def links(lines: Iterable[Line]) -> set[str]:
    prose = "\n".join(line.value for line in lines if line.name in _PROSE)
    return set(links_in(re.sub(r"\\([\\;,nN])", lambda escape: "\n" if escape[1] in "nN" else escape[1], prose)))


def uid_of(lines: list[Line]) -> str:
    """An alarm may have a UID of its own, which is not the event's."""
    found, depth = set(), 0
    for line in lines:
        depth += (line.name == "BEGIN") - (line.name == "END")
        if line.name == "UID" and depth == 2:
            found.add(line.value)
    if len(found) != 1:
        raise _unclear("it does not have exactly one UID")
    return found.pop()


def events(calendar: list[Line]) -> Iterator[list[int]]:
    """The places of each VEVENT's own lines, from its BEGIN to its END, without those of its alarms."""
    depth, places = 0, []
    for at, line in enumerate(calendar):
        depth += line.name == "BEGIN"
        if depth == 2:
            places.append(at)
            if line.name == "END":
                yield from [places] if line.value.upper() == "VEVENT" else []
                places = []
        depth -= line.name == "END"


def stamped(lines: list[Line], name: str, value: str) -> list[Line]:
    """With this one value for a property in each VEVENT, whatever it had."""
    result = []
    for line in lines:
        if line.name != name:
            result.append(line)
        if line.text.upper() == "BEGIN:VEVENT":
            result.append(parse(f"{name}:{value}"))
    return result


def fingerprint(data: bytes) -> str:
    """Equal for two copies that differ only in order, in a server's bookkeeping or in who has answered."""
    if not data:
        return ""
    texts = _unfolded(data).decode(errors="replace").split("\n")
    kept = (text.rpartition(":")[2] if text.startswith(_PEOPLE) else text for text in texts)
    return hashlib.sha256(repr(sorted(one for one in kept if not one.startswith(_BOOKKEEPING))).encode()).hexdigest()


def _unfolded(data: bytes) -> bytes:
    return re.sub(rb"\n[ \t]", b"", data.replace(b"\r\n", b"\n"))


def parse(text: str) -> Line:
    match = _LINE.fullmatch(text)
    if match is None or _CONTROL.search(text):
        raise _unclear("a line is malformed or holds a control character")
    parameters = tuple((name.upper(), value) for name, value in _PARAMETER.findall(match["with"]))
    return Line(text, match["name"].upper(), parameters, match["value"])


def _named(line: Line) -> Iterator[str]:
    if line.name in _PEOPLE or (line.name not in _PROSE and line.value.lower().startswith("mailto:")):
        if "ENCODING" in dict(line.parameters):
            raise _unclear("an address is encoded")
        yield _own_address(line)
    for name, value in line.parameters:
        if name in _PEOPLE_PARAMETERS or "mailto:" in value.lower():
            yield from (one.strip('"') for one in value.split(","))


def _own_address(line: Line) -> str:
    """iCloud and others store their own users by a path, with the address beside it. No tool may add an EMAIL."""
    beside = [value for name, value in line.parameters if name == "EMAIL"]
    return beside[0].strip('"') if len(beside) == 1 and _PRINCIPAL.fullmatch(line.value) else line.value


def _address(text: str) -> str:
    match = _ADDRESS.fullmatch(text)
    try:
        return parse_address(match[1] if match else "")
    except ValueError:
        raise _unclear(f"{text[:80]!r} is not a plain mail address") from None


def _unclear(why: str) -> Refusal:
    return Refusal("denied", f"The event was not written, since there is no telling who would be notified: {why}.")
