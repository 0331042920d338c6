"""How events change what the gate remembers. No event lowers the label, and all of it is bounded."""

from dataclasses import dataclass, replace
from typing import assert_never

from lockgate.capabilities.labels import Label
from lockgate.capabilities.links import supplied_by
from lockgate.workers.gate.rules import matches
from lockgate.workers.gate.typed import typed_in
from lockgate.workers.gate.values import Approver, Errand, History, PausedTurn, People, Planned, Request, State

MAX_SAID = 6
LONGEST_SAID = 4_000
MAX_READ = 12
MAX_SUPPLIED = 512
MAX_REFUSED = 64
MAX_INSTRUCTED = 128
_NEW_TURN: dict[str, object] = {"refused": (), "spent": (), "doubted": False, "errand": None}
_NEW_TURN |= {"plan": None, "used": {}, "closed": (), "offered": (), "found": (), "paused": None}


@dataclass(frozen=True)
class Said:
    """The person has typed a message, which starts a turn."""

    text: str
    named: People = ()
    """The contacts whom it names."""
    plan: tuple[Planned, ...] | None = None


@dataclass(frozen=True)
class TurnEnded:
    pause: bool = False
    """A call is held. The turn vouches for nothing until its task goes on."""


@dataclass(frozen=True)
class TurnResumed:
    """The task goes on, with what the person typed for it and all that was spent or refused in it."""


@dataclass(frozen=True)
class Received:
    """The session is about to be handed something."""

    source: str
    label: Label
    links: tuple[str, ...] = ()


@dataclass(frozen=True)
class Approved:
    digest: str
    by: Approver = "person"
    shown: tuple[str, ...] = ()
    """The call's destinations, as the approver saw them."""

    @classmethod
    def of(cls, request: Request, by: Approver = "person") -> "Approved":
        return cls(request.digest, by, tuple(one.in_full for one in request.destinations))


@dataclass(frozen=True)
class Decided:
    """A call has been decided, which uses up its approval whatever the verdict."""

    request: Request
    allowed: bool


@dataclass(frozen=True)
class Succeeded:
    tool: str


@dataclass(frozen=True)
class Instructed:
    """The agent has been given the AGENTS.md of the folder with this digest."""

    folder: str


@dataclass(frozen=True)
class Moved:
    shell_folder: tuple[str, str] | None


@dataclass(frozen=True)
class Declined:
    digest: str
    by: Approver = "person"


@dataclass(frozen=True)
class Rejoined:
    """A delegated session has ended. What it did and was refused counts against its parent too."""

    child: History


@dataclass(frozen=True)
class Found:
    """Digests of links that a step may follow: from its own query, and from mail."""

    found: tuple[str, ...] = ()
    mailed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Spent:
    counter: str


@dataclass(frozen=True)
class Offered:
    steps: tuple[int, ...]


@dataclass(frozen=True)
class Closed:
    steps: tuple[int, ...]


@dataclass(frozen=True)
class Commissioned:
    """This session is an errand from now on. It forgets all that could name what its parent has read or been told."""

    planned: Planned
    errand: Errand


_OfThePlan = Found | Spent | Offered | Closed | Commissioned
_OfACall = Approved | Decided | Succeeded | Moved | Declined
_OfTheTurn = Said | TurnEnded | TurnResumed
Event = _OfTheTurn | Received | Instructed | Rejoined | _OfACall | _OfThePlan


def apply(state: State, event: Event) -> State:
    changes = _changes(state, state.history, event)
    if (paused := state.history.paused) is not None and isinstance(event, Declined | Decided):
        # What the person refuses or approves meanwhile counts in the turn that will go on.
        turn = state.history.model_copy(update=dict(paused))
        changes["paused"] = _paused(turn.model_copy(update=_changes(state, turn, event)))
    if all(getattr(state.history, name) == value for name, value in changes.items()):
        return state
    return replace(state, history=state.history.model_copy(update=changes))


def _changes(state: State, history: History, event: Event) -> dict[str, object]:
    errand = history.errand
    match event:
        case Said(text, named, plan):
            said = (*history.said, text[:LONGEST_SAID])[-MAX_SAID:]
            return _NEW_TURN | {"turn": text, "named": named, "said": said, "plan": plan}
        case TurnEnded(pause):
            paused = _paused(history) if history.turn else history.paused
            return _NEW_TURN | {"turn": "", "named": (), "paused": paused if pause else None}
        case TurnResumed():
            return {} if history.paused is None else {**dict(history.paused), "paused": None}
        case Received(source, label, links):
            # With several authors there is no telling whose link it is.
            supplied = [supplied_by(label.authors[0], link) for link in links if len(label.authors) == 1]
            return {
                "label": state.terms.levels.join(history.label, label),
                "errand": errand and errand.model_copy(update={"label": state.terms.levels.join(errand.label, label)}),
                "read": _latest(history.read, [source], MAX_READ),
                "supplied": _latest(history.supplied, supplied, MAX_SUPPLIED),
            }
        case Approved(digest, by, shown):
            return {"approved": (digest, by), "shown": shown}
        case Decided(request, allowed):
            counts = _counts(state, history, request) | _spent(history, request) if allowed else {}
            if errand and allowed and any(one.kind == "person" for one in request.destinations):
                counts["errand"] = errand.model_copy(update={"sent": True})
            return {"approved": None, "shown": ()} | counts
        case Succeeded(tool):
            return {"succeeded": tuple(sorted({*history.succeeded, tool}))}
        case Instructed(folder):
            return {"instructed": _latest(history.instructed, [folder], MAX_INSTRUCTED)}
        case Moved(shell_folder):
            return {"shell_folder": shell_folder}
        case Declined(digest, by):
            refused = _latest(history.refused, [digest] if by == "person" else [], MAX_REFUSED)
            return {"refused": refused, "doubted": True} if history.turn or errand else {}
        case Rejoined(child):
            return {
                "calls": _most(history.calls, child.calls),
                "counted": _most(history.counted, child.counted),
                "succeeded": tuple(sorted({*history.succeeded, *child.succeeded})),
                "refused": _latest(history.refused, list(child.refused), MAX_REFUSED),
                "spent": tuple(sorted({*history.spent, *child.spent})),
                "doubted": history.doubted or child.doubted,
                "used": _most(history.used, child.used),
                "closed": tuple(sorted({*history.closed, *child.closed})),
            }
        case _:
            return _plan_changes(history, event)


def _paused(history: History) -> PausedTurn:
    return PausedTurn(**{name: getattr(history, name) for name in PausedTurn.model_fields})


def _plan_changes(history: History, event: _OfThePlan) -> dict[str, object]:
    match event:
        case Found(found, mailed):
            return {
                "found": _latest(history.found, list(found), MAX_SUPPLIED),
                "mailed": _latest(history.mailed, list(mailed), MAX_SUPPLIED),
            }
        case Spent(counter):
            return {"used": history.used | {counter: history.used.get(counter, 0) + 1}}
        case Offered(steps):
            return {"offered": tuple(sorted({*history.offered, *steps}))}
        case Closed(steps):
            return {"closed": tuple(sorted({*history.closed, *steps}))}
        case Commissioned(planned, errand):
            forgotten: dict[str, object] = {"turn": "", "named": (), "said": (), "read": (), "supplied": ()}
            label = history.label.model_copy(update={"sources": ()})
            return forgotten | {"label": label, "plan": (planned,), "errand": errand}
        case _:
            assert_never(event)


def _counts(state: State, history: History, request: Request) -> dict[str, object]:
    label = history.label if request.reads is None else state.terms.levels.join(history.label, request.reads)
    counting = (rule for rule in state.terms.rules if rule.more_than is not None and matches(rule, request, label))
    return {
        "calls": history.calls | {request.tool: history.calls.get(request.tool, 0) + 1},
        "counted": history.counted | {rule.counter: history.counted.get(rule.counter, 0) + 1 for rule in counting},
    }


def _spent(history: History, request: Request) -> dict[str, object]:
    clause = typed_in(history.turn).order(request.tool, request.values, history.spent)
    return {} if clause is None else {"spent": (*history.spent, clause)}


def _most(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return first | {name: max(count, first.get(name, 0)) for name, count in second.items()}


def _latest(old: tuple[str, ...], new: list[str], most: int) -> tuple[str, ...]:
    fresh = dict.fromkeys(new)
    return (*(one for one in old if one not in fresh), *fresh)[-most:]
