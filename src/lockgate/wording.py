"""The kernel's values in a person's words, as every front end says them. Nothing here escapes text."""

import re
import shlex
from collections.abc import Iterable, Sequence
from datetime import datetime

from lockgate.capabilities.commands import Choice
from lockgate.capabilities.diffs import FileChange
from lockgate.capabilities.events import SLIPS, Ask, Cover, Decision, Outcome, Standing, Usage
from lockgate.capabilities.labels import ANY, Label
from lockgate.capabilities.place_names import plainly
from lockgate.capabilities.specs import Need
from lockgate.capabilities.steps import Step
from lockgate.capabilities.stored.effects import FILE_TOOLS, MAIL_TOOLS

_NOUNS = {
    "readable_file": "a file to read",
    "writable_file": "a file to read and write",
    "folder": "a folder to read",
    "url": "a URL to fetch",
    "recipients": "people to write to",
    "command": "a command to run",
    "background": "a background command",
    "contacts": "the address book",
}
_LASTS = {"session": "for this session", "timed": "for a time, in any session", "always": "always, in any session"}
_ACTORS: dict[tuple[str, ...], str] = {
    **dict.fromkeys([FILE_TOOLS, MAIL_TOOLS, ("fetch",), ("web_search",)], "the agent"),
    ("shell",): "the agent's commands",
}
_LONGEST = 300


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}... ({len(text) - most:,} more characters)"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_words(size: int) -> str:
    for unit, name in ((10**9, "GB"), (10**6, "MB"), (10**3, "kB")):
        if size >= unit:
            return f"{size / unit:,.1f} {name}"
    return count(size, "byte")


def command_line(*words: str, policy: str | None, state: str | None) -> str:
    """A command for the person to type, which will find that policy and state."""
    places = [*(["--policy", policy] if policy else []), *(["--state", state] if state else [])]
    return shlex.join(["lockgate", *words, *places])


def need_words(need: Need) -> str:
    if need.kind == "service":
        return f"the service {need.service}"
    return _NOUNS.get(need.kind, f"{need.kind} ({need.access})")


def label_words(label: Label) -> str:
    return label_parts(label.level, label.trusted, label.topics)


def label_parts(level: str, trusted: bool, topics: Iterable[str]) -> str:
    named = ", ".join(topics)
    return f"{level}, {'trusted' if trusted else 'untrusted'}{f' ({named})' if named else ''}"


def attempts(outcome: Outcome) -> list[Decision]:
    """What the gate denied or held, less the model's slips."""
    return [decision for decision in outcome.stopped if decision.rule not in SLIPS]


def action_words(call: Ask | Decision) -> str:
    """What a call would do. Without words from the gate, its tool and what it names."""
    target = call.target if isinstance(call, Decision) else ", ".join(call.destinations)
    return cut(call.action, 2 * _LONGEST) or f"{cut(call.tool, _LONGEST)} {cut(target, _LONGEST)}".rstrip()


def question_words(ask: Ask) -> str:
    return f"The agent wants to {action_words(ask)}" if ask.action else f"The agent wants to use {action_words(ask)}"


def change_words(change: FileChange) -> str:
    """What a prompt's call would do to its file."""
    size = f"{count(change.added, 'line')} added, {change.removed:,} removed"
    if change.effect == "creates":
        words = f"This makes a new file of {count(change.added, 'line')}."
    elif change.effect == "replaces" and change.compared:
        words = f"This replaces a file that is already there: {size}."
    elif change.effect == "replaces":
        there = count(change.stamp[1] if change.stamp else 0, "byte")
        words = f"This replaces a file of {there} that is already there. Its text is not shown, and all of it would go."
    else:
        words = (
            f"This edits the file: {size}." if change.compared else "This edits the file. The text around is not shown."
        )
    return f"The file has changed since this was asked. {words}" if change.changed_since else words


def quotation_note(*calls: Ask | Decision) -> str:
    """Empty if they quote nothing."""
    quotes = any("“" in call.action for call in calls)
    return "Words between “ and ” come from a sender or from the agent, not from Lockgate." if quotes else ""


def offered_choices(ask: Ask) -> list[Choice]:
    """Those that allow it. Nobody is invited to call an address their own when it wrote what the agent read."""
    people = (cover.destination.removeprefix("person:") for cover in ask.covers if cover.destination[:7] == "person:")
    left_out = ("no", "mine") if any(map(ask.label.written_by, people)) else ("no",)
    return [choice for choice in ask.choices if choice not in left_out]


def choice_words(ask: Ask, choice: Choice) -> str:
    """All that one answer to a prompt would allow."""
    if choice in ("no", "once"):
        return "no, and tell the agent so" if choice == "no" else "yes, just this once"
    topics = (ANY,) if choice == "session" else ask.label.topics
    places = _listed(list(dict.fromkeys(map(_place_words, ask.covers))))
    start = _LASTS.get(choice, f"that is mine (only you can see what goes to {places}), so always")
    return f"{start}: {cover_words(*ask.covers)}, {_limit_words(choice, ask.label.level, topics)}"


def together_words(number: int) -> dict[str, str]:
    """The answers to a question about several calls."""
    return {
        "once": f"yes to all {number}, each just this once",
        "each": "decide one at a time, which also offers answers that last",
        "no": f"no to all {number}",
    }


def standing_words(answer: Standing) -> str:
    """All that a stored answer allows."""
    if not answer.tools:
        return f"nothing: it does not say which write to {answer.destination.partition(':')[2]} it was given for"
    return f"{cover_words(answer)}, {_limit_words(answer.choice, answer.level, answer.topics)}"


def cover_words(*covers: Cover) -> str:
    """Those of one prompt, which are all for the same tools."""
    tools = tuple(dict.fromkeys(tool for cover in covers for tool in cover.tools))
    actor = _ACTORS.get(tools, f"the tool {_listed(list(tools))}")
    return f"let {actor} {_listed([_effect_words(cover) for cover in covers])}"


def _place_words(cover: Cover) -> str:
    kind, _, name = cover.destination.partition(":")
    if kind == "person" and (known := re.fullmatch(r"(\w+):([\w-]+)/(.+)", name)):
        return f"the {known[1]} {known[3]} on {known[2]}"
    return f"the {name} service" if kind == "service" else plainly(name)


def _effect_words(cover: Cover) -> str:
    kind, name = cover.destination.partition(":")[0], _place_words(cover)
    if cover.effect == "fetch":
        return f"fetch any URL on {name}" if kind == "host" else f"send any query to {name}"
    if cover.effect == "send":
        if kind == "person" and cover.only:
            return f"show {name} anything in {cover.only}"
        return f"{'mail' if cover.tools == MAIL_TOOLS else 'send'} anything to {cover.only or name}"
    if cover.folder:
        return f"change anything in {name if name == f'{cover.only} with no undo' else cover.only}"
    if cover.tools == MAIL_TOOLS:
        return "keep a copy of what it sends"
    return f"write the one file {cover.only}" if cover.only else f"make any change to {name}"


def _limit_words(choice: Choice, level: str, topics: tuple[str, ...]) -> str:
    if choice == "mine":
        return "whatever private data it has read, if your policy clears that to go there"
    limit = f"unless it has read anything more sensitive than {level} data"
    if ANY in topics:
        return limit
    return f"{limit}, or anything private{f' besides your {_listed(list(topics))}' if topics else ''}"


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def step_words(step: Step) -> str:
    parts = (
        f"{step.step}. {step.tool}",
        step.to and f" to {_listed(list(step.to))}",
        step.link_from and f" of links from {step.link_from}",
        step.times > 1 and f", {step.times} times",
        (step.brief or step.values) and f": {step.brief or ', '.join(map(str, step.values.values()))}",
    )
    return cut("".join(part for part in parts if isinstance(part, str)), 300)


def usage_words(usage: Usage) -> str:
    cached = f" (+{usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    tokens = f"{count(usage.input_tokens, 'token')} in{cached}, {usage.output_tokens:,} out"
    return f"{count(usage.turns, 'turn')}, {tokens}"


def local_time(time: str | float, layout: str = "%Y-%m-%d %H:%M:%S") -> str:
    """From an ISO 8601 time, or seconds since the epoch."""
    try:
        moment = datetime.fromisoformat(time) if isinstance(time, str) else datetime.fromtimestamp(time)
        return moment.astimezone().strftime(layout)
    except (ValueError, OverflowError):
        return str(time)  # A ledger that was tampered with can still be shown.


def paths_words(paths: Sequence[str], total: int) -> str:
    """The first few of `total` paths."""
    if not paths:
        return count(total, "file")
    named = ", ".join(cut(path, 300) for path in paths[:3])
    return f"{named} and {total - 3:,} more" if total > 3 else named


def set_aside_words(paths: Sequence[str], total: int, reason: str) -> str:
    return f"Set aside the change{'' if total == 1 else 's'} to {paths_words(paths, total)}, because {reason}."
