"""Builds all that the judge is shown. It is pure, and no text of a tool result can reach its output.

The judge gets the person's own messages, and the call's tool and parsed destinations. The rest of the
call may be copied from an attacker, so it appears only as its size and the kinds of source that it
overlaps. Sources are described by tool and label, never by name, since an attacker can name a file.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from lockgate.capabilities.labels import Label
from lockgate.workers.gate.decide import Case, case_of
from lockgate.workers.gate.values import MOST_FOR_JUDGE, Destination, Request, State
from lockgate.workers.policy.load import USUAL_TOPICS

LONGEST_SHOWN = 300
SAMPLES = 48

_WORDS_IN_A_SAMPLE = 4
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Reading:
    """One item of a result that the session was handed during this run."""

    tool: str
    label: Label
    text: str
    quotable: bool = False
    """It holds nothing that a session or a plugin composed, but for what it may echo of `given`."""
    given: str = ""
    """The call's arguments, in lower case and unescaped, less the hosts that it fetched from."""


def case_for(
    state: State,
    request: Request,
    free_texts: Sequence[str],
    readings: Sequence[Reading],
    topics: Collection[str] = USUAL_TOPICS,
) -> dict[str, JsonValue]:
    """`free_texts` are the call's values that name no destination.

    Only `topics` are named, because a tool can make up others.
    """
    case = case_of(state, request)
    samples = _samples([*free_texts, *((one.exact or "")[LONGEST_SHOWN:] for one in request.destinations)])
    copied = (_described(one.label, topics) | {"tool": one.tool} for one in readings if _overlaps(samples, one.text))
    return {
        "person_said": list(state.history.said),
        "session": _described(case.label, topics),
        "tool": request.tool,
        "destinations": [_destination(case, one) for one in request.destinations[:MOST_FOR_JUDGE]],
        "destinations_not_shown": max(len(request.destinations) - MOST_FOR_JUDGE, 0),
        "also_sends_what_it_reads": None if request.reads is None else _described(request.reads, topics),
        "other_text": {
            "characters": sum(map(len, free_texts)),
            "overlaps": list({repr(one): one for one in copied}.values()),
            "earlier_turns_were_not_compared": len(state.history.said) > 1,
        },
    }


def _destination(case: Case, destination: Destination) -> JsonValue:
    exact = destination.exact or ""
    return {
        "kind": destination.kind,
        "name": destination.name[:LONGEST_SHOWN],
        "effect": destination.effect,
        "url_or_query": exact[:LONGEST_SHOWN] or None,
        "characters_not_shown": max(len(exact) - LONGEST_SHOWN, 0),
        "vouched": case.vouched(destination),
        "wrote_something_that_was_read": case.label.written_by(destination.party),
    }


def _described(label: Label, known: Collection[str]) -> dict[str, JsonValue]:
    topics = sorted({topic if topic in known else "other" for topic in label.topics})
    return {"level": label.level, "topics": [*topics], "trusted": label.trusted}


def _samples(texts: Sequence[str]) -> list[str]:
    """Runs of a few words, and long words or numbers alone, spread evenly over the texts."""
    words = _WORD.findall(" ".join(texts).lower())
    runs = [" ".join(words[at : at + _WORDS_IN_A_SAMPLE]) for at in range(len(words) - _WORDS_IN_A_SAMPLE + 1)]
    rare = [word for word in words if len(word) >= 16 or (len(word) >= 5 and not word.isalpha())]
    return [sample for some in (runs, rare) for sample in some[:: len(some) // SAMPLES + 1]]


def _overlaps(samples: list[str], text: str) -> bool:
    plain = " ".join(_WORD.findall(text.lower())) if samples else ""
    return any(sample in plain for sample in samples)
