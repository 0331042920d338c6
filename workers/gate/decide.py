"""The decision table. Rows are tried in order, and the first that rules wins.

The label that counts is the session's joined with what the call itself can read, so a call that
reads and then sends is decided as sending what it read. In an errand, the rows after the third use
only what the errand itself has read.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from lockgate.capabilities.events import Standing, Verdict
from lockgate.capabilities.labels import ANY, Label
from lockgate.capabilities.links import supplied_by
from lockgate.capabilities.reach import no_route
from lockgate.workers.gate import reasons, steps
from lockgate.workers.gate.covers import covers
from lockgate.workers.gate.rules import applies
from lockgate.workers.gate.service_names import ServiceName
from lockgate.workers.gate.typed import typed_in
from lockgate.workers.gate.values import (
    MOST_FOR_JUDGE,
    Approver,
    Destination,
    Errand,
    History,
    People,
    Planned,
    Request,
    Rule,
    Ruling,
    State,
    Terms,
)


@dataclass(frozen=True)
class Case:
    terms: Terms
    history: History
    request: Request
    label: Label
    in_step: People = ()
    """Those whom the step that is being tried names."""

    @property
    def plan(self) -> tuple[Planned, ...] | None:
        return self.history.plan if self.terms.planning else None

    @property
    def private(self) -> bool:
        return self.terms.levels.private(self.label)

    @property
    def conservative(self) -> bool:
        return self.terms.mode == "conservative"

    @property
    def open(self) -> tuple[Destination, ...]:
        """The destinations that no standing answer has settled."""
        return tuple(one for one in self.request.destinations if not self.settled(one))

    def settled(self, destination: Destination) -> bool:
        return any(map(self._within, self._answers(destination))) and self.foreign_link(destination) is None

    def owned(self, destination: Destination) -> bool:
        return destination.owned or any(one.choice == "mine" for one in self._answers(destination))

    def approved_by(self, approver: Approver) -> bool:
        """A grant or the policy may have given the call another destination since it was shown."""
        as_shown = all(one.in_full in self.history.shown for one in self.request.destinations)
        return self.history.approved == (self.request.digest, approver) and as_shown

    def reads_all(self, destination: Destination) -> bool:
        """It is a named reader of everything private that has been read."""
        return self.label.readers is not None and destination.party in self.label.readers

    def typed(self, destination: Destination) -> bool:
        """Asking what Ann sent must not let Ann's mail fetch her the inbox, so an author is never typed."""
        if name := ServiceName.of(destination.party):
            in_step = destination.listed and any(name.party in person for person in self.in_step)
            spelled = in_step or name.typed_in(self.history.turn, listed=destination.listed)
            return spelled and not name.may_have_written(self.label)
        typed = typed_in(self.history.turn)
        if destination.kind == "host" and destination.exact and typed.has_url(destination.exact):
            return destination.effect == "fetch" or not self.label.written_by(destination.party)
        people = (*self.history.named, *self.in_step)
        # A contact is one person, whichever of their addresses wrote.
        aliases = [alias for person in people if destination.party in person for alias in person]
        spelled = destination.party in typed.addresses or bool(aliases)
        return spelled and not any(map(self.label.written_by, (destination.party, *aliases)))

    def vouched(self, destination: Destination) -> bool:
        if self.owned(destination) or self.reads_all(destination) or (destination.drafted and not self.conservative):
            return True
        if self.conservative and destination.kind == "person" and self.private:
            return False
        in_topic = destination.topics is None or set(self.label.topics) <= set(destination.topics)
        return (destination.named and in_topic) or self.typed(destination)

    def foreign_link(self, destination: Destination) -> str | None:
        """A link in the call that came from neither the person nor this destination."""
        if destination.kind == "store":
            return None
        typed, supplied = typed_in(self.history.turn).links, self.history.supplied
        links = (link for link in self.request.links if link not in typed)
        return next((link for link in links if supplied_by(destination.party, link) not in supplied), None)

    def rule(self, *verdicts: Verdict) -> Rule | None:
        """The first of the person's rules, with one of these verdicts, that applies."""
        rules = (rule for rule in self.terms.rules if rule.verdict in verdicts)
        return next((rule for rule in rules if applies(rule, self.request, self.history, self.label)), None)

    def _answers(self, destination: Destination) -> list[Standing]:
        return [one for one in self.terms.standing if covers(one, self.request.tool, destination)]

    def _within(self, answer: Standing) -> bool:
        topics = ANY in answer.topics or set(self.label.topics) <= set(answer.topics)
        return answer.choice != "mine" and topics and not self.terms.levels.above(self.label.level, answer.level)


Row = Callable[[Case], Ruling | None]
_UNLESS_UNPLANNED = ("public-fetch", "owner-only", "vouched")


def case_of(state: State, request: Request) -> Case:
    label = state.history.label
    if request.reads is not None:
        label = state.terms.levels.join(label, request.reads)
    return Case(state.terms, state.history, request, label)


def decide(state: State, request: Request) -> Ruling:
    case = case_of(state, request)
    if (ruling := _first(FIRST_ROWS, case)) is not None:
        return ruling
    if (errand := state.history.errand) is not None and case.plan is not None:
        case = replace(case, label=_own_label(state, errand, request.reads))
    ruling = _first(LATER_ROWS, case) or _anything_else(case)
    return (ruling.verdict == "allow" and ruling.rule in _UNLESS_UNPLANNED and _unplanned(case)) or ruling


def _own_label(state: State, errand: Errand, reads: Label | None) -> Label:
    """A handle to an event has its whole calendar's readers. The errand's label already has those of its one event."""
    if reads is None:
        return errand.label
    return state.terms.levels.join(errand.label, reads.model_copy(update={"readers": None}) if errand.event else reads)


def _first(rows: tuple[Row, ...], case: Case) -> Ruling | None:
    return next(filter(None, (row(case) for row in rows)), None)


def _outside_the_grant(case: Case) -> Ruling | None:
    if case.request.outside is not None:
        return Ruling("deny", "grant", case.request.outside)
    if (rule := case.rule("deny")) is not None:
        return Ruling("deny", f"rule:{rule.name}", reasons.own_rule(rule, case.request.tool))
    return None


def _above_clearance(case: Case) -> Ruling | None:
    levels, request = case.terms.levels, case.request
    if request.secret:
        return Ruling("deny", "secret", "The call holds a secret, and secrets never leave the kernel.")
    for destination in request.destinations:
        if levels.above(case.label.level, destination.clearance):
            return Ruling("deny", "clearance", reasons.above_clearance(case.label, destination))
    if request.yields is not None and levels.above(request.yields.level, case.terms.ceiling):
        return Ruling("deny", "no-route", no_route(request.yields, gateway=case.terms.gateway))
    return None


def _answered(case: Case) -> Ruling | None:
    if case.request.approved or case.approved_by("person"):
        return Ruling("allow", "approved", "You approved this call.")
    if case.request.digest in case.history.refused:
        return Ruling("deny", "refused", "You refused this same call earlier in the turn.")
    return None


def _release(case: Case) -> Ruling | None:
    return Ruling("ask", "withheld", reasons.RELEASE) if case.request.releases else None


def _own_rule(case: Case) -> Ruling | None:
    if (rule := case.rule("allow", "ask")) is not None:
        return Ruling(rule.verdict, f"rule:{rule.name}", reasons.own_rule(rule, case.request.tool))
    if to_confirm := tuple(one for one in case.open if one.confirm):
        if large := [one for one in to_confirm if one.over_mb is not None]:
            return Ruling("ask", "no-undo", reasons.no_undo(large[0]), to_confirm)
        return Ruling("ask", "working-folder", reasons.working_folder(to_confirm[0]), to_confirm)
    return None


def _irreversible(case: Case) -> Ruling | None:
    request, typed = case.request, typed_in(case.history.turn)
    if not request.irreversible or typed.order(request.tool, request.values, case.history.spent) is not None:
        return None
    again = typed.order(request.tool, request.values, ()) is not None
    return Ruling("ask", "irreversible", reasons.irreversible(request, again=again))


def _beyond_the_errand(case: Case) -> Ruling | None:
    """An errand writes once, to its step's people, or with none to those who can read its item."""
    errand, plan = case.history.errand, case.plan
    if errand is None or not plan or case.request.under_way:
        return None
    people = [one for one in case.open if one.kind == "person"]
    allowed = plan[0].parties if plan[0].step.to else set(errand.label.readers or ())
    strangers = [one for one in people if one.party not in allowed and not case.owned(one)]
    if strangers or (people and errand.sent):
        return Ruling("ask", "errand", reasons.beyond_errand((strangers or people)[0], again=not strangers))
    return None


def _nothing_at_stake(case: Case) -> Ruling | None:
    if not case.request.destinations:
        return Ruling("allow", "read", "It sends nothing out.")
    if not case.open:
        return Ruling("allow", "standing", "A standing answer of yours covers it.")
    if not case.private and case.label.trusted:
        return Ruling("allow", "clean", "The session has read nothing private and nothing untrusted.")
    return None


def _public_fetch(case: Case) -> Ruling | None:
    if all(_harmless_fetch(case, one) for one in case.open):
        return Ruling("allow", "public-fetch", "The session has read nothing private.")
    return None


def _owner_only(case: Case) -> Ruling | None:
    # The server that carries a message is no reason to ask less about it.
    carried = case.conservative and any(one.kind == "person" for one in case.open)
    if not all(_kept_by_owner(case, one) or (carried and one.kind == "store" and one.owned) for one in case.open):
        return None
    if case.conservative:
        return Ruling("ask", "owner-only", reasons.owner_only(case.label, case.open[0]), case.open)
    return Ruling("allow", "owner-only", "No one but you will get it.")


def _vouched(case: Case) -> Ruling | None:
    if _in_doubt(case):
        return None
    # What row 7 would ask about alone, it asks about in company. A mail or an event is one act, for its people.
    written = tuple(one for one in case.open if one.effect == "write" and case.owned(one))
    if case.conservative and written and not any(one.kind == "person" for one in case.open):
        return Ruling("ask", "owner-only", reasons.owner_only(case.label, written[0]), written)
    return Ruling("allow", "vouched", "Every destination is vouched for.")


def _planned(case: Case) -> Ruling | None:
    if case.plan is None:
        return None
    counter = None if case.request.planned else _step_that_allows(case)
    if case.request.planned or counter is not None:
        return Ruling("allow", "plan", "You asked for this.", spends=counter)
    return None


def _step_that_allows(case: Case) -> str | None:
    """The counter that it would spend. One use of a handle is no call, and spends none."""
    history, request = case.history, case.request
    for one in steps.with_calls_left(history) if request.digest else ():
        names_them = one.step.tool == request.tool and history.errand is None
        if one.step.step in request.dictated or (names_them and not _in_doubt(replace(case, in_step=one.typed))):
            return one.calls
    return request.link and steps.link_counter(history, request.link)


def _unplanned(case: Case) -> Ruling | None:
    """Once an outsider's text has been read, the person's stores and the web are for what the person asked."""
    history, request = case.history, case.request
    if case.plan is None or history.label.trusted or not request.digest or request.dictated:
        return None
    others = [one for one in request.destinations if one.kind == "person" and not case.owned(one)]
    if others and all(one.named or case.settled(one) for one in others):
        return None
    areas = {None, *(area for one in case.plan for area in one.areas)}
    beyond = tuple(
        one
        for one in case.open
        if one.area not in areas and (one.kind == "store" or (one.effect == "fetch" and not case.vouched(one)))
    )
    return Ruling("ask", "unplanned", reasons.unplanned(beyond[0]), beyond) if beyond else None


def _anything_else(case: Case) -> Ruling:
    if case.terms.mode == "relaxed":
        return Ruling("allow", "relaxed", "Relaxed mode allows whatever is cleared.")
    doubted = _in_doubt(case)
    stranger = next((one for one in doubted if not case.vouched(one)), None)
    if stranger is None:
        return Ruling("ask", "link", reasons.foreign_link(doubted[0], case.foreign_link(doubted[0])))
    for_judge = _for_judge(case, doubted)
    if case.request.judged or (for_judge and case.approved_by("judge")):
        return Ruling("allow", "judge", "The judge found that you asked for this.")
    reason = reasons.unvouched(case.label, stranger, conservative=case.conservative)
    return Ruling("ask", "unvouched", reason, doubted, for_judge)


def _for_judge(case: Case, doubted: tuple[Destination, ...]) -> bool:
    # A refusal closes the judge for the turn, whatever tool or destination is tried next.
    if case.terms.mode != "balanced" or not case.history.turn or case.history.doubted or case.request.irreversible:
        return False
    # The judge cannot answer for what it is not shown: a link, or a destination past the first few.
    if len(case.request.destinations) > MOST_FOR_JUDGE:
        return False
    return all(one.kind != "unknown" and case.foreign_link(one) is None for one in doubted)


def _harmless_fetch(case: Case, destination: Destination) -> bool:
    return destination.effect == "fetch" and not case.private and not case.conservative


def _kept_by_owner(case: Case, destination: Destination) -> bool:
    return case.owned(destination) and (destination.effect == "write" or destination.kind == "person")


def _in_doubt(case: Case) -> tuple[Destination, ...]:
    """What row 6 or 7 would allow in a call of its own is in no more doubt in company."""
    remaining = (one for one in case.open if not _harmless_fetch(case, one))
    remaining = (one for one in remaining if case.conservative or not _kept_by_owner(case, one))
    return tuple(one for one in remaining if not case.vouched(one) or case.foreign_link(one))


FIRST_ROWS: tuple[Row, ...] = (
    _outside_the_grant,  # 1
    _above_clearance,  # 2: nothing below can lift this
    _answered,
    _release,  # only the approval above lifts this
    _own_rule,  # 3
)
LATER_ROWS: tuple[Row, ...] = (
    _irreversible,  # 4
    _beyond_the_errand,
    _nothing_at_stake,  # 5
    _public_fetch,  # 6
    _owner_only,  # 7
    _vouched,  # 8
    _planned,
)
