"""The messages that the channel sends: Lockgate's notices, its prompts, and the agent's answers."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator

from lockgate.capabilities.events import Ask, Outcome
from lockgate.capabilities.place_names import plainly
from lockgate.capabilities.stored.record import new_id
from lockgate.serve.channel.messenger import Line, Outgoing
from lockgate.serve.channel.quoting import BAR, MARK, heading, inert, own, quotation, shown, utf16_length
from lockgate.wording import (
    action_words,
    attempts,
    change_words,
    count,
    cut,
    question_words,
    quotation_note,
    set_aside_words,
)

LONGEST_MESSAGE = 4_000
"""In UTF-16 code units, of which Telegram takes 4,096."""
MAX_PARTS, MAX_LISTED = 20, 5
_PIECE = re.compile(r".{1,1000}(?: |$)|.{1,1000}|^$")
_SIGNS = {"same": "  ", "added": "+ ", "removed": "- ", "note": ""}
_FOOTER = 200
"""Room for the lines that say how to answer."""

HELP = (
    "Send a task in your own words. Later messages go on with the same conversation.",
    "What you forward, quote or attach is given to the agent as material, not as your words.",
    "new: start a fresh conversation",
    "stop: stop the task, and drop those that wait",
    "held: show each call that waits for your answer",
    f"Lines that start with {BAR.strip()} are never Lockgate's.",
)


def notice(first: str, *rest: str, sessions: tuple[str, ...] = ()) -> Outgoing:
    return Outgoing(id=new_id(), lines=(heading(cut(first, 300)), *map(own, rest)), sessions=sessions)


def call_lines(ask: Ask) -> list[Line]:
    """All of a call: its arguments whole, where they would go, and what it would do to a file."""
    job = f" (job {ask.job})" if ask.job else ""
    lines = [heading(f"Lockgate asks{job}"), own(question_words(ask))]
    lines += [own(f"It goes to {plainly(destination)}") for destination in ask.destinations]
    for name, value in ask.arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines += [own(f"• {name}:"), *quotation(text)]
    lines += _change_lines(ask)
    return [*lines, own(f"Why: {ask.reason}"), *map(own, filter(None, [quotation_note(ask)]))]


def _change_lines(ask: Ask) -> list[Line]:
    if (change := ask.change) is None:
        return []
    lines = [own(change_words(change))]
    if change.compared and change.effect != "creates":
        diff = [_SIGNS[line.kind] + line.text for line in change.lines]
        lines += quotation("\n".join(diff + [f"and {count(change.unshown, 'more line')}"] * bool(change.unshown)))
    return lines


def digest_of(lines: Iterable[Line]) -> str:
    return hashlib.sha256("\n".join(line.text for line in lines).encode()).hexdigest()


def fits(lines: Iterable[Line]) -> bool:
    return _length(lines) + _FOOTER <= LONGEST_MESSAGE


def prompt(ask: Ask, lines: list[Line], code: str, minutes: int) -> Outgoing:
    yes, no = f"yes {code}", f"no {code}"
    if fits(lines):
        lines = [*lines, own(f"Send “{yes}” to allow it just this once, or “{no}”, within {count(minutes, 'minute')}.")]
        return Outgoing(id=new_id(), lines=tuple(lines), sessions=(ask.session,), replies=(yes, no))
    lines = [
        heading("A call is held that is too long to show here, so it cannot be approved here."),
        own(cut(question_words(ask), 200)),
        own(f"Send “{no}” to refuse it. At the computer: lockgate approvals show {ask.id}"),
    ]
    return Outgoing(id=new_id(), lines=tuple(lines), sessions=(ask.session,), replies=(no,))


def code_in(quoted: str) -> str | None:
    """The number of the prompt that the owner replied to. No other text can start with the mark, or start a line so."""
    codes = set(re.findall(r"^Send “(?:yes|no) ([0-9]+)”", quoted, re.MULTILINE))
    return codes.pop() if quoted.startswith(MARK) and len(codes) == 1 else None


def prompt_withheld(ask: Ask) -> Outgoing:
    first = "A call is held that is above this chat's clearance, so it cannot be shown or approved here."
    return notice(first, f"At the computer: lockgate approvals show {ask.id}")


def report(outcome: Outcome, job: str | None, *, live_links: bool) -> list[Outgoing]:
    """What Lockgate has to say comes first, in messages of its own, where no answer can push it out of sight."""
    denied = [one for one in attempts(outcome) if one.verdict == "deny" and one.rule != "refused"]
    news = [f"Denied: {action_words(one)}. {one.reason}" for one in denied[:MAX_LISTED]]
    news += [f"{count(len(denied) - MAX_LISTED, 'more call')} denied."] * (len(denied) > MAX_LISTED)
    news += [set_aside_words(one.paths, one.count, one.reason) for one in outcome.set_aside[:MAX_LISTED]]
    if outcome.answer is None:
        news.append(f"There is no answer: {outcome.reason}")
    subject = f"the job {job}" if job else "your task"
    parts = _parts(heading(f"About {subject}:"), [own(cut(one, 300)) for one in news])
    if outcome.answer is not None:
        pieces = (piece for line in shown(outcome.answer.replace("\r\n", "\n")).split("\n") for piece in _wrapped(line))
        lines = [Line(text=BAR + (piece if live_links else inert(piece)), quoted=True) for piece in pieces]
        parts += _parts(own(f"The agent says, for {subject}:" if job else "The agent says:"), lines)
    if len(parts) > MAX_PARTS:
        parts[MAX_PARTS:] = [(heading(f"The answer is cut after {MAX_PARTS} messages. Ask for a shorter one."),)]
    return [Outgoing(id=new_id(), lines=part, sessions=(outcome.session,)) for part in parts]


def report_withheld(outcome: Outcome, job: str | None) -> Outgoing:
    first = f"{f'The job {job}' if job else 'Your task'} has ended, and its answer is above this chat's clearance."
    if job:
        return notice(first, f"The dashboard has it, under the session {outcome.session}.")
    advice = "So is the rest of this conversation. Send “new” to start another."
    return notice(first, advice, f"To go on at the computer: lockgate chat --resume {outcome.session} --audience owner")


def _wrapped(line: str) -> Iterator[str]:
    return (piece[0] for piece in _PIECE.finditer(line))


def _parts(first: Line, lines: list[Line]) -> list[tuple[Line, ...]]:
    parts, room = list[list[Line]](), 0
    for line in lines:
        if (length := _length([line])) > room:
            parts.append([first])
            room = LONGEST_MESSAGE - _length([first])
        parts[-1].append(line)
        room -= length
    return [tuple(part) for part in parts]


def _length(lines: Iterable[Line]) -> int:
    return sum(utf16_length(line.text) + 1 for line in lines)
