"""A tool call under way, and the permits for its uses of handles.

A permit means that, at this moment, the handle is live and covers the use, and that the gate allows
it against the session's label joined with all that this call has read.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from lockgate.capabilities.events import Decision
from lockgate.capabilities.handles import Claims
from lockgate.capabilities.labels import Label
from lockgate.capabilities.orders import Lent
from lockgate.capabilities.proxying import ConnectionScope
from lockgate.capabilities.replies import Narrowed
from lockgate.capabilities.requests import MAX_STAGED, Narrow
from lockgate.capabilities.scopes import (
    CalendarScope,
    ContactsScope,
    FileScope,
    FolderScope,
    MailScope,
    McpScope,
    MemoryScope,
    RecipientScope,
    Scope,
    ServiceScope,
    ShellScope,
    UrlScope,
)
from lockgate.kernel import clock, parts
from lockgate.kernel.calls.recording import Admitted, decision_of, record_decision
from lockgate.kernel.calls.remote_loads import RemoteLoads
from lockgate.kernel.calls.resolve import holds_secret
from lockgate.kernel.calls.survey import survey
from lockgate.kernel.context import Context
from lockgate.kernel.errors import Refuse
from lockgate.kernel.gate.values import Approver, Destination, Request, Ruling
from lockgate.kernel.jobs import Job
from lockgate.kernel.permit import Permit as Permit
from lockgate.kernel.policy.grants import Grant

MEBIBYTE = 1024 * 1024

# Uses, and bytes in both directions.
BUDGETS: dict[type, tuple[int, int]] = {
    FileScope: (256, 256 * MEBIBYTE + MAX_STAGED),
    FolderScope: (200_000, 4_096 * MEBIBYTE),
    UrlScope: (4, 32 * MEBIBYTE),
    ServiceScope: (100, 128 * MEBIBYTE),
    RecipientScope: (1, 0),
    MailScope: (1_000, 512 * MEBIBYTE),
    CalendarScope: (64, 128 * MEBIBYTE),
    MemoryScope: (16, 16 * MEBIBYTE),
    ShellScope: (1, 16 * MEBIBYTE),
    McpScope: (1, 128 * MEBIBYTE),
    ContactsScope: (4, 64 * MEBIBYTE),
}
_APPROVERS: dict[str, Approver] = {"approved": "person", "judge": "judge"}


class Call(Job):
    by_owner = False

    def __init__(self, context: Context, admitted: Admitted, channel: int) -> None:
        super().__init__(context)
        self.id = admitted.id
        self.plan = admitted.plan
        self.read_so_far = Label(level=context.policy.levels.lowest)
        self.read_own_writing = False
        self.seen: dict[str, tuple[int, int, int]] = {}
        """Each file as it was when this call opened it."""
        self.stopped: list[Decision] = []
        self._approver = _APPROVERS.get(admitted.ruling.rule)
        self._level_shown = context.join(context.session.label, self.plan.request.yields).level
        self.approved_loads: tuple[str, ...] = ()
        self.stopped_loads: RemoteLoads | None = None
        """The addresses for which a write of this call was refused."""
        self._channel = channel

    def lend(self, seconds: float) -> dict[str, tuple[Lent, ...]]:
        lent: dict[str, tuple[Lent, ...]] = {}
        for loan in self.plan.loans:
            uses, size = BUDGETS[type(loan.scope)]
            handle = self.context.kernel.handles.mint(
                loan.scope,
                session=self.context.session.id,
                call=self.id,
                channel=self._channel,
                expires=clock.now() + seconds,
                uses=uses,
                size=size,
            )
            lent[loan.parameter] = (
                *lent.get(loan.parameter, ()),
                Lent(handle=handle, scope=loan.scope, name=loan.name),
            )
        return lent

    def present(self, handle: str) -> Claims:
        """Check a handle and spend one of its uses."""
        claims = self.context.kernel.handles.check(handle, self._channel, clock.now())
        self.context.kernel.handles.spend(claims, clock.now(), uses=1)
        return claims

    def charge(self, claims: Claims, size: int) -> None:
        self.context.kernel.handles.spend(claims, clock.now(), size=size)

    def meter(self, claims: Claims, use: Scope) -> Callable[[int], None]:
        """Charges a stream's bytes, and revokes its handle if a new policy forbids what it is reading."""
        opened_under = self.context.policy.digest

        def charge(size: int) -> None:
            grant = self.context.grant()
            if grant.policy.digest != opened_under:
                reach = survey(use, grant, self.context.kernel.store.file_labels)
                self.has_read(reach.label)
                if reach.barred is not None:
                    self.context.kernel.handles.revoke(claims)
            self.charge(claims, size)

        return charge

    async def permit(
        self,
        claims: Claims,
        use: Scope | ConnectionScope,
        *,
        payload: bytes = b"",
        to: Sequence[RecipientScope] = (),
        hop: Literal["same", "other"] | None = None,
        sends: bool = False,
    ) -> Permit:
        if isinstance(use, ConnectionScope):
            self.charge(claims, 0)
            permit: Permit = await parts.handler("calls.connections:permit_connection")(self, use)
            return permit
        return self.permit_at_once(claims, use, payload=payload, to=to, hop=hop, sends=sends)

    def permit_at_once(
        self,
        claims: Claims,
        use: Scope,
        *,
        payload: bytes = b"",
        to: Sequence[RecipientScope] = (),
        hop: Literal["same", "other"] | None = None,
        sends: bool = False,
    ) -> Permit:
        """Decide one use, with the people whom it goes `to`.

        A `hop` is a redirect: to the same host it is as good as approved, and to another it never is.
        A request with a body `sends`, whatever its method.
        """
        context, grant = self.context, self.context.grant()
        self.charge(claims, len(payload))
        reach, *people = (survey(scope, grant, context.kernel.store.file_labels) for scope in (use, *to))
        reach = reach.as_a_send() if sends else reach
        destinations = tuple(destination for one in (reach, *people) for destination in one.destinations)
        leaves = any(destination.kind != "store" for destination in destinations)
        only_writes = reach.destination is not None and reach.destination.effect == "write"
        approver = self.approver_of(destinations, self.read_so_far) if hop is None else None
        request = Request(
            tool=self.plan.request.tool,
            digest="",
            outside=context.lapsed() or next((one.barred for one in (reach, *people) if one.barred), None),
            destinations=destinations,
            reads=self.read_so_far,
            yields=None if only_writes else reach.label,
            secret=context.kernel.secrets.appear_in(payload)
            or (leaves and holds_secret(context, payload.decode(errors="replace"))),
            under_way=hop != "other",
            approved=approver == "person" or hop == "same",
            judged=approver == "judge",
        )
        ruling, target = context.decide(request), ", ".join(one.exact or one.shown for one in destinations)
        if ruling.verdict != "allow":
            raise self.stop(ruling.rule, ruling.reason, target)
        if hop == "other":
            self.record(ruling, target)
        return Permit(grant, reach, context.join(context.session.label, self.read_so_far))

    def approver_of(self, destinations: Sequence[Destination], reads: Label) -> Approver | None:
        """Whose approval of this call covers one use, if anyone's does.

        It covers no other destination or effect than was shown, and no sending at a higher level than was foreseen.
        """
        shown = {(one.key, effect) for one in self.plan.request.destinations for effect in (one.effect, "fetch")}
        label = self.context.join(self.context.session.label, reads)
        risen = self.context.policy.levels.above(label.level, self._level_shown)
        covered = all((one.key, one.effect) in shown and (one.kind == "store" or not risen) for one in destinations)
        return self._approver if covered else None

    def recipients(self, handles: Sequence[str]) -> list[RecipientScope]:
        """Spend recipients' handles. Each works once, so nobody is written to twice by one call."""
        scopes = [self.present(handle).scope for handle in handles]
        if not all(isinstance(scope, RecipientScope) for scope in scopes):
            raise self.stop("handle", "That is not a recipient's handle.")
        return [scope for scope in scopes if isinstance(scope, RecipientScope)]

    def stop(self, rule: str, reason: str, target: str = "") -> Refuse:
        """Record that a use was refused."""
        decision = self.record(Ruling("deny", rule, reason), target)
        self.stopped.append(self.context.shown(decision, self.read_so_far))
        return Refuse("denied", reason)

    def has_read(self, label: Label | None) -> None:
        """Before the worker learns anything, even that a file is missing."""
        self.read_so_far = self.context.join(self.read_so_far, label)

    async def narrow(self, request: Narrow) -> Narrowed:
        handles, now = self.context.kernel.handles, clock.now()
        parent = handles.check(request.handle, self._channel, now)
        handle = handles.narrow(
            parent,
            now,
            scope=request.scope or parent.scope,
            expires=parent.expires if request.seconds is None else now + request.seconds,
            uses=parent.uses if request.uses is None else request.uses,
            size=parent.size if request.size is None else request.size,
        )
        return Narrowed(handle=handle)

    def record(self, ruling: Ruling, target: str) -> Decision:
        decision = decision_of(self.context, self.id, self.plan.request.tool, target, ruling)
        record_decision(self.context, decision, self.plan.request, {"under_way": True})
        return decision


class OwnersCall(Call):
    """What a command of the person's does, such as undo. The policy bounds it, and no grant or gate."""

    by_owner = True

    def __init__(self, context: Context, id: str) -> None:
        Job.__init__(self, context)
        self.id, self.read_so_far, self._channel = id, Label(level=context.policy.levels.lowest), 0
        self.read_own_writing, self.stopped = False, []

    def claim(self, scope: Scope) -> Claims:
        """Whoever takes it revokes the call's handles afterwards."""
        uses, size = BUDGETS[type(scope)]
        terms = {"session": self.context.session.id, "call": self.id, "channel": 0, "uses": uses, "size": size}
        return self.present(self.context.kernel.handles.mint(scope, expires=clock.now() + 3_600, **terms))  # type: ignore[arg-type]

    async def permit(self, claims: Claims, use: Scope | ConnectionScope, **details: object) -> Permit:
        assert not isinstance(use, ConnectionScope), "the person's commands run no program"
        kernel = self.context.kernel
        grant = Grant.of(*kernel.rules(), "/", None)
        if (reach := survey(use, grant, kernel.store.file_labels)).barred is not None:
            raise Refuse("denied", reach.barred)
        return Permit(grant, reach, self.read_so_far)

    def stop(self, rule: str, reason: str, target: str = "") -> Refuse:
        return Refuse("denied", reason)
