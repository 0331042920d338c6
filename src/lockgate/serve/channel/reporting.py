"""Copies the ledger's reports of runs into the outbox, each once, whichever process ran the task."""

import json

from lockgate.capabilities.events import LedgerEntry, Report
from lockgate.client.chat_channel import Link
from lockgate.client.connection import decoded
from lockgate.serve.channel import messages
from lockgate.serve.channel.chat import Chat
from lockgate.serve.channel.state import State


async def report(chat: Chat) -> None:
    """All that there are, and then it waits for more."""
    await chat.until(lambda state: state.pairing is None)
    kernel, link = await chat.host.kernel(), await chat.link()
    overview = chat.overview
    for entry in [one async for one in kernel.ledger(kind="report", after=chat.state.reported, detail=True)]:
        await chat.until(State.has_room)
        with chat.change() as state:
            state.reported = entry.row.seq
            _post(state, link, entry)
    await chat.until(lambda _: chat.overview != overview)


def _post(state: State, link: Link, entry: LedgerEntry) -> None:
    """A forgotten session's row has no detail."""
    if entry.detail is None:
        return
    ended = decoded(json.dumps(entry.detail), Report)
    if entry.row.facts["deliver"] != "channel" and ended.outcome.session not in state.followed:
        return
    state.followed = [one for one in state.followed if one != ended.outcome.session]
    # Telegram can be told not to preview links. Matrix cannot.
    if parts := messages.report(ended.outcome, ended.job, live_links=link.settings.api == "telegram"):
        state.post(*parts, instead=messages.report_withheld(ended.outcome, ended.job))
