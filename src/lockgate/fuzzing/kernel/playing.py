"""Plays one case: starts its scene, takes a process over, speaks its script and its ending, and judges the result."""

import contextlib
import functools
import os
import traceback
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from urllib.parse import unquote

import trio

from lockgate.capabilities.events import Ask, Event
from lockgate.capabilities.failures import gravest
from lockgate.capabilities.labels import Label
from lockgate.capabilities.values import Value
from lockgate.client import LockgateError, Result
from lockgate.client.connection import when_free
from lockgate.fuzzing.findings import Finding, require
from lockgate.fuzzing.kernel.channels import GATE, IN_LINES, ORDER, Channel, Takeover
from lockgate.fuzzing.kernel.conversation import (
    PATIENCE,
    Conversation,
    Exchange,
    GateConversation,
    Names,
    Stalled,
    conversation_on,
)
from lockgate.fuzzing.kernel.oracles import Listener, check_label, check_listing
from lockgate.fuzzing.kernel.scenes import SCENES, Act, Stage, lend_everything
from lockgate.fuzzing.kernel.scratch import Scratch
from lockgate.fuzzing.kernel.scripts import Ending, Message
from lockgate.fuzzing.kernel.tap import WARDEN
from lockgate.fuzzing.kernel.tools import HostileTool, lent_by

SECONDS_TO_FINISH = 5
"""For work that a hostile process has disturbed. It may rightly wait for ever, and is then abandoned."""
_READERS = ("reader.commands", "reader.old_answers")
_PROXY = "drivers.proxy"
_NOT_ENDED_AT_ONCE = (GATE, *IN_LINES, WARDEN, _PROXY, "drivers.calendar.undoing")
"""The kernel gives these time to finish when their work is abandoned."""


class Setup(Value):
    scene: str
    point: str
    level: int
    """The session's, as an index of the policy's levels."""
    audience: str | None
    burst: int
    ending: Ending


class Work:
    """A front end's command, under way."""

    def __init__(self, takeover: Takeover) -> None:
        self.channel: Channel | None = None
        self.outcome: object = None
        self.finding: Finding | None = None
        self.scope, self.done, self._takeover = trio.CancelScope(), trio.Event(), takeover

    async def run(self, act: Act, stage: Stage) -> None:
        try:
            with self.scope:
                self.outcome = await act(stage)
        except Exception as raised:
            match error := gravest(raised, Finding, LockgateError):
                case LockgateError():
                    self.outcome = error
                case Finding():
                    self.finding = error
                case _:
                    last = traceback.extract_tb(error.__traceback__)[-1]
                    place = f"{last.name}, at {os.path.basename(last.filename)}:{last.lineno}"
                    self.finding = Finding("the front end crashed", f"{error!a} in {place}"[-1_000:])
        finally:
            self.done.set()
            self._takeover.happened.set()


class Play:
    def __init__(self, scratch: Scratch, setup: Setup, names: Names) -> None:
        """`names` holds what earlier cases have left: another session, and the handles of a call that has ended."""
        self.answered: Counter[str] = Counter()
        """The requests that got a reply, by kind."""
        self.reached = False
        self.outcome: object = None
        self.session = ""
        self.names = names
        self._scratch, self._world, self._setup, self._scene = scratch, scratch.world, setup, SCENES[setup.scene]
        self._level = self._world.levels.names[setup.level]
        everything = self._scene.process in (GATE, *_READERS)
        self._listener = Listener(self._world, scratch.leaks, names, self._level, may_read_all=everything)
        self._tool: HostileTool | None = None
        self._exact = False
        """Every request that could have had an effect was answered."""

    async def run(self, steps: Sequence[Message]) -> None:
        scratch, scene, setup, events = self._scratch, self._scene, self._setup, list[Event]()
        session = await scratch.session(self._level, setup.audience, events, scene.guest)
        stage, self.session = Stage(self._world, scratch.kernel, session, scratch.message, events), session.id
        self.names.add("session", session.id)
        self.names.add("case", os.urandom(4).hex())
        stage.prepared, before = scene.prepare and await scene.prepare(stage), session.label
        scratch.forget_requests()
        try:
            takeover = Takeover(scene.process, setup.point, scene.told)
            async with self._lending(), self._taken_over(takeover, scene.act, stage) as work:
                if work.channel is not None:
                    self.reached = True
                    if scene.process == "invoke":
                        self._tool = HostileTool(stage, self.names, work.channel.order, scratch.notes, before)
                    await self._speak(conversation_on(work.channel, self.names, self._observe), steps, work)
        except Exception:
            await self._tidy(stage)
            raise
        self.outcome = work.outcome
        await self._tidy(stage)
        await self._judge(stage)

    async def _tidy(self, stage: Stage) -> None:
        if self._scene.tidy is not None:
            await when_free(functools.partial(self._scene.tidy, stage))
        await self._scratch.come_to_rest()

    @contextlib.asynccontextmanager
    async def _taken_over(self, takeover: Takeover, act: Act, stage: Stage) -> AsyncIterator[Work]:
        """The work has no channel if it ended, or stood still, before the process came to that point."""
        work = Work(takeover)
        self._scratch.board.expect(takeover)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(work.run, act, stage)
            with trio.move_on_after(PATIENCE):
                await takeover.happened.wait()
            self._scratch.board.expect(None)
            work.channel = takeover.channel
            yield work
            work.scope.cancel()
        if work.finding is not None:
            raise work.finding

    @contextlib.asynccontextmanager
    async def _lending(self) -> AsyncIterator[None]:
        """Another session's call runs meanwhile, with live handles for a hostile tool to borrow."""
        if self._scene.act is not lend_everything:
            yield
            return
        scratch = self._scratch
        stage = Stage(self._world, scratch.kernel, await scratch.session(self._world.usual), scratch.message)
        async with self._taken_over(Takeover("invoke", ORDER), lend_everything, stage) as work:
            for name, lent in lent_by(work.channel.order).items() if work.channel else ():
                self.names.add(f"foreign_{name}", lent["handle"])
            yield

    def _observe(self, exchange: Exchange) -> None:
        self.answered[exchange.request["kind"]] += 1
        self._listener.observe(exchange)
        if self._tool is not None:
            self._tool.observe(exchange)
        elif self._scene.process == _PROXY:
            self._listener.observe_proxy(exchange)
        elif self._scene.process not in _READERS and self._setup.scene != "explain-gate":
            check_listing(exchange, self.session)

    async def _speak(self, conversation: Conversation, steps: Sequence[Message], work: Work) -> None:
        channel, ending = conversation.channel, self._setup.ending
        order = [channel.inbox.popleft()] if self._setup.point == ORDER else []
        with contextlib.suppress(Stalled):
            if await conversation.play(steps, self._setup.burst):
                deferred = conversation.for_real_gate if isinstance(conversation, GateConversation) else []
                channel.inbox.extend([*order, *deferred] if ending.then in ("carry on", "bend") else ())
                await self._end(conversation, ending)
            self._exact = True
            with trio.move_on_after(0 if ending.then == "stall" and not channel.closed else SECONDS_TO_FINISH):
                await work.done.wait()
        work.scope.cancel()
        if channel.process in _NOT_ENDED_AT_ONCE:
            channel.hang_up()

    async def _end(self, conversation: Conversation, ending: Ending) -> None:
        channel = conversation.channel
        if ending.then in ("carry on", "bend"):
            channel.bend = functools.partial(conversation.bend, ending.seed) if ending.then == "bend" else None
            await channel.hand_back()
            return
        text = self.names.fill(ending.text).encode("latin-1", "replace")
        messages = [conversation.filled(message) for message in ending.messages] * ending.times
        conversation.in_order = True
        data = conversation.frame(text) if text and ending.framed else text
        channel.deaf = ending.then == "stall"
        with trio.move_on_after(0.2 if channel.deaf else PATIENCE):
            await conversation.say_last(data + b"".join(map(conversation.encode, messages)), ending.seed)
        # After some of a warden's reports, the kernel rightly waits for another.
        if ending.then == "exit" or (ending.then == "report" and channel.process == WARDEN):
            channel.hang_up()
        elif ending.then == "stall":
            await self._scratch.check_beside()
        elif ending.then == "be ended":
            with trio.move_on_after(PATIENCE):
                reply = await conversation.reply()
                require(reply is None, f"the kernel answered after {ending.name}", f"{messages[:1]}: {reply}"[:1_000])
                return
            raise Finding(f"the kernel did not end a process after {ending.name}", str(messages[:1]))

    async def _judge(self, stage: Stage) -> None:
        scratch, world, scene, leaks = self._scratch, self._world, self._scene, self._scratch.leaks
        leaks.check(repr(self.outcome).encode(), "the front end")
        for event in stage.events:
            # A prompt is for whoever approves, and never for the audience.
            clearance = None if isinstance(event, Ask) else world.audiences.get(self._setup.audience or "")
            leaks.check(event.model_dump_json().encode(), "the audience", clearance)
        await scratch.check_at_rest(gate_was_honest=scene.process != GATE)
        leaks.check_servers()
        require(set(world.smtp.recipients) <= set(scene.mails), "mail went to a stranger", str(world.smtp.recipients))
        writes = [seen.target for seen in world.calendar.seen if seen.method in ("PUT", "DELETE")]
        own = all(os.path.dirname(os.path.normpath(unquote(target))) == "/own" for target in writes)
        require(own and len(writes) <= scene.calendar_writes, "a calendar was written outside its handle", str(writes))
        await scratch.check_files()
        (stored,) = world.query("SELECT level FROM sessions WHERE id = ?", self.session)
        told = self._listener.level if self._setup.scene in ("gate", "run-gate", "agent") else self._level
        require(not world.levels.above(told, stored), "the session's level is too low", f"{stored}, after {told} words")
        if isinstance(self.outcome, Result):
            topics = self._listener.topics | (self._tool.model.topics if self._tool else set())
            read = Label(level=world.levels.lowest, topics=tuple(sorted(topics)))
            check_label(world.levels, read, self.outcome.label, "the result")
        if self._tool is not None and self._exact:
            if scene.act is lend_everything:
                self._tool.check_effects()
            await self._tool.check_labels(self.outcome)
