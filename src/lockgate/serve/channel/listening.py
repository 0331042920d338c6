"""Takes the owner's messages in: tasks, attachments, answers to prompts, and the four commands."""

import re

import trio

from lockgate.capabilities.clock import Deadline
from lockgate.serve.channel import pairing
from lockgate.serve.channel.chat import Chat
from lockgate.serve.channel.messages import HELP, code_in, notice
from lockgate.serve.channel.messenger import Incoming
from lockgate.serve.channel.state import Attached, Reply, State, Task

MAX_WAITING, MAX_QUOTED = 20, 200_000
SECONDS_TO_SETTLE = 1.0
"""A phone sends the comment on a forward first, and then what is forwarded."""
SHORTEST_POLL = 0.2
_ANSWER = re.compile(r"(yes|once|no)(?:\s+([0-9]{3,8}))?")
_TAPPED = re.compile(r"/\w+(@\w+)?")
"""Telegram sends such a word when it is tapped in any message, so the agent may have written it."""


async def listen(chat: Chat) -> None:
    """One batch."""
    if chat.state.pairing is not None and not pairing.is_open(chat.state.pairing):
        await trio.sleep_forever()
    earliest, messenger = trio.current_time() + SHORTEST_POLL, await chat.messenger()
    messages, cursor = await messenger.receive(chat.state.chat, chat.state.cursor)
    fault, stop, was_pairing = None, False, chat.state.pairing is not None
    if messages and chat.state.chat is not None and chat.state.account is not None:
        fault = await messenger.fault(chat.state.chat, chat.state.account)
    replies = chat.state.replies
    with chat.change() as state:
        state.cursor = cursor
        for message in messages:
            ours = state.chat in (None, message.chat) and state.account in (None, message.sender)
            if not ours or not state.first_sight(message.id) or fault is not None:
                continue
            if state.pairing is not None:
                pairing.try_code(state, message)
            else:
                stop |= hear(state, message)
    if was_pairing and chat.state.pairing is None:
        chat.host.log(f"The channel is paired with the account {chat.state.account}.")
    if stop:
        chat.stop_work(replies)
    if fault is not None and chat.state.chat is not None:
        chat.host.log(f"The channel ignored a message, because {fault}.")
        refusal = notice(f"Lockgate neither listens nor answers here, because {fault}.", "Run: lockgate phone pair")
        await messenger.send(chat.state.chat, refusal)
    await trio.sleep_until(earliest)


def hear(state: State, message: Incoming) -> bool:
    """Whether work that is under way must stop."""
    command = message.words.lower().lstrip("/!").rstrip(".! ")
    if message.unread is not None:
        state.post(notice(message.unread))
    elif command == "stop":
        state.post(notice("Stopped. What was already done stays done." if state.is_busy() else "Nothing is running."))
        state.inbox, state.replies, state.attached = [], [], Attached()
        return True
    elif command == "new":
        state.afresh, state.attached = True, Attached()
        state.post(notice("Your next message starts a fresh conversation."))
    elif command == "held":
        state.wants_held = True
    elif command in ("help", "start"):
        state.post(notice("Lockgate", *HELP))
    elif (answer := _ANSWER.fullmatch(command)) and (answer[2] or _any_prompt_is_open(state)):
        _take_answer(state, answer[1] != "no", answer[2] or code_in(message.quoted))
    elif _TAPPED.fullmatch(message.words):
        state.post(notice("That is no command.", *HELP))
    else:
        _take_task(state, message)
    return False


def _any_prompt_is_open(state: State) -> bool:
    return any(one.code and one.expires.left() > 0 for one in state.prompts.values())


def _take_answer(state: State, yes: bool, code: str | None) -> None:
    held = next((id for id, prompt in state.prompts.items() if code and prompt.code == code), None)
    if code is None:
        advice = "Send “held” to see it again. To answer the agent instead, use more words."
        state.post(notice("To answer a held call, reply to its prompt or add its number.", advice))
    elif held is None or (prompt := state.prompts[held]).expires.left() <= 0:
        state.post(
            notice("That number is used, expired or wrong, so nothing was done.", "Send “held” to see what waits.")
        )
    elif yes and not prompt.whole:
        state.post(notice("That call was not shown whole, so it can be approved only at the computer."))
    else:
        prompt.code = None
        state.replies.append(Reply(held=held, choice="once" if yes else "no", digest=prompt.digest))


def _take_task(state: State, message: Incoming) -> None:
    last = state.inbox[-1] if state.inbox and not message.words else None
    task = last if last is not None and last.session is None and last.settles.left() > 0 else None
    attached = state.attached if task is None else task.attached
    quoted = "\n\n".join(filter(None, (attached.quoted, _without_codes(state, message.quoted))))
    if len(quoted) > MAX_QUOTED or (message.file and attached.file not in (None, message.file)):
        limit = f"one file and {MAX_QUOTED:,} characters of quoted text"
        state.post(
            notice(f"That message was not taken: a task holds at most {limit}.", "“new” drops what is attached.")
        )
    elif message.words and len(state.inbox) >= MAX_WAITING:
        state.post(notice(f"That message was not taken: {MAX_WAITING} tasks are waiting already."))
    else:
        first = attached == Attached()
        attached.quoted, attached.file = quoted, message.file or attached.file
        if message.words:
            settles = Deadline.after(SECONDS_TO_SETTLE)
            state.inbox.append(Task(words=message.words, attached=attached, afresh=state.afresh, settles=settles))
            state.attached, state.afresh = Attached(), False
        elif task is None and first:
            state.post(notice("That is attached to your next message. Say what to do with it."))


def _without_codes(state: State, text: str) -> str:
    """An agent that knew a prompt's number could ask for it under false pretences."""
    for prompt in state.prompts.values():
        text = text.replace(prompt.code, "…") if prompt.code else text
    return text
