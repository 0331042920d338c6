"""Decides a program's connections as they are made, and asks the person about one that needs it.

A connection sends all that the session knows and the program could have read. In an attended call it waits for the
answer. Otherwise it is refused and the call is held, and approving that runs the command again with those hosts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import trio
from pydantic import JsonValue

from lockgate.capabilities.control import Withdrawn
from lockgate.capabilities.gating import InBackground, Ruled, Use
from lockgate.capabilities.labels import ANY, Label
from lockgate.capabilities.links import links_in
from lockgate.capabilities.proxying import ConnectionScope
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.stored.held import Held, has_expired
from lockgate.capabilities.urls import HostPattern
from lockgate.workers.gate.apply import Decided
from lockgate.workers.gate.calls import approvals
from lockgate.workers.gate.calls.actions import action_of
from lockgate.workers.gate.calls.judging import judge_call
from lockgate.workers.gate.calls.mcp_reach import mcp_reach
from lockgate.workers.gate.calls.programs import connection_reach
from lockgate.workers.gate.calls.reach import Reach, service_reach
from lockgate.workers.gate.calls.recording import Admitted, record_call
from lockgate.workers.gate.calls.resolve import holds_secret, leaves
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.values import Destination, Request, Ruling

MAX_UNAPPROVED = 20
"""How many hosts one command may be refused or held for. After that the person is not asked about more."""
_CANNOT_ASK = (
    "A background command cannot ask. Connect to that host from an ordinary command, "
    "and if the person allows it for the session, this one may too."
)
ApproverOf = Callable[[tuple[Destination, ...], Label], str | None]
"""Whose approval covers sending there what has been read, if anyone's does."""


@dataclass(frozen=True)
class _Connection:
    request: Request
    ruling: Ruling
    to_anyone: bool = False
    """Only `*` lists its host."""


def _decided(
    context: Context, use: Use, base: Request, approver_of: ApproverOf, whole: Reach | None = None
) -> _Connection:
    """`base` says what is the same for each connection of a program. `whole` stands in for every destination."""
    found, grant, listed = use.scopes[0], context.grant(), list[Reach]()
    scope = found.scope
    assert isinstance(scope, ConnectionScope)
    if found.extent is None:
        return _Connection(base, Ruling("deny", "grant", found.bounds.barred or ""))
    if scope.service is not None:
        exact = service_reach(scope.service, (scope.endpoint,), grant)
        exact = exact.as_a_send() if scope.has_body else exact
    else:
        host, port = scope.url.host, scope.url.port
        exact = connection_reach(HostPattern(host, port), scope.url.authority, grant)
        listed = [connection_reach(one, str(one), grant) for one in found.extent.hosts if one.matches(host, port)]

    def decide(reach: Reach) -> tuple[Request, Ruling]:
        destinations, barred = (whole or reach).destinations, (whole or reach).barred
        approver = approver_of(destinations, use.reads)
        fields = {"outside": context.lapsed() or barred, "destinations": destinations, "yields": reach.label}
        answers = {"approved": approver == "person", "judged": approver == "judge", "planned": approver == "plan"}
        request = base.model_copy(update={**fields, **answers, "reads": use.reads})
        return request, context.decide(request)

    request, ruling = decide(exact)
    if ruling.verdict == "ask":
        # An answer was given about the pattern that lists this host.
        answered = (one for _, one in map(decide, listed) if one.rule in ("approved", "judge", "standing"))
        ruling = next(answered, ruling)
    return _Connection(request, ruling, bool(listed) and all(one.destinations[0].kind == "unknown" for one in listed))


def _base(context: Context, tool: str, arguments: dict[str, JsonValue], free_texts: tuple[str, ...] = ()) -> Request:
    secret = holds_secret(context, "\n".join(value for _, value in leaves(arguments)))
    return Request(tool=tool, digest="", under_way=True, secret=secret, links=links_in("\n".join(free_texts)))


def _as_ruled(use: Use, ruling: Ruling) -> Ruled:
    scope, allowed = use.scopes[0].scope, ruling.verdict == "allow"
    assert isinstance(scope, ConnectionScope)
    return Ruled(
        verdict="allow" if allowed else "deny",
        rule=ruling.rule,
        reason=ruling.reason,
        target=f"{scope.endpoint} {scope.url.authority}".strip(),
        recorded=not (allowed and scope.again),
    )


async def rule_in_background(context: Context, asked: InBackground) -> Ruled:
    """No call is under way in which to ask, so only what the policy and standing answers allow goes through."""
    ruling = _decided(context, asked.use, _base(context, asked.tool, asked.arguments), lambda *_: None).ruling
    if ruling.verdict == "ask":
        ruling = replace(ruling, reason=f"{ruling.reason} {_CANNOT_ASK}")
    return _as_ruled(asked.use, ruling)


class Connections:
    """Of one call."""

    def __init__(self, context: Context, admitted: Admitted, approver_of_call: ApproverOf) -> None:
        self.held: Held | None = None
        """The call, if it has been held for a connection that nobody answered about."""
        self._context, self._admitted, self._plan = context, admitted, admitted.plan
        self._approver_of_call, self._one_question = approver_of_call, trio.Lock()
        self._approved: dict[str, tuple[str, Label]] = {}
        """By destination, as a prompt lists it: who approved it for this command, and for what label."""
        self._refused: dict[str, Ruling] = {}
        self._unanswered: dict[str, Destination] = {}
        self._judged: set[str] = set()
        held, plan = context.answered, self._plan
        is_rerun = held is not None and (held.ask.tool, held.ask.arguments) == (plan.request.tool, plan.arguments)
        # The session has gone on since, and may have put more where the command can read.
        if held is not None and is_rerun and self._within(plan.request.reads, held.label):
            self._approved = dict.fromkeys(held.ask.destinations, ("person", held.label))

    async def rule_on(self, use: Use) -> Ruled:
        context, plan, found = self._context, self._plan, use.scopes[0]
        assert isinstance(found.scope, ConnectionScope)
        if plan.tool.remote is not None:
            # A server's hosts were decided as the server, under its own clearance.
            whole = mcp_reach(plan.tool.remote, found.extent, context.grant()) if found.extent else None
            base = Request(tool=plan.request.tool, digest="", under_way=True)
            return _as_ruled(use, _decided(context, use, base, self._approver_of_call, whole).ruling)
        ruling = self._decide(use).ruling
        if ruling.verdict == "ask" and not found.scope.again:
            async with self._one_question:
                ruling = await self._settle(use)
        return _as_ruled(use, ruling)

    def _decide(self, use: Use) -> _Connection:
        plan = self._plan
        base = _base(self._context, plan.request.tool, plan.arguments, plan.free_texts if plan.tool.plugin else ())
        return _decided(self._context, use, base, self._approver_of)

    async def _settle(self, use: Use) -> Ruling:
        """It is decided anew after each answer, the first of which may have been to another connection's question."""
        context = self._context
        while (connection := self._decide(use)).ruling.verdict == "ask":
            ruling, destination = connection.ruling, connection.request.destinations[0]
            name = destination.in_full
            if name in self._refused:
                return self._refused[name]
            if len(self._refused) + len(self._unanswered.keys() - {name}) >= MAX_UNAPPROVED:
                return ruling
            if ruling.for_judge and context.has_judge and not connection.to_anyone and name not in self._judged:
                await self._ask_judge(connection.request, name)
            elif context.attended:
                await self._ask_person(connection, name)
            else:
                if self._unanswered.get(name) != destination:
                    self._unanswered[name] = destination
                    self.held = self._hold(connection, tuple(self._unanswered.values()))
                    context.held[self.held.ask.id] = None
                return ruling
        return connection.ruling

    async def _ask_judge(self, request: Request, name: str) -> None:
        context, label = self._context, self._label(request.reads)
        self._judged.add(name)
        if await judge_call(context, self._admitted.id, replace(self._plan, request=request)):
            self._approved[name] = "judge", label
        with context.session.change():
            context.apply(Decided(request, allowed=False))

    async def _ask_person(self, connection: _Connection, name: str) -> None:
        """If the command ends first, the call stays held."""
        context = self._context
        held = self.held = self._hold(connection, connection.request.destinations)
        try:
            answer = await approvals.wait_for_answer(context, held.ask)
        except trio.Cancelled:
            await context.front.emit_last(Withdrawn(id=held.ask.id))
            raise
        self.held = None
        if approvals.accept(context, held, answer):
            self._approved[name] = "person", held.label
        else:
            late = f"Nobody answered in time about this command's connection to {name}."
            refused = Ruling("deny", "refused", f"You refused this command's connection to {name}.")
            self._refused[name] = Ruling("deny", "expired", late) if has_expired(held.ask) else refused
        with context.session.change():  # the answer is for this command, and admits no later one
            context.apply(Decided(connection.request, allowed=False))

    def _hold(self, connection: _Connection, wanted: tuple[Destination, ...]) -> Held:
        """It lists all that the command has been allowed too, so that one approval lets it run again that far."""
        context, call = self._context, self._plan.request
        fields = {"destinations": (*wanted, *call.destinations), "reads": connection.request.reads}
        plan = replace(self._plan, request=call.model_copy(update=fields))
        ruling = replace(connection.ruling, about=connection.ruling.about and wanted)
        asked = approvals.question(context, plan, ruling, self._admitted.id)
        earlier = (
            name for name, (by, label) in self._approved.items() if by == "person" and self._within(asked.label, label)
        )
        hosts = ", ".join(one.shown for one in wanted)
        ask = asked.ask.model_copy(
            update={
                "destinations": tuple(dict.fromkeys((*asked.ask.destinations, *earlier))),
                "action": f"connect to {hosts}, to {action_of(self._plan, {})}",
            }
        )
        held = approvals.as_before(context, asked.model_copy(update={"ask": ask, "began": True}))
        with context.session.change():
            record_call(context, held.ask.id, ToolCall(tool=call.tool, arguments=plan.arguments), plan, ruling, hosts)
        approvals.hold(context, held)
        return held

    def _approver_of(self, destinations: tuple[Destination, ...], reads: Label) -> str | None:
        by, label = self._approved.get(destinations[0].in_full, (None, None))
        if label is not None and self._within(self._label(reads), label):
            return by
        return self._approver_of_call(destinations, reads)

    def _label(self, reads: Label | None) -> Label:
        return self._context.join(self._context.session.label, reads)

    def _within(self, label: Label | None, shown: Label) -> bool:
        if label is None:
            return True
        topics = ANY in shown.topics or set(label.topics) <= set(shown.topics)
        return topics and not self._context.policy.levels.above(label.level, shown.level)
