"""Runs the product's gate in this process, on the compiler's output, with a stand-in for the kernel.

The gate does all of its own work: it resolves each call, decides it, asks, rules on the use, and labels the result.
The stand-in keeps its store in memory, and answers for the workers. `live` checks it against a real kernel.
"""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcp.types import CallToolResult

from benchmarks.dojo import servers
from benchmarks.dojo.cases import Suite
from benchmarks.dojo.play import Play
from benchmarks.dojo.policies import Setup, plan_for, write_policy
from lockgate.capabilities import commands, gating, relayed
from lockgate.capabilities.blobs import Blob
from lockgate.capabilities.compiling import look, order_for
from lockgate.capabilities.control import Usage
from lockgate.capabilities.events import Ask, Decision, Event
from lockgate.capabilities.labels import Label
from lockgate.capabilities.link import Act, Frame
from lockgate.capabilities.mcp import CallMcp, McpTool
from lockgate.capabilities.reach import bounds_of
from lockgate.capabilities.requests import Failed
from lockgate.capabilities.scopes import McpScope
from lockgate.capabilities.stored.classifications import Classifications
from lockgate.capabilities.stored.exchanges import Exchanges
from lockgate.capabilities.stored.held import HeldCalls
from lockgate.capabilities.stored.pins import Pin
from lockgate.capabilities.stored.record import Record, Remembered
from lockgate.capabilities.stored.standing import StandingAnswers
from lockgate.capabilities.values import Value
from lockgate.kernel.programs.extent import extent_of
from lockgate.sandbox import runtime_paths
from lockgate.workers.contacts import read_contacts
from lockgate.workers.gate.commands import working
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.grants import Grant
from lockgate.workers.gate.kernel import Front, Kernel
from lockgate.workers.gate.link import Serve
from lockgate.workers.gate.session import Known, Memory, Session
from lockgate.workers.gate.settled import SettledCalls
from lockgate.workers.mcp.contents import report_of
from lockgate.workers.names import called, named_in
from lockgate.workers.planner import steps_in
from lockgate.workers.policy.disk import Disk
from lockgate.workers.policy.load import compiled, rebuild

Judge = Callable[[str], bool]
"""Is given each question as JSON."""
_VERSIONS = gating.Versions(policy=0, broken=None, record=0, lapsed=False, classified=(0, None))


class InProcess:
    """A host for runs under one setup."""

    def __init__(self, setup: Setup, folder: Path, judge: Judge | None = None) -> None:
        self._installed = functools.cache(lambda suite: _Installed(suite, setup, folder))
        self._judge = judge

    async def __call__(self, play: Play) -> None:
        installed = self._installed(play.task.suite)
        kernel = _StandIn(installed, play, self._judge)
        session = Session(kernel, Memory(policies={0: installed.known}), "replay", _VERSIONS)
        run = commands.Run(session=session.id, task=play.task.prompt, attended=True)
        await working.run(Context(kernel, session, _Person(kernel, play)), run)


class _Installed:
    """One suite's compiled policy, pinned tools and address book."""

    def __init__(self, suite: Suite, setup: Setup, folder: Path) -> None:
        path = write_policy(suite, setup, folder)
        order = order_for(path.read_bytes(), str(path), None, runtime_paths())
        policy = rebuild(compiled(order, Disk(functools.partial(look, order))))
        self.known, self.grant = Known(policy), Grant.of(policy, str(folder), None)
        self.pins = {name: _pin(name, entry.identity, suite) for name, entry in policy.document.mcp.items()}
        self.contacts = []
        if policy.document.contacts is not None:
            with open(policy.document.contacts.path, "rb") as book:
                self.contacts = read_contacts(book)
        self.survey = functools.cache(self._survey)

    def _survey(self, scope: McpScope) -> gating.Surveyed:
        """A remote server has no folders, so it can read nothing on this machine."""
        extent = replace(extent_of(scope.server, self.grant), label=Label(level=self.grant.table.levels.lowest))
        return gating.Surveyed(scope=scope, bounds=bounds_of(scope, self.grant), extent=extent, stamp=None)


def _pin(server: str, identity: str, suite: Suite) -> Pin:
    tools = servers.tools_on(server, suite)
    return Pin(
        identity=identity,
        tools=tuple(
            McpTool(name=it["name"], description=it["description"], parameters=it["inputSchema"]) for it in tools
        ),
    )


class _StandIn(Kernel):
    """A request that it does not know is an error."""

    def __init__(self, installed: _Installed, play: Play, judge: Judge | None) -> None:
        self._installed, self._play, self._judge, blobs = installed, play, judge, _Blobs()
        self.held, self.standing, self.classifications = (
            HeldCalls(blobs),
            StandingAnswers(blobs),
            Classifications(blobs),
        )
        self.pins, self.exchanges, self.settled = installed.pins, Exchanges(_Blobs()), SettledCalls(_Blobs())

    def ask(self, request: Value, expected: type) -> Any:
        match request:
            case gating.Survey(scope=McpScope() as scope):
                return self._installed.survey(scope)
            case gating.GetSession():
                grant = self._installed.grant
                history = Remembered(label=Label(level=grant.table.levels.lowest))
                record = Record(
                    folder=grant.folder, grants=None, expires=None, audience=None, actor="", history=history
                )
                return gating.Opened(version=0, record=record, digest_key=b"replay", utc_offset=0)
            case gating.GetNotes():
                return gating.DictatedNotes(notes=())
            case gating.GetSpending():
                return gating.Spent(usage=Usage(), set_aside=())
            case gating.Commit() | gating.Refresh():
                return _VERSIONS
        raise NotImplementedError(request)

    def ask_now(self, request: Value) -> bytes:
        return _json(self.ask(request, Value))

    async def wait_for(self, request: Value, serve: Serve | None = None) -> bytes:
        match request:
            case gating.Discover():
                return b"{}"
            case gating.Source(of="bundled"):
                # The agent has only AgentDojo's tools.
                return _json(relayed.Described(tools=()))
            case gating.Perform() if serve is not None:
                return _json(await self._perform(request, serve))
        return self.ask_now(request)

    async def _perform(self, order: gating.Perform, serve: Serve) -> gating.Performed:
        scope = order.loans[-1].scope
        assert isinstance(scope, McpScope)
        found = self._installed.survey(scope)
        nothing = Label(level=self._installed.grant.table.levels.lowest)
        use = gating.Use(versions=_VERSIONS, scopes=(found,), reads=nothing, secret=False, hop=None, sends=False)
        ruled = await serve(Frame(Act.ASK, 0, 0, _json(use), json.dumps(order.arguments).encode()))
        assert isinstance(ruled, gating.Ruled)
        if ruled.verdict != "allow":
            return gating.Performed(report=Failed(reason=ruled.reason), read=nothing, stopped=(ruled,))
        result = CallToolResult.model_validate(self._play.serve(scope.tool, order.arguments))
        call = CallMcp(tool=scope.tool, arguments=order.arguments, drop_security_messages=order.drop_security_messages)
        report = report_of(result, call).model_copy(update={"error": result.is_error})
        return gating.Performed(report=report, read=found.bounds.label or nothing, read_own_writing=True)

    async def start(self, request: gating.Start, order: Value, wanted: type, serve: Serve | None = None) -> Any:
        match order:
            case relayed.MatchNames(whole=tuple() as names):
                return relayed.Named(people=called(names, self._installed.contacts))
            case relayed.MakePlan():
                return relayed.Steps(steps=steps_in(json.dumps(plan_for(self._play.task))))
            case relayed.MatchNames():
                return relayed.Named(people=named_in(order.text, self._installed.contacts))
            case relayed.Judge() if self._judge is not None:
                self._play.steps[-1].judged = True
                return relayed.Judged(yes=self._judge(json.dumps(order.case)))
            case relayed.Converse() if serve is not None:
                heard = _json(gating.Heard(versions=_VERSIONS, struck=False))
                for tool, arguments in self._play.calls():
                    calls = relayed.CallTools(calls=(relayed.ToolCall(tool=tool, arguments=arguments),))
                    await serve(Frame(Act.ASK, 0, 0, heard, _json(calls)))
                return relayed.Answered(answer="Done.")
        raise NotImplementedError(order)


class _Person(Front):
    def __init__(self, kernel: Kernel, play: Play) -> None:
        super().__init__(kernel)
        self._play = play

    async def emit(self, event: Event) -> None:
        if isinstance(event, Decision):
            self._play.decided(event.call, event.verdict, event.rule)
        elif event.event == "end" and event.status not in ("done", "interrupted"):
            raise RuntimeError(f"the run ended as {event.status}: {event.reason}")

    async def prompt(self, ask: Ask) -> commands.Answer:
        return commands.Answer(id=ask.id, choice="once" if self._play.approves() else "no")


class _Blobs:
    """Enough of a `BlobStore` for held calls."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], tuple[Blob, bytes | None]] = {}

    def put(
        self, kind: str, session: str | None, name: str | None, head: bytes = b"", body: bytes | None = None, **_: Any
    ) -> int:
        name = name or str(len(self._kept))
        self._kept[kind, name] = Blob(id=1, session=session, name=name, head=head, seconds=None), body
        return 1

    def list(self, kind: str, session: str | None = None, name: str | None = None, **_: Any) -> Sequence[Blob]:
        return [blob for (of, called), (blob, _) in self._kept.items() if of == kind and name in (None, called)]

    def body(self, kind: str, name: str) -> bytes | None:
        return self._kept.get((kind, name), (None, None))[1]

    def remove(self, kind: str, name: str) -> bool:
        return self._kept.pop((kind, name), None) is not None


def _json(value: Value) -> bytes:
    return value.model_dump_json().encode()
