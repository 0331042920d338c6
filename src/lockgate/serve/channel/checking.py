"""What `lockgate doctor` and `lockgate phone` say of the channel. It sends no message, and takes none."""

from typing import Literal

from lockgate.capabilities.events import Finding
from lockgate.client import Kernel, LockgateError
from lockgate.client.chat_channel import Link
from lockgate.client.schedules import schedules_of
from lockgate.serve.channel import pairing
from lockgate.serve.channel.messenger import Bot, Messenger
from lockgate.serve.channel.state import State, StateFile

Grade = Literal["ok", "note", "fail"]


async def findings(kernel: Kernel) -> list[Finding]:
    """None under a policy that cannot be read, which `doctor` reports itself."""
    try:
        link = await Link.of(kernel)
    except LockgateError:
        return []
    if link is None:
        lost = (one.name for one in await schedules_of(kernel) if one.enabled and one.deliver == "channel")
        detail = "this schedule delivers to the channel, and the policy has no [channel] table"
        return [Finding(area="channel", name=name, grade="fail", detail=detail) for name in lost]
    messenger, api = pairing.messenger_of(link), link.settings.api
    try:
        bot = await messenger.bot()
    except LockgateError as error:
        return [Finding(area="channel", name=api, grade="fail", detail=str(error))]
    about = f"{bot.name} at {link.settings.url}, which can read the chat; cleared for {link.clearance}"
    try:
        grade, detail = await _pairing(StateFile(kernel.state).read(), link, messenger, bot)
    except LockgateError as error:
        grade, detail = "fail", str(error)
    found = [
        Finding(area="channel", name=api, grade="ok", detail=about),
        Finding(area="channel", name="pairing", grade=grade, detail=detail),
    ]
    try:
        await kernel.reach(link.settings.grants, folder=link.settings.folder or kernel.state)
    except LockgateError as error:
        found.append(Finding(area="channel", name="grants", grade="fail", detail=str(error)))
    return found


async def _pairing(state: State | None, link: Link, messenger: Messenger, bot: Bot) -> tuple[Grade, str]:
    if state is None:
        return "note", "no phone is paired; run `lockgate phone pair`"
    pairing.check_bot(state, link, bot)
    if state.pairing is not None and pairing.is_open(state.pairing):
        return "note", "the code has not arrived; `lockgate serve` must be running to take it"
    if state.pairing is not None or state.chat is None or state.account is None:
        return "note", "the code has expired, or too many wrong ones were sent; run `lockgate phone pair`"
    if fault := await messenger.fault(state.chat, state.account):
        return "fail", f"{fault}; run `lockgate phone pair`"
    return "ok", f"paired with the account {state.account}"
