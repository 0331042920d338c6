"""The channel as a service of `lockgate serve`. Pairing or unpairing, in any process, ends all that it was doing."""

import functools

import trio

from lockgate.client.chat_channel import Link
from lockgate.serve.channel import answering, listening, reporting, sending, working
from lockgate.serve.channel.chat import Chat
from lockgate.serve.channel.state import StateFile
from lockgate.serve.finishing import Finisher
from lockgate.serve.host import Host

SECONDS_BETWEEN_LOOKS = 1.0
LOOPS = {
    "read the ledger": Chat.look,
    "take messages": listening.listen,
    "run a task": working.work,
    "show held calls": answering.show_held,
    "give an answer": answering.give_answers,
    "report": reporting.report,
    "send": sending.send,
    "show that it is at work": sending.show_typing,
}


async def serve_channel(finisher: Finisher, host: Host) -> None:
    file = StateFile((kernel := await host.kernel()).state)
    if file.read() is None and await Link.of(kernel) is not None:
        host.log("No phone is paired with the channel. Run: lockgate phone pair")
    while True:
        chat = None if (state := file.read()) is None else Chat(host, finisher, file, state)
        async with trio.open_nursery() as nursery:
            if chat is not None:
                for what, step in LOOPS.items():
                    nursery.start_soon(chat.keep_doing, what, functools.partial(step, chat))
            while ((now := file.read()) and now.id) == (state and state.id):
                await trio.sleep(SECONDS_BETWEEN_LOOKS)
            if chat is not None:
                chat.stop_work(chat.state.replies)
            nursery.cancel_scope.cancel()
