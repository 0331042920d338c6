"""One session at work for one command: the only way in to `decide` and `apply`."""

from collections import deque
from dataclasses import dataclass, field, replace

from lockgate.capabilities.events import Decision, Deliver, Notice, Plan, Result, Rose
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.gating import LAPSED
from lockgate.capabilities.labels import Label
from lockgate.capabilities.scopes import FileScope, FolderScope
from lockgate.capabilities.stored.held import Held
from lockgate.capabilities.stored.record import OTHER, label_facts
from lockgate.workers.gate.advice import advised
from lockgate.workers.gate.apply import Event, Received, apply
from lockgate.workers.gate.audience import withholds
from lockgate.workers.gate.calls.judge_case import Reading
from lockgate.workers.gate.calls.reach import recipient
from lockgate.workers.gate.decide import decide
from lockgate.workers.gate.grants import Grant
from lockgate.workers.gate.kernel import Front, Kernel
from lockgate.workers.gate.link import Serve
from lockgate.workers.gate.session import Session
from lockgate.workers.gate.values import Request, Ruling, State, Terms
from lockgate.workers.policy.load import Policy

MAX_STOPPED = 200
MAX_READINGS = 1_000_000
"""Characters of the latest results that are kept, to tell what a call or an answer copies."""


@dataclass
class Spending:
    """What one command has used, with its judges and the sessions that it delegates to."""

    calls: int = 0
    kept: int = 0


@dataclass(frozen=True)
class Task:
    """What goes on once a held call is answered."""

    session: str | None = None
    deliver: Deliver | None = None


@dataclass
class Context:
    kernel: Kernel
    session: Session
    front: Front
    attended: bool = False
    struck: bool = False
    """The kernel struck a secret from the command, or from the agent's latest request."""
    has_agent: bool = False
    delegated: bool = False
    spending: Spending = field(default_factory=Spending)
    held: dict[str, None] = field(default_factory=dict)
    task: Task = Task()
    asked: set[str] = field(default_factory=set)
    """The ids under which this command has asked. Each takes one answer."""
    watched: set[str] | None = None
    """In a run, the held calls whose answers it takes up itself."""
    answered: Held | None = None
    """The held call that the person has just approved, and that this command runs."""
    stopped: list[Decision] = field(default_factory=list)
    readings: deque[Reading] = field(default_factory=deque)
    audience: str | None = None
    """Who is shown this command's events, if not the owner."""
    beyond_undo: tuple[tuple[str, int], ...] = ()
    """The folders that the call being decided could write and are too large to copy, each with its limit."""
    steered: bool = True
    """The calls in hand were proposed after something untrusted was read, so an outsider may have chosen them."""
    dictated: set[str] = field(default_factory=set)
    """The notes that this command has kept in the person's own words."""
    paths_read: dict[str, tuple[FileScope | FolderScope, ...]] = field(default_factory=dict)
    """By the id of each of the agent's latest calls."""
    hear_guest: Serve | None = None
    """Answers what this command's guest asks of Lockgate's tools."""
    faults: dict[str, str] = field(default_factory=dict)
    """Why each MCP server that has just failed to list its tools did."""

    @property
    def policy(self) -> Policy:
        """The last that could be read. Every decision starts with `grant`, which refuses a broken one."""
        return self.session.known.policy

    @property
    def ceiling(self) -> str:
        """The highest level that may enter this session."""
        return self.policy.ceiling_for(gateway=self.session.record.gateway)

    @property
    def job(self) -> str | None:
        kind, _, name = self.session.record.actor.partition(":")
        return name if kind == "job" else None

    @property
    def has_judge(self) -> bool:
        return self.policy.document.judge.enabled and not (self.session.record.gateway or self.session.record.guest)

    @property
    def planning(self) -> bool:
        document = self.policy.document
        return document.plan is not None and document.mode == "balanced"

    @property
    def typed_label(self) -> Label:
        """Of the person's own words, and so of a plan."""
        levels = self.policy.levels
        level = max((levels.lowest, *self.session.record.typed_levels), key=levels.rank)
        return levels.label(
            "what you marked with --level", level, topics=() if level == levels.lowest else (OTHER,), trusted=True
        )

    def grant(self) -> Grant:
        if self.session.versions.broken is not None:
            raise Misuse(self.session.versions.broken)
        return self.last_grant()

    def last_grant(self) -> Grant:
        """Under the last policy that could be read. Nothing is allowed by this."""
        record, copy, policy = self.session.record, self.session.copy, self.policy
        if copy.grant is None or copy.grant.policy is not policy:
            grant = Grant.of(policy, record.folder, record.grants, record.narrowed, record.guest)
            copy.grant = replace(grant, gateway=record.gateway)
        return copy.grant

    def lapsed(self) -> str | None:
        return LAPSED if self.session.versions.lapsed else None

    def state(self, request: Request | None = None) -> State:
        keys = [destination.key for destination in request.destinations] if request else []
        standing, policy = self.kernel.standing.in_force(self.session.id, keys), self.policy
        mode, gateway = policy.document.mode, self.session.record.gateway
        terms = Terms(mode, policy.levels, self.ceiling, standing, policy.rules, gateway, self.planning)
        return State(terms, self.session.history)

    def decide(self, request: Request) -> Ruling:
        ruling = decide(state := self.state(request), request)
        return ruling if ruling.verdict == "allow" else advised(ruling, state, request, self.last_grant())

    def apply(self, event: Event) -> None:
        """Only inside `session.change`."""
        self.session.copy.history = apply(self.state(), event).history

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
            self.session.write("label", {"label": label_facts(label, self.policy.table)}, {"source": source})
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
        clearance = policy.table.audiences.get(self.audience, policy.levels.lowest)
        members = tuple(recipient(address, self.last_grant()) for address in (entry.members if entry else ()))
        request = Request(tool="", digest="", destinations=members, reads=reads)
        return withholds(self.state(request), request, self.audience, clearance)

    def shown(self, decision: Decision, reads: Label | None = None) -> Decision:
        """As the audience may see it. A tool can put what it has read into a request that it knows will be denied."""
        if not self.withholds(reads):
            return decision
        level = self.join(self.session.label, reads).level
        reason = f"The session is {level}; `lockgate explain {decision.call}` says more."
        tool = "" if decision.rule == "unknown-tool" else decision.tool
        return decision.model_copy(update={"tool": tool, "target": "", "reason": reason, "action": ""})

    async def announce(self, decision: Decision, *, final: bool = True) -> None:
        decision = self.shown(decision)
        if final and decision.verdict != "allow" and len(self.stopped) < MAX_STOPPED:
            self.stopped.append(decision)
        await self.front.emit(decision)

    async def tell(self, event: Notice | Plan | Result | Rose) -> None:
        """Progress is the owner's. Another audience learns only that the label rose."""
        if isinstance(event, Rose) and self.withholds():
            event = Rose(label=nameless(event.label), source="a source that is not shown")
        if not self.delegated and (self.audience is None or isinstance(event, Rose)):
            await self.front.emit(event)


def nameless(label: Label) -> Label:
    return Label(level=label.level, readers=label.readers and (), trusted=label.trusted)
