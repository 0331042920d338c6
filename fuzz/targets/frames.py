"""The frame decoder, and the validation of what a worker says.

A stream gives the same frames whole, in pieces and by the format's definition. A message is either
refused in one printable line, or is JSON of the kind that it says and survives being sent on.
"""

import json
import struct

from fuzz import checks, messages
from lockgate.capabilities.frames import FrameDecoder, ProtocolError, encode
from lockgate.capabilities.requests import FROM_WORKER, ForGate, Unread

LIMIT = 4_096
"""Small, so that inputs fall on both sides of it."""

Frames = tuple[list[bytes], bool]
"""The bodies, and whether a bad header followed them."""


def seeds() -> list[bytes]:
    frames = [encode(message) for message in messages.from_worker()]
    return [*frames, b"".join(frames), *(frame[4:] for frame in frames)]


def run(data: bytes) -> bool:
    bodies, broken = _by_definition(data)
    assert _decoded([data]) == (bodies, broken), "the decoder departs from the format"
    assert _decoded(checks.pieces(data)) == (bodies, broken), "cutting the stream changed its frames"
    # Most mutations spoil a frame's length, so the input is also tried as a bare body.
    return sum(map(_validated, [*bodies, data])) > 0


def _by_definition(data: bytes) -> Frames:
    bodies: list[bytes] = []
    while len(data) >= 4:
        (length,) = struct.unpack_from(">I", data)
        if length == 0 or length > LIMIT:
            return bodies, True
        if len(data) - 4 < length:
            break
        bodies.append(data[4 : 4 + length])
        data = data[4 + length :]
    return bodies, False


def _decoded(pieces: list[bytes]) -> Frames:
    decoder = FrameDecoder(LIMIT)
    bodies: list[bytes] = []
    try:
        for piece in pieces:
            decoder.feed(piece)
            while (body := decoder.take()) is not None:
                bodies.append(body)
    except ProtocolError:
        return bodies, True
    return bodies, False


def _validated(body: bytes) -> bool:
    try:
        message = FROM_WORKER.decode(body)
    except ProtocolError as error:
        assert str(error).isprintable() and len(str(error)) < 400, "a refusal is not one short line"
        return False
    fields = json.loads(body)
    assert fields["kind"] == message.kind, "another parser reads another kind"
    passed_on = isinstance(message, ForGate | Unread)
    assert passed_on or set(fields) <= set(type(message).model_fields), "an unknown field was accepted"
    assert encode(FROM_WORKER.decode(encode(message)[4:])) == encode(message), "the message changes when it is sent on"
    return True
