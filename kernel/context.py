"""One session at work for one front end: the only way in to the gate, and the only way a label changes."""

import contextlib
import operator
from collections import deque
from dataclasses import dataclass, field, replace

from lockgate.capabilities.events import Decision, Notice, Result, Rose, SetAside, Usage
from lockgate.capabilities.labels import Label
from lockgate.kernel.calls.judge_case import Reading
from lockgate.kernel.calls.reach import recipient
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Misuse
from lockgate.kernel.front import Front
from lockgate.kernel.gate.apply import Event, Received, apply
from lockgate.kernel.gate.audience import withholds
from lockgate.kernel.gate.decide import decide
from lockgate.kernel.gate.values import Request, Ruling, State, Terms
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.sessions import Session, label_facts
from lockgate.workers.policy.load import Policy

MAX_STOPPED = 200
MAX_READINGS = 1_000_000
"""Characters of the latest results that are kept, to tell what a call or an answer copies."""


@dataclass
class Spending:
    """What one command has used, with its judges and the sessions that it delegates to."""

    usage: Usage = field(default_factory=Usage)
    attempts: int = 0
    calls: int = 0
    kept: int = 0


@dataclass
class Context:
    kernel: Kernel
    session: Session
    front: Front
    attended: bool
    delegated: bool = False
    spending: Spending = field(default_factory=Spending)
    held: dict[str, None] = field(default_factory=dict)
    stopped: list[Decision] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)
    readings: deque[Reading] = field(default_factory=deque)
    audience: str | None = None
    """Who is shown this command's events, if not the owner."""
    beyond_undo: dict[str, int] = field(default_factory=dict)
    """The folders that the call being decided could write and are too large to copy, each with its limit."""
    _granted: tuple[tuple[object, ...], Grant] | None = None
    """The last grant worked out, with the very objects that it was worked out from."""

    @property
    def policy(self) -> Policy:
        """The policy that was last read. `grant` reads it again, and every decision starts with `grant`."""
        return self.kernel.policy

    @property
    def ceiling(self) -> str:
        """The highest level that may enter this session."""
        return self.policy.ceiling_for(gateway=self.session.record.gateway)

    @property
    def has_judge(self) -> bool:
        return self.policy.document.judge.enabled and not self.session.record.gateway

    def grant(self) -> Grant:
        self.kernel.rules()
        return self._grant()

    def last_grant(self) -> Grant:
        """Under the last policy that could be read. Nothing is allowed by this."""
        with contextlib.suppress(Misuse):
            self.kernel.rules()
        return self._grant()

    def lapsed(self) -> str | None:
        expires = self.session.record.expires
        if expires is not None and expires.left() <= 0:
            return "The time that this task was granted has run out; resume it with --for to give it more."
        return None

    def state(self, request: Request | None = None) -> State:
        keys = [destination.key for destination in request.destinations] if request else []
        standing, policy = self.kernel.store.standing.in_force(self.session.id, keys), self.policy
        record = self.session.record
        terms = Terms(policy.document.mode, policy.levels, self.ceiling, standing, policy.rules, gateway=record.gateway)
        return State(terms, record.history)

    def decide(self, request: Request) -> Ruling:
        return decide(self.state(request), request)

    def apply(self, event: Event) -> None:
        """Only inside `session.change`."""
        self.session.update(history=apply(self.state(), event).history)

    def receive(self, *received: Received) -> Rose | None:
        """Join and store the label of what the session is about to be handed."""
        before = self.session.label
        with self.session.change():
            for event in received:
                self.apply(event)
            label = self.session.label
            if (label.level, label.topics, label.trusted) == (before.level, before.topics, before.trusted):
                return None
            source = next((one.name for one in label.sources if one not in before.sources), received[0].source)
            self.session.write("label", {"label": label_facts(label, self.policy)}, {"source": source})
        return Rose(label=label, source=source)

    def note_reading(self, reading: Reading) -> None:
        self.readings.append(reading)
        self.spending.kept += len(reading.text) + 100
        while self.spending.kept > MAX_READINGS and len(self.readings) > 1:
            self.spending.kept -= len(self.readings.popleft().text) + 100

    def join(self, first: Label, second: Label | None) -> Label:
        return first if second is None else self.policy.levels.join(first, second)

    def withholds(self, reads: Label | None = None) -> str | None:
        """Why the audience may not see what this session knows and a call of its `reads`, if it may not."""
        if self.audience is None:
            return None
        policy, entry = self.policy, self.policy.document.audiences.get(self.audience)
        clearance = policy.levels.lowest if entry is None else entry.clearance or policy.usual
        members = tuple(recipient(address, self._grant()) for address in (entry.members if entry else ()))
        request = Request(tool="", digest="", destinations=members, reads=reads)
        return withholds(self.state(request), request, self.audience, clearance)

    def shown(self, decision: Decision, reads: Label | None = None) -> Decision:
        """As the audience may see it. A tool can put what it has read into a request that it knows will be denied."""
        if not self.withholds(reads):
            return decision
        level = self.join(self.session.label, reads).level
        reason = f"The session is {level}; `lockgate explain {decision.call}` says more."
        tool = "" if decision.rule == "unknown-tool" else decision.tool
        return decision.model_copy(update={"tool": tool, "target": "", "reason": reason})

    async def announce(self, decision: Decision, *, final: bool = True) -> None:
        decision = self.shown(decision)
        if final and decision.verdict != "allow" and len(self.stopped) < MAX_STOPPED:
            self.stopped.append(decision)
        await self.front.emit(decision)

    async def tell(self, event: Notice | Result | Rose) -> None:
        """Progress is the owner's. Another audience learns only that the label rose."""
        if isinstance(event, Rose) and self.withholds():
            event = Rose(label=nameless(event.label), source="a source that is not shown")
        if not self.delegated and (self.audience is None or isinstance(event, Rose)):
            await self.front.emit(event)

    async def tell_set_aside(self, event: SetAside) -> None:
        """It reaches the run's outcome even if this is cancelled, and a delegate's reaches its parent's."""
        if self.withholds(event.label):
            reason = "of something that is not shown here"
            event = event.model_copy(update={"paths": (), "reason": reason, "label": nameless(event.label)})
        if len(self.set_aside) < MAX_STOPPED:
            self.set_aside.append(event)
        await self.front.emit(event)

    def _grant(self) -> Grant:
        kernel, record = self.kernel, self.session.record
        terms = (kernel.policy, kernel.guards, record.folder, record.grants, record.narrowed)
        if self._granted is None or not all(map(operator.is_, terms, self._granted[0])):
            self._granted = terms, Grant.of(*terms)
        grant = self._granted[1]
        return replace(grant, gateway=True) if record.gateway else grant


def nameless(label: Label) -> Label:
    return Label(level=label.level, readers=label.readers and (), trusted=label.trusted)
