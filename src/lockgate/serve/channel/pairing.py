"""Pairing: whoever sends the bot a code that was shown at the computer is the owner, in that chat."""

import hmac
import re
import secrets
from dataclasses import dataclass

from lockgate.capabilities.clock import Deadline
from lockgate.client import Kernel, LockgateError, UsageError
from lockgate.client.chat_channel import Link
from lockgate.serve.channel import messages
from lockgate.serve.channel.matrix import Matrix
from lockgate.serve.channel.messenger import Bot, Incoming, Messenger
from lockgate.serve.channel.state import PairingCode, State, StateFile
from lockgate.serve.channel.telegram import Telegram

DIGITS, MINUTES, TRIES = 8, 10, 5


@dataclass(frozen=True)
class Offer:
    code: str
    bot: Bot
    invited: str | None


async def link_of(kernel: Kernel) -> Link:
    if (link := await Link.of(kernel)) is None:
        raise UsageError("the policy has no [channel] table; add one with the `api` and `token` of a bot")
    return link


def messenger_of(link: Link) -> Messenger:
    return Matrix(link) if link.settings.api == "matrix" else Telegram(link)


def check_bot(state: State, link: Link, bot: Bot) -> None:
    if (state.server, state.bot) != (link.settings.url, bot.id):
        raise LockgateError("the phone was paired with another bot or server; run `lockgate phone pair`")


async def offer(kernel: Kernel, account: str | None) -> Offer:
    """Whoever was paired before is unpaired."""
    messenger = messenger_of(link := await link_of(kernel))
    bot, chat = await messenger.bot(), await messenger.open_chat(account)
    code = f"{secrets.randbelow(10**DIGITS):0{DIGITS}}"
    pairing = PairingCode(code=code, expires=Deadline.after(MINUTES * 60), tries=TRIES)
    rows = (await kernel.overview()).rows
    state = State(server=link.settings.url, bot=bot.id, chat=chat, account=account, pairing=pairing, reported=rows)
    if chat is not None and account is not None:
        if fault := await messenger.fault(chat, account):
            raise LockgateError(f"the server made a room that cannot be used: {fault}")
        await messenger.send(chat, messages.notice("Send the code that `lockgate phone pair` shows."))
    StateFile(kernel.state).replace(state)
    return Offer(code, bot, account)


def is_open(pairing: PairingCode) -> bool:
    return pairing.tries > 0 and pairing.expires.left() > 0


def try_code(state: State, message: Incoming) -> None:
    """Nobody is answered until they are paired. Only what looks like a code uses up a try."""
    assert state.pairing is not None
    typed = re.sub(r"[\s-]", "", message.words.removeprefix("/start"))
    if not is_open(state.pairing) or not re.fullmatch(rf"[0-9]{{{DIGITS}}}", typed):
        return
    if hmac.compare_digest(typed, state.pairing.code):
        state.chat, state.account, state.pairing = message.chat, message.sender, None
        state.post(messages.notice("This chat is paired with Lockgate.", *messages.HELP))
    else:
        state.pairing.tries -= 1
