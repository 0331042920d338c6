"""Empties the outbox, in order. A message stays there until the server has taken it."""

import contextlib

import trio

from lockgate.client import LockgateError
from lockgate.client.chat_channel import Withheld
from lockgate.serve.channel.chat import Chat
from lockgate.serve.channel.messages import notice
from lockgate.serve.channel.messenger import TYPING_SECONDS, ServerError
from lockgate.serve.channel.state import State

_NEVER_ACCEPTED = (400, 413)


async def send(chat: Chat) -> None:
    """One message."""
    await chat.until(lambda state: state.outbox)
    messenger, letter = await chat.messenger(), chat.state.outbox[0]
    assert chat.state.chat is not None and chat.state.account is not None
    if fault := await messenger.fault(chat.state.chat, chat.state.account):
        raise LockgateError(f"{fault}; run `lockgate phone pair`")
    message, *rest = letter.messages
    try:
        await messenger.send(chat.state.chat, message)
    except Withheld:
        rest = [letter.instead] if letter.instead else []
    except ServerError as error:
        if error.status not in _NEVER_ACCEPTED:
            raise
        chat.host.log(f"The channel dropped a message that its server will not take: {error}")
        if message.sessions:
            rest.insert(0, notice("The chat's server refused a message of Lockgate's, so one is missing here."))
    with chat.change() as state:
        if rest:
            state.outbox[0].messages = rest
        else:
            del state.outbox[0]


async def show_typing(chat: Chat) -> None:
    await chat.until(State.is_busy)
    assert chat.state.chat is not None
    with contextlib.suppress(LockgateError):
        await (await chat.messenger()).typing(chat.state.chat)
    await trio.sleep(TYPING_SECONDS)
