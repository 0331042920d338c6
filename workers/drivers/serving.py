"""A driver's side of its one request."""

from collections.abc import Callable, Iterable

from lockgate.capabilities.driving import Decline, Give, Serve
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.replies import REPLIES, Chunk, Done
from lockgate.capabilities.requests import CHUNK, Read
from lockgate.capabilities.values import Value
from lockgate.workers.channel import Channel, Refusal

LONGEST_REASON = 4_000


class Denial(Refusal):
    """A refusal that the ledger records, under the name of the rule that made it."""

    def __init__(self, rule: str, reason: str, target: str = "") -> None:
        super().__init__("denied", reason)
        self.rule, self.target = rule, target


def build_messages(*kinds: type[Value]) -> None:
    """For a `preload`: builds the validators of these requests and of `serve`, so that no driver has to."""
    messages: tuple[type[Value], ...] = (Read, Give, Decline, *kinds)
    for kind in messages:
        kind.model_rebuild(force=True)
    codec_of(Serve).build()
    REPLIES.build()


def serve(channel: Channel, answer: Callable[[Channel, Serve, bytes], Iterable[bytes]]) -> None:
    """Each piece that `answer` gives goes to the tool, and the next is not made until the tool wants it."""
    order = channel.receive(codec_of(Serve))
    try:
        request = b"".join(channel.chunks(channel.ask(Read(stream=order.stream), Chunk)))
        for piece in answer(channel, order, request):
            for start in range(0, len(piece), CHUNK):
                channel.ask(Give(data=piece[start : start + CHUNK], last=False), Done)
    except Refusal as refusal:
        rule, target = (refusal.rule, refusal.target) if isinstance(refusal, Denial) else (None, "")
        reason = str(refusal)[:LONGEST_REASON]
        channel.report(Decline(cause=refusal.cause, reason=reason, rule=rule, target=target[:LONGEST_REASON]))
    else:
        channel.report(Give(data=b"", last=True))
