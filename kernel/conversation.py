"""One worker's conversation: an order, then requests in lockstep, then a report.

A worker that says anything else is killed, and its job fails.
"""

from collections.abc import Awaitable, Callable
from types import UnionType
from typing import Any, TypeVar, overload

from lockgate.capabilities.frames import Codec, ProtocolError
from lockgate.capabilities.replies import PLAIN_CHUNK, Chunk
from lockgate.capabilities.requests import FROM_WORKER, Failed, OpenFile, Read, Report
from lockgate.capabilities.values import Value
from lockgate.kernel.worker import Worker

Wanted = TypeVar("Wanted", bound=Value)
Answer = Callable[[Any], Awaitable[Value]]


@overload
async def converse(
    worker: Worker, order: Value | bytes, wanted: type[Wanted], answer: Answer | None = None, codec: Codec[Any] = ...
) -> Wanted | Failed: ...
@overload
async def converse(
    worker: Worker, order: Value | bytes, wanted: UnionType, answer: Answer, codec: Codec[Any]
) -> Any: ...
async def converse(
    worker: Worker, order: Value | bytes, wanted: Any, answer: Answer | None = None, codec: Codec[Any] = FROM_WORKER
) -> Any:
    """`codec` decodes all that this worker may say."""
    try:
        await worker.wire.send(order)
        while (body := await worker.wire.receive()) is not None and not worker.killed:
            message = codec.decode(body)
            if isinstance(message, wanted | Failed):
                return message
            if isinstance(message, Report) or answer is None:
                raise ProtocolError(f"{message.kind} is not part of its job")
            reply = await answer(message)
            if isinstance(message, Read | OpenFile) and message.plain and isinstance(reply, Chunk):
                await worker.wire.send_plain(PLAIN_CHUNK.pack(reply.stream, reply.last), reply.data)
            else:
                await worker.wire.send(reply)
    except ProtocolError as error:
        worker.kill(f"broke the protocol: {error}")
    return Failed(reason=f"the worker {await worker.cause_of_death()}"[:1_000])
