"""What the channel's loops share, for as long as one pairing lasts."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Iterator

import trio

from lockgate.capabilities.events import Overview
from lockgate.client import LockgateError
from lockgate.client.chat_channel import Link
from lockgate.serve.channel import messages, pairing
from lockgate.serve.channel.messenger import Messenger, ServerError
from lockgate.serve.channel.state import Reply, State, StateFile
from lockgate.serve.finishing import Finisher
from lockgate.serve.host import Host

SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 60.0
BUSY_SECONDS, IDLE_SECONDS = 1.0, 5.0
"""Between looks."""


class Chat:
    def __init__(self, host: Host, finisher: Finisher, file: StateFile, state: State) -> None:
        self.host, self.finisher = host, finisher
        self.state = state
        """As this process last changed it. To change it, use `change`."""
        self.overview: Overview | None = None
        """As of the last `look`."""
        self._file = file
        self._changed = trio.Event()
        self._checked: tuple[Link, Messenger] | None = None
        self._work: set[trio.CancelScope] = set()

    @contextlib.contextmanager
    def change(self) -> Iterator[State]:
        with self._file.change(self.state.id) as state:
            yield state
        self.state = state
        self._wake()

    async def look(self) -> None:
        """Notice what any process does to the ledger or the held calls. Each look costs a worker, so few are idle."""
        if self.overview != (now := await (await self.host.kernel()).overview()):
            self.overview = now
            self._wake()
        busy = self.state.is_busy()
        with trio.move_on_after(BUSY_SECONDS if busy else IDLE_SECONDS):
            await self.until(lambda state: state.is_busy() != busy)

    def _wake(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    async def until(self, condition: Callable[[State], object]) -> None:
        while not condition(self.state):
            await self._changed.wait()

    async def link(self) -> Link:
        return await pairing.link_of(await self.host.kernel())

    async def messenger(self) -> Messenger:
        """Under the policy as it is now, and only for the bot that was paired."""
        link = await self.link()
        if self._checked is None or self._checked[0] != link:
            messenger = pairing.messenger_of(link)
            pairing.check_bot(self.state, link, await messenger.bot())
            self._checked = link, messenger
        return self._checked[1]

    async def keep_doing(self, what: str, step: Callable[[], Awaitable[None]]) -> None:
        """A step that fails is tried again, after a pause that doubles until one succeeds."""
        pause = SHORTEST_PAUSE
        while True:
            try:
                await step()
                pause = SHORTEST_PAUSE
            except LockgateError as error:
                self._checked = None
                wait = max(pause, error.wait if isinstance(error, ServerError) else 0)
                self.host.log(f"The channel cannot {what}, and tries again in {wait:.0f} s: {error}")
                await trio.sleep(wait)
                pause = min(2 * pause, LONGEST_PAUSE)

    @contextlib.contextmanager
    def stoppable(self) -> Iterator[None]:
        """Work that the owner's "stop" ends."""
        with trio.CancelScope() as scope:
            self._work.add(scope)
            try:
                yield
            finally:
                self._work.discard(scope)

    def stop_work(self, replies: Iterable[Reply]) -> None:
        for reply in replies:
            self.finisher.abandon(reply.task)
        for scope in self._work:
            scope.cancel()

    async def tell_failure(self, what: str, reason: object, session: str | None) -> None:
        """If the kernel has died or the policy is broken, this raises, so the work stays to be tried again."""
        await self.link()
        with self.change() as state:
            told = messages.notice(f"{what}: {reason}", sessions=(session,) if session else ())
            state.post(told, instead=messages.notice(f"{what}. The reason is above this chat's clearance."))
