"""One session at work for one command: its grant, its label, and the way to its gate."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from lockgate.capabilities.compiling import Compiled
from lockgate.capabilities.control import Exec, Notice, SetAside, Usage
from lockgate.capabilities.failures import Failure, Misuse
from lockgate.capabilities.gating import Performed, Versions
from lockgate.capabilities.grants import Grant, grant_of
from lockgate.capabilities.labels import Label
from lockgate.capabilities.policy import Table
from lockgate.capabilities.values import Value
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.gate.processes import Gate
from lockgate.kernel.sessions import Session
from lockgate.kernel.spool import Spool
from lockgate.kernel.stopwatch import Stopwatch

MAX_SET_ASIDE = 200


@dataclass
class Spending:
    """What one command has used and done, with its judges and the sessions that it delegates to."""

    usage: Usage = field(default_factory=Usage)
    attempts: int = 0
    set_aside: list[SetAside] = field(default_factory=list)


@dataclass
class Context:
    kernel: Kernel
    session: Session
    front: Front
    gate: Gate = field(default_factory=Gate)
    audience: str | None = None
    """Who is shown this command's events, if not the owner."""
    parent: "Context | None" = None
    spending: Spending = field(default_factory=Spending)
    fixed: Compiled | None = None
    """A policy that stands in for the one on disk, for deciding only."""
    intents: set[str] = field(default_factory=set)
    """What the gate has begun, and the kernel has neither started nor ended."""
    running: bool = False
    """One of those is a run."""
    results: dict[str, Performed] = field(default_factory=dict)
    beyond_undo: dict[str, int] = field(default_factory=dict)
    """The folders that were last measured and are too large to copy, each with its limit."""
    show_output: bool = False
    guest: Exec | None = None
    """What the front end has asked to run, until it is run. No gate can change it."""
    may_stand: bool = False
    """The person has given an answer that outlasts its call."""
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    consult_alone: "Callable[[Context, Value], Awaitable[bytes]] | None" = None
    """Puts a question to the gate when no command is under way."""

    @property
    def compiled(self) -> Compiled:
        """The last policy that could be read. Only `grant` allows anything."""
        return self.fixed or self.kernel.compiled

    @property
    def table(self) -> Table:
        return self.compiled.table

    @property
    def ceiling(self) -> str:
        """The highest level that may enter this session."""
        return self.table.ceiling_for(gateway=self.session.record.gateway)

    @property
    def label(self) -> Label:
        """The session's, at no lower a level than its gate has been shown."""
        label, shown = self.session.label, self.gate.shown
        return self.join(label, Label(level=shown)) if shown and self.table.levels.above(shown, label.level) else label

    async def refresh(self) -> Versions:
        """Read the policy again if it has changed. That comes before every request of a worker's."""
        with contextlib.suppress(Failure):
            await self.kernel.policies.current()
        return self.versions()

    def versions(self) -> Versions:
        broken, expires = None if self.fixed else self.kernel.policies.broken, self.session.record.expires
        lapsed = expires is not None and expires.left() <= 0
        classified = self.kernel.store.database.one("SELECT count(*), max(id) FROM blobs WHERE kind = 'classification'")
        policy, record = self.compiled.serial, self.session.version
        return Versions(policy=policy, broken=broken, record=record, lapsed=lapsed, classified=classified)

    def grant(self) -> Grant:
        """Nothing is granted while the policy is broken."""
        if self.fixed is None and self.kernel.policies.broken is not None:
            raise Misuse(self.kernel.policies.broken)
        return self.last_grant()

    def last_grant(self) -> Grant:
        record, versions = self.session.record, (self.compiled.serial, self.session.version)
        if self.gate.granted is None or self.gate.granted[0] != versions:
            grant = grant_of(self.table, record.folder, record.grants, record.narrowed, record.guest)
            self.gate.granted = versions, grant
        return self.gate.granted[1]

    def join(self, first: Label, second: Label | None) -> Label:
        return first if second is None else self.table.levels.join(first, second)

    def will_show(self, level: str) -> None:
        """Before the gate is shown anything of that level. It is stored here and in every session above."""
        self.gate.shown = self.join(self.label, Label(level=level)).level
        if self.table.levels.above(self.gate.shown, self.session.label.level):
            with self.session.change():
                self.session.relabel(self.label)
        if self.parent is not None:
            self.parent.will_show(level)

    async def consult(self, question: Value, within: int, body: bytes | Spool = b"") -> bytes:
        if self.gate.link is None:
            raise Failure("this command has no gate")
        return await self.gate.link.ask(question, body, within)

    async def tell(self, notice: Notice) -> None:
        """Progress is the owner's."""
        if self.parent is None and self.audience is None:
            await self.front.emit(notice)

    async def tell_set_aside(self, event: SetAside) -> None:
        """It reaches the run's outcome even if this is cancelled. Only the owner is told the names in it."""
        if self.audience is not None:
            label = Label(level=event.label.level, readers=event.label.readers and (), trusted=event.label.trusted)
            event = event.model_copy(
                update={"paths": (), "reason": "of something that is not shown here", "label": label}
            )
        if len(self.spending.set_aside) < MAX_SET_ASIDE:
            self.spending.set_aside.append(event)
        await self.front.emit(event)
