"""For `lockgate undo`: compares an event with what a session wrote, and with what that replaced.

The request is a JSON list of those three, as Latin-1 text that is empty for no event. The answer is one word.
"""

import json
import re
from collections.abc import Iterator

from lockgate.capabilities.driving import Serve
from lockgate.workers.channel import Channel
from lockgate.workers.drivers.calendar import lines
from lockgate.workers.drivers.serving import serve

_FINGERPRINT = re.compile(rb"[0-9a-f]{64}")


def main(channel: Channel) -> None:
    serve(channel, _answer)


def compare(stored: bytes, written: bytes, before: bytes) -> bytes:
    """An undo record of the first release has a fingerprint in the place of what was written."""
    now, earlier, whole = lines.fingerprint(stored), lines.fingerprint(before), not _FINGERPRINT.fullmatch(written)
    then = lines.fingerprint(written) if whole else written.decode()
    if whole and now == then == earlier:
        # The session changed no more than an answer, which a fingerprint leaves out.
        given, answerers = _answers(written) - _answers(before), _attendees(_answers(written) ^ _answers(before))
        if not answerers & _attendees(_answers(stored) ^ _answers(before)):
            return b"undone"
        if not given <= _answers(stored):
            return b"changed"
    elif now == earlier:
        return b"undone"
    elif now != then:
        return b"changed"
    return b"answered" if _answers(stored) - _answers(before) - _answers(written if whole else b"") else b"unchanged"


def _answer(channel: Channel, order: Serve, data: bytes) -> Iterator[bytes]:
    yield compare(*(text.encode("latin-1") for text in json.loads(data)))


def _answers(data: bytes) -> set[tuple[str, str, str]]:
    """The occurrence, the attendee and the answer, of each who has answered."""
    found = set()
    calendar = lines.read(data) if data else []
    for event in ([calendar[at] for at in places] for places in lines.events(calendar)):
        occurrence = next((line.value for line in event if line.name == "RECURRENCE-ID"), "")
        for line in (line for line in event if line.name == "ATTENDEE"):
            found.add((occurrence, line.value.lower(), dict(line.parameters).get("PARTSTAT", "").upper()))
    return {one for one in found if one[2] not in ("", "NEEDS-ACTION")}


def _attendees(answers: set[tuple[str, str, str]]) -> set[tuple[str, str]]:
    return {one[:2] for one in answers}
