"""A tool call under way, and the permits for its uses of handles.

A permit means that, at this moment, the handle is live, the grant covers the use, and its destination is cleared for
the session's label joined with all that this call has read. The gate can only refuse more.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from lockgate.capabilities import scopes
from lockgate.capabilities.failures import Denied, Refuse
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.gating import LAPSED, MayShow, Perform, Ruled, Surveyed, Use, Writes
from lockgate.capabilities.handles import Claims
from lockgate.capabilities.labels import Label
from lockgate.capabilities.orders import Lent
from lockgate.capabilities.proxying import ConnectionScope
from lockgate.capabilities.replies import Narrowed
from lockgate.capabilities.requests import MAX_STAGED, Narrow
from lockgate.capabilities.scopes import RecipientScope, Scope
from lockgate.capabilities.stored.record import label_facts
from lockgate.kernel.context import Context
from lockgate.kernel.jobs import Job
from lockgate.kernel.permit import Permit
from lockgate.kernel.spool import Spool
from lockgate.kernel.store.ledger import Facts
from lockgate.kernel.surveying import survey

MEBIBYTE = 1024 * 1024
MAX_STOPPED = 50
"""A tool that has been denied this often is probing, and each denial is a ledger row."""

# Uses, and bytes in both directions.
BUDGETS: dict[type, tuple[int, int]] = {
    scopes.FileScope: (256, 256 * MEBIBYTE + MAX_STAGED),
    scopes.FolderScope: (200_000, 4_096 * MEBIBYTE),
    scopes.UrlScope: (4, 32 * MEBIBYTE),
    scopes.ServiceScope: (100, 128 * MEBIBYTE),
    scopes.RecipientScope: (1, 0),
    scopes.MailScope: (1_000, 512 * MEBIBYTE),
    scopes.CalendarScope: (64, 128 * MEBIBYTE),
    scopes.MemoryScope: (16, 16 * MEBIBYTE),
    scopes.ShellScope: (1, 16 * MEBIBYTE),
    scopes.BackgroundScope: (1, 0),
    scopes.McpScope: (1, 128 * MEBIBYTE),
    scopes.ContactsScope: (4, 64 * MEBIBYTE),
}


class Call(Job):
    by_owner = False

    def __init__(self, context: Context, order: Perform, within: int) -> None:
        """`within` is the gate's request for this call."""
        super().__init__(context)
        self.id, self.order, self.within, self._channel = order.call, order, within, 0
        self._now = context.stopwatch.now
        self.read_so_far = Label(level=context.table.levels.lowest)
        self.read_own_writing = False
        self.seen: dict[str, tuple[int, int, int]] = {}
        """Each file as it was when this call opened it."""
        self.stopped: list[Ruled] = []
        self.effects = 0
        self.only_reading: set[str] = set()
        """Those of its handles that can change nothing."""

    def mint(self, scope: Scope, seconds: float) -> str:
        (uses, size), session, expires = BUDGETS[type(scope)], self.context.session.id, self._now() + seconds
        return self.context.kernel.handles.mint(
            scope, session=session, call=self.id, channel=self._channel, expires=expires, uses=uses, size=size
        )

    def lend(self, seconds: float, channel: int) -> dict[str, tuple[Lent, ...]]:
        self._channel, lent = channel, dict[str, tuple[Lent, ...]]()
        for loan in self.order.loans:
            one = Lent(handle=self.mint(loan.scope, seconds), scope=loan.scope, name=loan.name)
            if scopes.only_reads(loan.scope):
                self.only_reading.add(one.handle)
            lent[loan.parameter] = (*lent.get(loan.parameter, ()), one)
        return lent

    def present(self, handle: str, uses: int = 1) -> Claims:
        """Check a handle and spend its uses."""
        claims = self.context.kernel.handles.check(handle, self._channel, self._now())
        self.context.kernel.handles.spend(claims, self._now(), uses=uses)
        return claims

    def charge(self, claims: Claims, size: int) -> None:
        self.context.kernel.handles.spend(claims, self._now(), size=size)

    def meter(self, claims: Claims, use: Scope) -> Callable[[int], None]:
        """Charges a stream's bytes, and revokes its handle if a new policy forbids what it is reading."""
        opened_under = self.context.table.digest

        def charge(size: int) -> None:
            if self.context.grant().table.digest != opened_under:
                bounds = survey(self.context, use).bounds
                self.has_read(bounds.label)
                if bounds.barred is not None:
                    self.context.kernel.handles.revoke(claims)
            self.charge(claims, size)

        return charge

    async def permit(
        self,
        claims: Claims,
        use: Scope | ConnectionScope,
        *,
        payload: bytes | Spool = b"",
        to: Sequence[RecipientScope] = (),
        hop: Literal["same", "other"] | None = None,
        sends: bool = False,
    ) -> Permit:
        """Decide one use, with the people whom it goes `to`.

        A `hop` is a redirect: to the same host it is as good as approved, and to another it never is.
        A request with a body `sends`, whatever its method.
        """
        context, secret = self.context, self.context.kernel.secrets.appear_in(payload)
        self.charge(claims, len(payload))
        while True:
            versions, label = await context.refresh(), self._label_sent()
            found = tuple(survey(context, scope) for scope in (use, *to))
            refusal = self._refusal(found, lapsed=versions.lapsed, secret=secret)
            if not (refusal or self.order.every_use or any(one.bounds.clearance or one.extent for one in found)):
                break  # It only reads, and the policy has no rule of its own.
            # The gate gives the fuller reason, so it is asked even where the kernel will refuse.
            question = Use(versions=versions, scopes=found, reads=self.read_so_far, secret=secret, hop=hop, sends=sends)
            ruled = await self._consult(question, b"" if secret or isinstance(use, scopes.FileScope) else payload)
            if ruled.verdict != "allow" or refusal:
                raise self._refused(refusal if refusal and ruled.verdict == "allow" else ruled, by=use)
            # If anything changed while the gate thought, it is asked again.
            if await context.refresh() == versions and context.join(label, self._label_sent()) == label:
                if ruled.recorded:
                    self.record(ruled)
                break
        bounds, extent = found[0].bounds, None if isinstance(use, ConnectionScope) else found[0].extent
        bounds = replace(bounds, label=extent.label) if extent else bounds
        return Permit(use, context.grant(), bounds, label, tuple(one.address for one in to))

    async def check_words(self, question: Writes, new: bytes | Spool = b"", old: bytes | Spool = b"") -> None:
        """The gate rules on the links and remote addresses in what is written."""
        new, old = (self.context.kernel.secrets.strike_spool(Spool(one)) for one in (new, old))
        ruled = await self._consult(question.model_copy(update={"size": len(new)}), Spool(new, old))
        if ruled.verdict != "allow":
            raise self._refused(ruled)

    async def may_show(self, labels: Sequence[Label]) -> Sequence[int]:
        """For each, whether the session's audience could be shown something with that label."""
        if (self.context.audience or self.context.session.record.audience) is None:
            return [True] * len(labels)
        return await self.context.consult(MayShow(labels=tuple(labels)), self.within)

    def recipients(self, handles: Sequence[str]) -> list[RecipientScope]:
        """Spend recipients' handles. Each works once, so nobody is written to twice by one call."""
        found = [self.present(handle).scope for handle in handles]
        if not all(isinstance(scope, RecipientScope) for scope in found):
            raise self.stop("handle", "That is not a recipient's handle.")
        return [scope for scope in found if isinstance(scope, RecipientScope)]

    def stop(self, rule: str, reason: str, target: str = "") -> Refuse:
        """Record that a use was refused."""
        self.stopped.append(self.record(Ruled(verdict="deny", rule=rule, reason=reason, target=target)))
        return Refuse("denied", reason)

    def has_read(self, label: Label | None) -> None:
        """Before the worker learns anything, even that a file is missing."""
        self.read_so_far = self.context.join(self.read_so_far, label)

    async def narrow(self, request: Narrow) -> Narrowed:
        handles, now = self.context.kernel.handles, self._now()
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

    def _label_sent(self) -> Label:
        return self.context.join(self.context.label, self.read_so_far)

    def _refusal(self, found: tuple[Surveyed, ...], *, lapsed: bool, secret: bool) -> Ruled | None:
        """What no gate can lift."""
        context, table, first = self.context, self.context.table, found[0]
        level = context.join(self._label_sent(), first.extent.label if first.extent else None).level
        only_writes = isinstance(first.scope, scopes.FileScope | scopes.CalendarScope) and first.scope.write
        barred = LAPSED if lapsed else next(filter(None, (one.bounds.barred for one in found)), None)
        if barred is not None:
            return Ruled(verdict="deny", rule="grant", reason=barred)
        if secret:
            return Ruled(verdict="deny", rule="secret", reason="The call holds a secret, and secrets never leave.")
        if not all(one.bounds.clears(table, level) for one in found):
            return Ruled(verdict="deny", rule="clearance", reason=f"Its destination is not cleared for {level}.")
        if first.bounds.label and not only_writes and table.levels.above(first.bounds.label.level, context.ceiling):
            return Ruled(verdict="deny", rule="no-route", reason="No model route is cleared for what it would read.")
        return None

    async def _consult(self, question: Use | Writes, body: bytes | Spool) -> Ruled:
        """The question may hold anything that the call has read."""
        if self.context.table.levels.above(self.read_so_far.level, self.context.ceiling):
            return Ruled(
                verdict="deny", rule="no-route", reason="No model route is cleared for what the call has read."
            )
        self.context.will_show(self.read_so_far.level)
        ruled: Ruled = codec_of(Ruled).decode(await self.context.consult(question, self.within, body))
        return ruled

    def _refused(self, ruled: Ruled, by: object = None) -> Refuse:
        """A refused connection is recorded by its proxy, once for each reason."""
        if ruled.recorded and not isinstance(by, ConnectionScope):
            return self.stop(ruled.rule, ruled.reason, ruled.target)
        return Denied(ruled.rule, ruled.reason)

    def record(self, ruled: Ruled) -> Ruled:
        context, strike = self.context, self.context.kernel.secrets.strike
        ruled = ruled.model_copy(update={"target": strike(ruled.target)[:500], "reason": strike(ruled.reason)})
        facts: Facts = {"call": self.id, "tool": self.order.tool, "verdict": ruled.verdict, "rule": ruled.rule}
        facts |= {"label": label_facts(context.label, context.table), "policy": context.table.digest}
        facts |= {"actor": context.session.record.actor, "digest": self.order.digest}
        detail: Facts = {"tool": self.order.tool, "target": ruled.target, "reason": ruled.reason, "under_way": True}
        context.session.write("decision", facts, detail)
        return ruled
