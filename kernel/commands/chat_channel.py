"""The chat channel: only a front end can send to it, and nothing above its clearance is sent or approved there."""

from lockgate.capabilities.control import Answer, ChannelRequest, ChannelResponse
from lockgate.capabilities.failures import Failure, Misuse
from lockgate.capabilities.grants import grant_of
from lockgate.capabilities.labels import Label
from lockgate.kernel.brokers.dial import parsed
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.permit import Permit
from lockgate.kernel.sources import Source

MAX_RESPONSE = 11 * 2**20


async def request(kernel: Kernel, front: Front, command: ChannelRequest) -> None:
    if (channel := (table := (await kernel.policies.current()).table).channel) is None:
        raise Misuse("the policy has no [channel]")
    await kernel.http.prepare(channel.endpoint, table.folder, "the channel's token is missing")
    if not all(_cleared(kernel, session) for session in command.sessions):
        await front.emit(ChannelResponse(status=None))
        return
    permit = Permit.by_clearance(channel, grant_of(table, "/", ()), Label(level=channel.clearance), channel.clearance)
    data = kernel.secrets.strike(command.body).encode()
    body = await kernel.http.request(permit, command.method, parsed(command.url), {}, data)
    whole = await Source(body.read, body.close).whole(MAX_RESPONSE)
    await front.emit(ChannelResponse(status=body.status, body=kernel.secrets.strike_bytes(whole)))


def check_approval(kernel: Kernel, answer: Answer, session: str, level: str) -> None:
    """`level` is that of the held call, which may read more than its session has."""
    if answer.choice != "once" or not _cleared(kernel, session, level):
        raise Misuse("the channel can approve a call only once, and only within its clearance")


def _cleared(kernel: Kernel, session: str, *levels: str) -> bool:
    try:
        levels += (kernel.sessions.read(kernel.store.find_session(session)).label.level,)
    except Failure:
        return False
    channel = kernel.table.channel
    return channel is not None and not any(kernel.table.levels.above(one, channel.clearance) for one in levels)
