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
    now = lines.fingerprint(stored)
    if now == lines.fingerprint(before):
        return b"undone"
    if now != (written.decode() if _FINGERPRINT.fullmatch(written) else lines.fingerprint(written)):
        return b"changed"
    return b"answered" if _answers(stored) - _answers(before) else b"unchanged"


def _answer(channel: Channel, order: Serve, data: bytes) -> Iterator[bytes]:
    yield compare(*(text.encode("latin-1") for text in json.loads(data)))


def _answers(data: bytes) -> set[str]:
    """The lines of the attendees who have answered, which a fingerprint leaves out."""
    attendees = (line.text for line in (lines.read(data) if data else ()) if line.name == "ATTENDEE")
    return {text for text in attendees if "PARTSTAT=" in text.upper() and "PARTSTAT=NEEDS-ACTION" not in text.upper()}
