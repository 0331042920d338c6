"""Runs the owner's tasks, one at a time. Each stays in the inbox until its run has ended.

After a restart the ledger says how far the first one got. If it had made no call, it is run from the start.
Otherwise it is carried on, and the kernel repeats none of its calls.
"""

import trio

from lockgate.capabilities.chat_channel import AUDIENCE
from lockgate.capabilities.commands import Run
from lockgate.client import Kernel, LockgateError, Session
from lockgate.client.connection import build
from lockgate.client.session import run_or_report
from lockgate.serve.channel.chat import Chat
from lockgate.serve.channel.messages import notice
from lockgate.serve.channel.messenger import ServerError
from lockgate.serve.channel.state import State, Task
from lockgate.serve.notebook import Begun
from lockgate.serve.progress import Progress, progress_of

MAX_STARTS = 3
PAUSES_BETWEEN_DOWNLOADS = (2, 4, 8)
SECONDS_BETWEEN_LOOKS = 0.5
LONGEST_AS_TYPED = 1_000
"""Neither service marks a paste, so a longer message is taken for one: it is the task, and vouches for nothing."""


async def work(chat: Chat) -> None:
    """One task. Its report comes from the ledger, as a schedule's does."""
    await chat.until(lambda state: state.inbox)
    id = chat.state.inbox[0].id
    with chat.stoppable():
        await trio.sleep(max(chat.state.inbox[0].settles.left(), 0))
        try:
            if not await _run(chat, await chat.host.kernel(), id):
                return
        except LockgateError as error:
            await chat.tell_failure("Your task could not be run", error, _task(chat.state, id).session)
    with chat.change() as state:
        state.inbox = [one for one in state.inbox if one.id != id]


def _task(state: State, id: str) -> Task:
    if not state.inbox or state.inbox[0].id != id:
        raise LockgateError("the task was stopped")
    return state.inbox[0]


async def _run(chat: Chat, kernel: Kernel, id: str) -> bool:
    """Whether it ran to an end."""
    task = _task(chat.state, id)
    progress = Progress(started=False, called=False)
    if task.session is not None:
        progress = await progress_of(kernel, Begun(session=task.session, job=None, deliver="channel", after=task.rows))
    if progress.report is not None:
        return True
    if task.starts >= MAX_STARTS:
        raise LockgateError(f"it was cut short {MAX_STARTS} times")
    document = await _download(chat, task.attached.file) if task.attached.file and not progress.called else None
    session = await _open(chat, kernel, task.session or (None if task.afresh else chat.state.conversation))
    rows = (await kernel.overview()).rows
    with chat.change() as state:
        task, state.conversation = _task(state, id), session.id
        if task.starts:
            state.post(notice("Lockgate was restarted, and goes on with your task."))
        if task.session != session.id:
            task.session, task.rows = session.id, rows
        task.starts += 1
    rest = Run(session=session.id, task="", deliver="channel")
    outcome = await run_or_report(session, rest if progress.called else _whole(task, session.id, document))
    return outcome is not None and outcome.status != "interrupted"


def _whole(task: Task, session: str, document: bytes | None) -> Run:
    return build(
        Run,
        session=session,
        task=task.words,
        own_words="" if len(task.words) > LONGEST_AS_TYPED else None,
        attachment=task.attached.quoted or None,
        document=document,
        deliver="channel",
    )


async def _open(chat: Chat, kernel: Kernel, conversation: str | None) -> Session:
    """A conversation that is going on after an answer is waited for. One that was forgotten starts afresh."""
    had_grants = False
    while conversation is not None:
        await chat.until(lambda state: all(one.given and one.task != state.conversation for one in state.replies))
        found = await kernel.sessions(session=conversation)
        if not found or found[0].forgotten:
            conversation = None
        elif found[0].status != "running":
            had_grants = found[0].grants is not None
            break
        else:
            await trio.sleep(SECONDS_BETWEEN_LOOKS)
    settings = (await chat.link()).settings
    if had_grants and settings.grants is None:
        # Resuming would keep grants that the policy no longer gives the channel.
        conversation = None
    # The state folder is outside every grant, so as a working folder this gives nothing.
    folder = settings.folder or chat.host.folder
    return await kernel.session(settings.grants, audience=AUDIENCE, resume=conversation, folder=folder)


async def _download(chat: Chat, file: str) -> bytes:
    """Only the confined document reader looks inside it."""
    pauses = list(PAUSES_BETWEEN_DOWNLOADS)
    while True:
        try:
            return await (await chat.messenger()).download(file)
        except LockgateError as error:
            if not pauses or (isinstance(error, ServerError) and 300 <= error.status < 429):
                raise LockgateError(f"its file could not be fetched: {error}") from None
        await trio.sleep(pauses.pop(0))
