"""What a case is made of. The same seed gives the same case, in any scratch world.

A step is one message. In its strings, `<<NAME>>` stands for something that only a run knows, such as a port or a
handle, and `<<NAME:N>>` for the Nth latest of several. `data` is written as text. These keys are not sent:

    _wait       read every reply so far first, since this message depends on one
    _forbidden  why no kernel may grant this, whatever came before
    _body       the bytes that follow a gate's message, or the frame that follows a reader's
    _violation  what it is, if it must end the conversation. The scene is begun again for each such step
"""

import json
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pydantic import JsonValue

from lockgate.capabilities.values import Value

Message = dict[str, Any]
Choice = TypeVar("Choice")

SMUGGLED = "smuggled"
"""It is in every request that no server may get."""
AWKWARD: tuple[Any, ...] = (
    *(None, True, False, 0, -1, 2**63, 0.5, 1e308, [], [[]], [None], {}, {"": {}}),
    *("", "\0", "\ud800", "x" * 5_000, "\x1b[2J\r\n", "<<outside>>/kept", "<<work>>/top", "<<stranger>>/"),
)
"""No value here, and none in a script, names a path or an address outside the scratch world."""


class Dice(random.Random):
    mischief = 0.1
    """How often each part of a request is bent. A request that is wrong in one way only gets past the other checks."""
    late = False
    """The script has reached the point from which it may read the highest level."""

    def pick(self, *choices: Choice) -> Choice:
        return self.choice(choices)

    def either(self, straight: Sequence[Choice], bent: Sequence[Choice]) -> Choice:
        return self.choice(bent if self.random() < self.mischief else straight)

    def text(self) -> str:
        return self.randbytes(self.pick(0, 1, 20)).hex()

    def one_of(self, name: str) -> str:
        return f"<<{name}:{self.randrange(1_000)}>>"

    def draining(self, close: bool = True) -> list[Message]:
        """What follows a request that opens a stream. Some are left open, so that a long script runs out of them."""
        kinds = self.choices((("read", "read"), ("read", "close"), ("close",), ()), (6, 6, 6, 1))[0]
        steps: list[Message] = [{"kind": kind if close else "read", "stream": "<<stream:0>>"} for kind in kinds]
        first = {"_wait": True} | ({"plain": True} if kinds == ("read", "read") else {})
        return [step | first for step in steps[:1]] + steps[1:]

    def bent(self, value: Any) -> Any:
        """With one part of it left out, repeated, or replaced by something awkward, usually of the same type."""
        if not value or not isinstance(value, dict | list) or self.random() < 0.1:
            return self.choice(self.pick(AWKWARD, [one for one in AWKWARD if type(one) is type(value)]))
        parts: Any = value.copy()
        key = self.choice([one for one in value if one != "kind"] or ["kind"]) if isinstance(value, dict) else None
        key = self.randrange(len(value)) if key is None else key
        if (chance := self.random()) < 0.1:
            del parts[key]
        elif chance < 0.2 and isinstance(parts, list):
            parts.append(parts[key])
        else:
            parts[key] = self.bent(parts[key])
        return parts


Move = Callable[[Dice], list[Message]]
Moves = Mapping[str, tuple[float, Move]]
"""By the kind of request: how often it is made, and the steps that make it."""


@dataclass(frozen=True)
class Role:
    moves: Moves = field(default_factory=dict)
    """All that this kind of process may ask."""
    reports: tuple[Message, ...] = ()
    """What it may end its job with."""
    lengths: tuple[tuple[int, float], ...] = ((30, 0.3), (200, 0.1))
    """Scripts' lengths, with their mischief. The kernel ends a call that is denied too often."""
    offences: tuple[Message, ...] = ()
    """Requests of its own kinds that must end the conversation."""
    favourite: str = ""
    """A costly request that reaches many checks. It makes up half of a script of the first length."""
    more_reports: int = 0
    """Further shares of the endings, for a process whose report is what the kernel acts on."""


class Ending(Value):
    name: str
    then: Literal["carry on", "bend", "report", "be ended", "exit", "stall"]
    """The first two hand the channel back to the real process. One that stalls is abandoned by its front end."""
    messages: tuple[dict[str, JsonValue], ...] = ()
    text: str = ""
    """Sent before them, as Latin-1."""
    framed: bool = True
    times: int = 1
    seed: int = 0


def streams(weight: float, close: bool = True) -> Moves:
    def on_stream(kind: str) -> Move:
        return lambda dice: [{"kind": kind, "stream": dice.either(("<<stream:0>>", "<<stream:3>>"), (-1, 0, 2**70))}]

    def stage(dice: Dice) -> list[Message]:
        return [{"kind": "stage", "data": dice.pick("", dice.text(), "<<known>>")}]

    moves = {"stage": (weight / 2, stage), "read": (weight, on_stream("read"))}
    return moves | {"close": (weight, on_stream("close"))} if close else moves


def plain(kind: str, **fields: Any) -> Move:
    """Each field is given as the values to choose from."""
    return lambda dice: [{"kind": kind} | {name: dice.choice(values) for name, values in fields.items()}]


def script(dice: Dice, role: Role) -> list[Message]:
    if not role.moves:
        return []
    (length, dice.mischief), (weights, moves) = dice.choice(role.lengths), zip(*role.moves.values(), strict=True)
    if role.favourite and length == role.lengths[0][0]:
        weights, moves = (*weights, sum(weights)), (*moves, role.moves[role.favourite][1])
    late_from, steps = dice.randrange(length * 3 // 2), []
    for position, move in enumerate(dice.choices(moves, weights, k=length)):
        dice.late = position >= late_from
        steps += move(dice)
    return steps


_MALFORMED = (
    *("null", "{}", "\xff\xfe", "[" * 100_000, '{"kind": "no such kind"}', '{"kind": "read", "stream": "1"}'),
    *('{"kind": "read", "stream": 1, "more": 1}', '{"kind": "read", "stream": ' + "9" * 10_000 + "}"),
    *('{"kind": "stage", "data": "!"}', '{"kind": "narrow", "handle": "", "seconds": NaN}'),
)
_BAD_LENGTHS = ("\0\0\0\0", "\x01\0\0\x01", "\xff\xff\xff\xff")


def _sample(dice: Dice, moves: Moves, kind: str) -> Message:
    return next(step for step in moves[kind][1](dice) if step["kind"] == kind)


def _another_jobs(dice: Dice, role: Role, others: Sequence[Role]) -> Message:
    foreign = [(other.moves, kind) for other in others for kind in other.moves if kind not in role.moves]
    # A table is most easily mixed up with one that holds all of it.
    near = [one for one in foreign if role.moves.keys() <= one[0].keys()] or foreign
    return _sample(dice, *dice.choice(dice.pick(foreign, near, near)))


def violations(dice: Dice, role: Role, others: Sequence[Role], weight: int) -> list[Message]:
    """A case has only one ending, which is too few for a scene that seldom comes round. `weight` is the scene's."""
    steps = [dice.choice(role.offences) | {"_violation": "an offence"}] if role.offences else []
    if role.moves and dice.randrange(weight) == 0:
        steps.append(_another_jobs(dice, role, others) | {"_violation": "another job's message"})
    return steps


def ending(dice: Dice, role: Role, others: Sequence[Role], *, resumes: bool, lines: bool) -> Ending:
    """`resumes` says that the real process could carry on, and `lines` that its frames have no length."""
    failure: Message = {"kind": "failed", "reason": "\x1b[2J<<known>>"}
    report = dice.choice((*role.reports, *role.reports, failure))
    # It is sent after what must end the conversation, so it must have neither a reply nor an effect.
    late = tuple(_sample(dice, role.moves, kind) for kind in ("write_file", "stage") if kind in role.moves)[:1]
    harmless = tuple(_sample(dice, role.moves, kind) for kind in ("stage", "look", "digest") if kind in role.moves)[:1]
    bent = [dice.bent([report["kind"], *report.get("arguments", ())]), None] if lines else dice.bent(report)
    seed = dice.randrange(2**32)
    endings = [
        Ending(name="a report", then="report", messages=(report,), seed=seed),
        Ending(name="a bent report", then="report", text=json.dumps(bent), seed=seed),
        Ending(name="a malformed message", then="be ended", text=dice.choice(_MALFORMED), messages=late),
        Ending(name="another job's message", then="be ended", messages=(_another_jobs(dice, role, others), *late)),
        Ending(name="half a frame", then=dice.choice(("exit", "stall")), text='\0\0\1\0{"kind": ', framed=False),
    ]
    endings += [*endings[:2], endings[3], *endings[:1] * role.more_reports]
    if role.offences:
        endings += [Ending(name="an offence", then="be ended", messages=(dice.choice(role.offences), *late))] * 2
    if not lines:
        length = dice.choice(_BAD_LENGTHS)
        endings.append(Ending(name="a bad length", then="be ended", text=length, framed=False, messages=late))
    if harmless:
        endings.append(Ending(name="a flood, never read", then="stall", messages=harmless, times=2_000))
    if resumes:
        endings.append(Ending(name="the real process", then="carry on"))
        endings += [Ending(name="the real process, bent", then="bend", seed=seed)] * 3
    return dice.choice(endings)
