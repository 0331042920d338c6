"""The frames between the kernel and a gate. Either side may ask, and many requests are open at once.

A frame is a header, a message as JSON, and a body of plain bytes.
"""

import enum
import struct
from typing import NamedTuple

from lockgate.capabilities.failures import Failure, Misuse, Refuse
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.replies import Cause
from lockgate.capabilities.values import Value

_HEADER = struct.Struct("!BQQI")


class Act(enum.IntEnum):
    ASK = 0
    REPLY = 1
    FAIL = 2
    """Its message is a `Fault`."""
    CANCEL = 3
    """The asker has given up. It still gets a reply or a failure, once the work has stopped."""
    ASK_NOW = 4
    """The gate does nothing else until it has the reply, so the kernel need not listen to it meanwhile."""
    SHOW = 5
    """Its body is a short event for the front end. There is no reply."""
    PART = 6
    """From the kernel: a piece of a long body, ahead of its request."""


class Fault(Value):
    reason: str
    cause: Cause | None = None
    """Set if it ends one request, and not the whole command."""
    usage: bool = False

    def error(self) -> Exception:
        return Refuse(self.cause, self.reason) if self.cause else (Misuse if self.usage else Failure)(self.reason)


def fault_of(error: Exception, reason: str) -> Fault:
    return Fault(
        reason=reason, cause=error.cause if isinstance(error, Refuse) else None, usage=isinstance(error, Misuse)
    )


class Frame(NamedTuple):
    act: Act
    id: int
    """Of the request, as its asker numbered it."""
    within: int = 0
    """The request of the other side's that this one serves."""
    message: bytes = b""
    body: bytes = b""

    def encode(self) -> bytes:
        """With the length that every frame starts with."""
        header = _HEADER.pack(self.act, self.id, self.within, len(self.message))
        length = len(header) + len(self.message) + len(self.body)
        return b"".join((length.to_bytes(4, "big"), header, self.message, self.body))


def decode_frame(data: bytes) -> Frame:
    try:
        act, id, within, length = _HEADER.unpack_from(data)
        return Frame(Act(act), id, within, data[_HEADER.size : _HEADER.size + length], data[_HEADER.size + length :])
    except (struct.error, ValueError):
        raise ProtocolError("a frame has no header") from None
