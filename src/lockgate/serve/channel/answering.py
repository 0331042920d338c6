"""Shows held calls in the chat, and gives the owner's answers to the kernel.

A prompt's number is random and stands for one call as it was shown. No agent is told it.
"""

import math
import secrets
import time
from datetime import datetime

import trio

from lockgate.capabilities.clock import Deadline
from lockgate.capabilities.commands import Choice
from lockgate.capabilities.tasks import tasks
from lockgate.client import Ask, Kernel, LockgateError, Result
from lockgate.client.chat_channel import Link
from lockgate.serve.channel import messages
from lockgate.serve.channel.chat import Chat
from lockgate.serve.channel.messages import notice
from lockgate.serve.channel.state import MAX_OUTBOX, Prompt, Reply, State
from lockgate.serve.host import SECONDS_BETWEEN_LOOKS

DIGITS = 6


async def show_held(chat: Chat) -> None:
    """Those of jobs and of the chat's own tasks are shown unasked. One that a terminal may be showing is not."""
    await chat.until(lambda state: state.pairing is None and state.has_room())
    kernel, link = await chat.host.kernel(), await chat.link()
    overview, held = chat.overview, await kernel.held()
    with chat.change() as state:
        state.prompts = {ask.id: state.prompts[ask.id] for ask in held if ask.id in state.prompts}
        unasked = [ask for ask in held if ask.id not in state.prompts and (ask.job or ask.deliver == "channel")]
        shown = held if state.wants_held else unasked
        for ask in shown[: MAX_OUTBOX // 2]:
            _show(state, link, ask)
        if state.wants_held and not held:
            state.post(notice("No call is held."))
        state.wants_held = False
    if len(shown) <= MAX_OUTBOX // 2:
        await chat.until(lambda state: state.wants_held or chat.overview != overview)


def _show(state: State, link: Link, ask: Ask) -> None:
    """The kernel withholds a prompt by its session's level. The call itself may read something higher."""
    lines, seconds = messages.call_lines(ask), 60.0 * link.settings.answer_minutes
    if ask.expires is not None:
        seconds = min(seconds, datetime.fromisoformat(ask.expires).timestamp() - time.time())
    code = None if link.levels.above(ask.label.level, link.clearance) else _unused_code(state)
    expires = Deadline.after(seconds)
    state.prompts[ask.id] = Prompt(
        code=code, digest=messages.digest_of(lines), whole=messages.fits(lines), expires=expires
    )
    if code is None:
        state.post(messages.prompt_withheld(ask))
    else:
        state.post(messages.prompt(ask, lines, code, math.ceil(seconds / 60)), instead=messages.prompt_withheld(ask))


def _unused_code(state: State) -> str:
    while (code := f"{secrets.randbelow(10**DIGITS):0{DIGITS}}") in (one.code for one in state.prompts.values()):
        pass
    return code


async def give_answers(chat: Chat) -> None:
    """Side by side, since each lasts as long as its task goes on."""
    under_way: set[str] = set()

    async def give(reply: Reply) -> None:
        with chat.stoppable():
            if any(one.held == reply.held for one in chat.state.replies):
                await _give(chat, reply)
        with chat.change() as state:
            state.replies = [one for one in state.replies if one.held != reply.held]
        under_way.remove(reply.held)

    async with tasks() as nursery:
        while True:
            await chat.until(lambda state: any(one.held not in under_way for one in state.replies))
            reply = next(one for one in chat.state.replies if one.held not in under_way)
            under_way.add(reply.held)
            nursery.start_soon(give, reply)


async def _give(chat: Chat, reply: Reply) -> None:
    kernel, link = await chat.host.kernel(), await chat.link()
    ask = next((one for one in await kernel.held() if one.id == reply.held), None)
    if ask is None and reply.given:
        return await _after_restart(chat, reply)
    with chat.change() as state:
        if ask is None:
            return state.post(notice("That call no longer waits, so nothing was done."))
        if reply.choice == "once" and messages.digest_of(messages.call_lines(ask)) != reply.digest:
            state.post(notice("That call has changed since it was shown, so nothing was done."))
            return _show(state, link, ask)
        for one in state.replies:
            if one.held == reply.held:
                one.given, one.task = True, ask.task
        if ask.task is not None:
            state.follow(ask.task)
    try:
        await _answer(chat, kernel, ask, reply.choice)
    except LockgateError as error:
        await chat.tell_failure("Your answer was not carried out in full", error, ask.session)


async def _answer(chat: Chat, kernel: Kernel, ask: Ask, choice: Choice) -> None:
    def answered(result: Result | None) -> None:
        told = notice("Refused." if choice == "no" else "Allowed, just this once.")
        if result is not None and result.verdict != "allow":
            told = notice(f"You allowed the call, but it was stopped again. {result.reason}", sessions=(ask.session,))
        elif result is not None and result.error:
            told = notice(f"You allowed the call, and it failed. {result.text}", sessions=(ask.session,))
        with chat.change() as state:
            state.post(told, instead=notice("The call did not succeed. The reason is above this chat's clearance."))

    await kernel.answer(ask.id, choice, by_channel=True, resume=True, on_answered=answered)


async def _after_restart(chat: Chat, reply: Reply) -> None:
    """`Finisher` carries the task on. The reply stays until then, so that "stop" reaches it and the next task waits."""
    with chat.change() as state:
        state.post(notice("Lockgate was restarted after it took your answer. The call is not made again."))
    while chat.finisher.resumed(reply.task):
        await trio.sleep(SECONDS_BETWEEN_LOOKS)
