"""Bounded frames: a four-byte big-endian length, then that many bytes of JSON.

A frame that is too long is refused on its header, before its body is buffered.
"""

import functools
import operator
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from lockgate.capabilities.values import Value, first_fault

MAX_FRAME = 16 * 1024 * 1024
PIECE = 96 * 1024
"""How much to ask of a socket at once. malloc would map and unmap a larger buffer at every read."""
MAX_VALUES = 50_000
"""JSON values in one message to the kernel."""
HEADER = 4
_BEFORE_A_VALUE = (b",", b"[", b"{")

Message = TypeVar("Message")


class ProtocolError(Exception):
    """The peer broke the protocol, which ends the conversation."""


class FrameDecoder:
    def __init__(self, limit: int = MAX_FRAME) -> None:
        self._limit = limit
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> bytes | None:
        """The next whole frame's body, or None until more has been fed."""
        if len(self._buffer) < HEADER:
            return None
        length = int.from_bytes(self._buffer[:HEADER], "big")
        if not 0 < length <= self._limit:
            raise ProtocolError(f"a frame of {length:,} bytes is outside the limit of {self._limit:,}")
        end = HEADER + length
        if len(self._buffer) < end:
            return None
        body = bytes(memoryview(self._buffer)[HEADER:end])
        del self._buffer[:end]
        return body


def encode(message: Value | bytes) -> bytes:
    """Bytes are a message that is being passed on unread."""
    body = message if isinstance(message, bytes) else message.model_dump_json().encode()
    if len(body) > MAX_FRAME:
        raise ProtocolError(f"a message of {len(body):,} bytes is over the limit of {MAX_FRAME:,}")
    return len(body).to_bytes(HEADER, "big") + body


def holds_more_values(body: bytes, most: int) -> bool:
    """Found without parsing, in which a value of two bytes can cost a kilobyte."""
    if sum(map(body.count, _BEFORE_A_VALUE)) <= most:
        return False
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    # A value and its name have at most four.
    if unescaped.count(b'"') > 4 * most:
        return True
    between_strings = b"".join(unescaped.split(b'"')[::2])
    return sum(map(between_strings.count, _BEFORE_A_VALUE)) > most


class Codec(Generic[Message]):
    """Decodes one family of messages. Its validator is built on first use."""

    def __init__(self, family: Any, most_values: int | None = None) -> None:
        self._most_values = most_values
        self._family = family
        self._adapter: TypeAdapter[Message] | None = None

    def build(self) -> TypeAdapter[Message]:
        if self._adapter is None:
            self._adapter = TypeAdapter(self._family)
        return self._adapter

    def decode(self, body: bytes) -> Message:
        if self._most_values is not None and holds_more_values(body, self._most_values):
            raise ProtocolError(f"a malformed message (it holds more than {self._most_values:,} values)")
        try:
            return self.build().validate_json(body, strict=True)
        except ValidationError as error:
            # The fault may quote the peer's name for a kind or a field.
            fault = "".join(letter if letter.isprintable() else "?" for letter in first_fault(error))
            raise ProtocolError(f"a malformed message ({fault})") from None


@functools.cache
def codec_of(*kinds: type[Message], most_values: int | None = MAX_VALUES) -> Codec[Message]:
    """Decodes these messages and no others. They differ in their `kind`."""
    family = functools.reduce(operator.or_, kinds)
    return Codec(Annotated[family, Field(discriminator="kind")] if kinds[1:] else family, most_values)
