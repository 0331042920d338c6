"""What the gate is asked, what it knows, and what it answers."""

from dataclasses import dataclass
from typing import Literal

from pydantic import ConfigDict, Field

from lockgate.capabilities.events import Standing, Verdict
from lockgate.capabilities.labels import Label, Levels
from lockgate.capabilities.steps import Step
from lockgate.capabilities.stored.record import Remembered
from lockgate.capabilities.values import Value
from lockgate.workers.gate.service_names import ServiceName
from lockgate.workers.policy.rules import Rule as Rule

Mode = Literal["conservative", "balanced", "relaxed"]
Approver = Literal["person", "judge"]
People = tuple[tuple[str, ...], ...]
"""Contacts, each as all of their addresses."""
MOST_FOR_JUDGE = 20
"""How many destinations the judge is shown."""


class Destination(Value):
    """Somewhere that a call's arguments, or what it reads, could end up."""

    kind: Literal["person", "host", "service", "store", "unknown"]
    name: str
    effect: Literal["fetch", "write", "send"]
    """A fetch sends a URL or query, a write can be undone, and a send is anything else."""
    clearance: str
    exact: str | None = None
    """The URL on a host, the query to a service, or the file in a store."""
    shared: str | None = None
    """The file or calendar through which a person gets it, as one of its readers."""
    owned: bool = False
    """No one but the owner will get it."""
    named: bool = False
    """A grant or the policy vouches for it."""
    drafted: bool = False
    """It is only a recipient of a draft."""
    listed: bool = False
    """It is a name in a service, and the policy lists it."""
    topics: tuple[str, ...] | None = None
    """It is vouched for only while the session has read no other topic."""
    confirm: bool = False
    """The policy wants to be asked before each use."""
    over_mb: int | None = None
    """It is a folder too large to copy for undo, and this is the limit."""
    area: str | None = None
    """The kind of store that it is, or the web, if a plan must have a step for that."""

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.name}"

    @property
    def party(self) -> str:
        """Its name among a label's readers and authors."""
        return self.name if self.kind == "person" else self.key

    @property
    def shown(self) -> str:
        if name := ServiceName.of(self.party):
            return name.shown
        return f"the service {self.name}" if self.kind == "service" else self.name

    @property
    def in_full(self) -> str:
        """As a prompt lists it."""
        return self.name if self.over_mb is not None else self.exact or self.shown


class Request(Value):
    tool: str
    digest: str
    """Stands for exactly this call: its tool, its arguments and what they resolved to."""
    outside: str | None = None
    """Why the call is outside the task's grant or over a budget, if it is."""
    destinations: tuple[Destination, ...] = ()
    reads: Label | None = None
    """What the call can read before it sends."""
    yields: Label | None = None
    """The least label that its result will have."""
    secret: bool = False
    links: tuple[str, ...] = ()
    irreversible: bool = False
    values: tuple[tuple[str, str], ...] = ()
    """Each value of an irreversible call, with its parameter."""
    releases: bool = False
    """It would show a message that the account-security screen withheld."""
    under_way: bool = False
    """This is one use of a handle, by a call that has already been let through."""
    approved: bool = False
    """That call was let through by an approval, which covers this use."""
    judged: bool = False
    """Or by the judge, whose word answers only the last row."""
    planned: bool = False
    """Or by a step of the plan, which likewise answers only that row."""
    dictated: tuple[int, ...] = ()
    """The steps that this call equals in every argument, if it can carry nothing else."""
    link: str | None = None
    """The URL, if all that the call does is to fetch one."""


class Planned(Value):
    """A step, with what the gate has worked out about it."""

    step: Step
    people: People
    """Those in its `to` who were found."""
    typed: People
    """Those of them who count as typed. Anyone else may be the planner's slip, and is sent nothing private."""
    senders: tuple[str, ...]
    """The addresses of its `link_from`."""
    areas: tuple[str, ...]
    errand: bool
    """An errand could do it."""

    @property
    def parties(self) -> set[str]:
        return {alias for person in self.people for alias in person}

    @property
    def calls(self) -> str:
        """Its counter in `History.used`, as is the next."""
        return str(self.step.step)

    @property
    def links(self) -> str:
        return f"{self.step.step} links"


class Errand(Value):
    label: Label
    """Of what it has itself been handed. Its session's label holds its parent's too."""
    tools: tuple[str, ...]
    item: str | None
    event: bool = False
    """Its item is an event, and its tools can read nothing else."""
    sent: bool = False


class PausedTurn(Value):
    """The fields of `History` that last for one turn, while its task waits for the answer to a held call."""

    turn: str
    named: People
    refused: tuple[str, ...]
    spent: tuple[int, ...]
    doubted: bool
    plan: tuple[Planned, ...] | None
    used: dict[str, int]
    closed: tuple[int, ...]
    offered: tuple[int, ...]
    found: tuple[str, ...]


class History(Remembered):
    """What the gate remembers of a session. It is stored with the session."""

    model_config = ConfigDict(extra="forbid")
    turn: str = ""
    """What the person typed for this turn."""
    named: People = ()
    """The contacts whom it names."""
    said: tuple[str, ...] = ()
    """The start of each of the person's latest messages."""
    read: tuple[str, ...] = ()
    supplied: tuple[str, ...] = ()
    """Digests of who supplied which link."""
    calls: dict[str, int] = Field(default_factory=dict)
    """How often each tool has been let through."""
    counted: dict[str, int] = Field(default_factory=dict)
    """The same, for each rule that counts by destination or topic."""
    succeeded: tuple[str, ...] = ()
    approved: tuple[str, Approver] | None = None
    """The digest of the call that is about to be decided again."""
    shown: tuple[str, ...] = ()
    """The destinations that it had when it was approved."""
    refused: tuple[str, ...] = ()
    """Digests of the calls that the person has refused in this turn."""
    spent: tuple[int, ...] = ()
    """The clauses of this turn's request that have each been used for one irreversible call."""
    doubted: bool = False
    """The person or the judge has refused something in this turn."""
    plan: tuple[Planned, ...] | None = None
    used: dict[str, int] = Field(default_factory=dict)
    """How many calls each step has allowed."""
    closed: tuple[int, ...] = ()
    """The steps that have been left to the person's answer."""
    offered: tuple[int, ...] = ()
    """The steps for which the agent has been told of an errand."""
    found: tuple[str, ...] = ()
    """Digests of the links in the results of each step's own query."""
    mailed: tuple[str, ...] = ()
    """Digests of who mailed which link."""
    errand: Errand | None = None
    shell_folder: tuple[str, str] | None = None
    """A session, and where its last command ended. A delegate does not start where its parent is."""
    paused: PausedTurn | None = None
    instructed: tuple[str, ...] = ()
    """Digests of the folders whose AGENTS.md the agent has been given."""


@dataclass(frozen=True)
class Terms:
    """What the person has decided in advance."""

    mode: Mode
    levels: Levels
    ceiling: str
    """The highest level that any model route is cleared for."""
    standing: tuple[Standing, ...] = ()
    """Those that are in force for this session now."""
    rules: tuple[Rule, ...] = ()
    gateway: bool = False
    """The ceiling is that of a gateway's client. It changes only the advice in a reason."""
    planning: bool = False
    """The policy lets a plan count."""


@dataclass(frozen=True)
class State:
    terms: Terms
    history: History


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    rule: str
    reason: str
    about: tuple[Destination, ...] = ()
    """The destinations that made it ask."""
    for_judge: bool = False
    """The judge may be asked before the person is."""
    spends: str | None = None
    """The counter of the step that allows it."""
    offered: tuple[int, ...] = ()
    """The steps for which it offers an errand."""
