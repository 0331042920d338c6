"""Rules on each use of a handle by a call that is under way, against the label joined with all that it has read."""

from collections.abc import Sequence

from lockgate.capabilities.credentials import MASK, holds_credential
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.gating import Heard, MayShow, Ruled, Use, Writes
from lockgate.capabilities.labels import Label
from lockgate.capabilities.link import Frame
from lockgate.capabilities.links import links_in
from lockgate.capabilities.proxying import ConnectionScope
from lockgate.capabilities.values import Value
from lockgate.workers.gate.calls.connections import Connections
from lockgate.workers.gate.calls.drafts import as_drafted
from lockgate.workers.gate.calls.previews import added_loads
from lockgate.workers.gate.calls.recording import Admitted
from lockgate.workers.gate.calls.remote_loads import RULE, RemoteLoads
from lockgate.workers.gate.calls.resolve import holds_secret
from lockgate.workers.gate.calls.shown_labels import may_be_shown
from lockgate.workers.gate.calls.survey import reach_of
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.values import Destination, Request, Ruling

QUESTIONS = codec_of(Use, Writes, MayShow, Heard, most_values=None)
_APPROVERS = {"approved": "person", "judge": "judge", "plan": "plan"}
_ALLOWED = Ruled(verdict="allow", rule="", reason="", recorded=False)


class UnderWay:
    def __init__(self, context: Context, admitted: Admitted, approved_loads: tuple[str, ...]) -> None:
        self.admitted = admitted
        self.stopped_loads: RemoteLoads | None = None
        """The addresses for which a write of this call was refused."""
        self._context, self._plan, self._approved_loads = context, admitted.plan, approved_loads
        self._level_shown = context.join(context.session.label, admitted.plan.request.yields).level
        self.connections = Connections(context, admitted, self._approver_of)

    async def answer(self, frame: Frame) -> Value | bytes | None:
        question = QUESTIONS.decode(frame.message)
        if isinstance(question, Heard) and self._context.hear_guest is not None:
            return await self._context.hear_guest(frame)
        if isinstance(question, MayShow):
            return bytes(may_be_shown(self._context, question.labels))
        if isinstance(question, Writes):
            return await self._words(question, frame.body)
        assert isinstance(question, Use)
        self._context.session.adopt(question.versions)
        if isinstance(question.scopes[0].scope, ConnectionScope):
            return await self.connections.rule_on(question)
        return self._use(question, frame.body)

    def _use(self, use: Use, payload: bytes) -> Ruled:
        context = self._context
        reach, *people = (reach_of(one, context.grant()) for one in use.scopes)
        reach = reach.as_a_send() if use.sends else reach
        destinations = tuple(destination for one in (reach, *people) for destination in one.destinations)
        scopes = [one.scope for one in use.scopes if not isinstance(one.scope, ConnectionScope)]
        destinations = as_drafted(destinations, scopes)
        leaves = any(destination.kind != "store" for destination in destinations)
        only_writes = reach.destination is not None and reach.destination.effect == "write"
        approver = self._approver_of(destinations, use.reads) if use.hop is None else None
        private = context.policy.levels.private(use.reads)
        request = Request(
            tool=self._plan.request.tool,
            digest="",
            outside=context.lapsed() or next((one.barred for one in (reach, *people) if one.barred), None),
            destinations=destinations,
            reads=use.reads,
            yields=None if only_writes else reach.label,
            secret=use.secret or (leaves and holds_secret(context, payload.decode(errors="replace"))),
            under_way=use.hop != "other",
            approved=approver == "person" or use.hop == "same",
            judged=approver == "judge",
            # A host that redirects knows only the URL, which held nothing private.
            planned=approver == "plan" or (use.hop is not None and self.admitted.ruling.rule == "plan" and not private),
        )
        target = ", ".join(one.exact or one.shown for one in destinations)
        return _ruled(context.decide(request), target, recorded=use.hop == "other")

    async def _words(self, write: Writes, body: bytes) -> Ruled:
        """The call was decided on the links in its arguments, so a tool may add none of its own to what it sends."""
        if write.masked and holds_credential(body[write.size :].decode(errors="replace")):
            reason = f"{write.name} would get {MASK} in place of a real secret; edit that file yourself."
            return Ruled(verdict="deny", rule="mask", reason=reason, target=write.name)
        given = set(links_in("\n".join(self._plan.free_texts)))
        if set(links_in(write.sent) if write.form == "mail" else write.links) - given:
            reason = f"The {write.form} holds a link that was not in the call's arguments."
            return Ruled(verdict="deny", rule="link", reason=reason, target=write.target)
        loads = await added_loads(self._context, write, body[: write.size], body[write.size :], self._approved_loads)
        if not isinstance(loads, RemoteLoads):
            return loads or _ALLOWED
        self.stopped_loads = loads
        return Ruled(verdict="deny", rule=RULE, reason=loads.reason, recorded=False)

    def _approver_of(self, destinations: Sequence[Destination], reads: Label) -> str | None:
        """Whose approval of this call covers one use, if anyone's does.

        It covers no other destination or effect than was shown, and no sending at a higher level than was foreseen.
        """
        shown = {(one.key, effect) for one in self._plan.request.destinations for effect in (one.effect, "fetch")}
        label = self._context.join(self._context.session.label, reads)
        risen = self._context.policy.levels.above(label.level, self._level_shown)
        covered = all((one.key, one.effect) in shown and (one.kind == "store" or not risen) for one in destinations)
        return _APPROVERS.get(self.admitted.ruling.rule) if covered else None


def _ruled(ruling: Ruling, target: str, *, recorded: bool) -> Ruled:
    """Only a connection waits for an answer in the middle of a call. A refusal is always recorded."""
    allowed = ruling.verdict == "allow"
    verdict = "allow" if allowed else "deny"
    fields = {"rule": ruling.rule, "reason": ruling.reason, "target": target, "recorded": recorded or not allowed}
    return Ruled.model_validate({"verdict": verdict} | fields)
