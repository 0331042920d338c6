"""The kernel's values in a person's words, as every front end says them. Nothing here escapes text."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from lockgate.capabilities.commands import Choice
from lockgate.capabilities.events import Ask, Cover, Standing, Usage
from lockgate.capabilities.labels import ANY, Label
from lockgate.capabilities.specs import Need
from lockgate.capabilities.steps import Step

_NOUNS = {
    "readable_file": "a file to read",
    "writable_file": "a file to read and write",
    "folder": "a folder to read",
    "url": "a URL to fetch",
    "recipients": "people to write to",
    "command": "a command to run",
    "contacts": "the address book",
}


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}... ({len(text) - most:,} more characters)"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def need_words(need: Need) -> str:
    if need.kind == "service":
        return f"the service {need.service}"
    return _NOUNS.get(need.kind, f"{need.kind} ({need.access})")


def label_words(label: Label) -> str:
    return label_parts(label.level, label.trusted, label.topics)


def label_parts(level: str, trusted: bool, topics: Iterable[str]) -> str:
    named = ", ".join(topics)
    return f"{level}, {'trusted' if trusted else 'untrusted'}{f' ({named})' if named else ''}"


def choice_words(ask: Ask, choice: Choice) -> str:
    """All that one answer to a prompt would allow."""
    if choice in ("no", "once"):
        return "no" if choice == "no" else "yes, this call only"
    lasts = {"session": "in this session", "timed": "for a time, in any session", "always": "always, in any session"}
    topics = (ANY,) if choice == "session" else ask.label.topics
    start = lasts.get(choice, "that is mine, so always, in any session")
    return f"{start}: {cover_words(*ask.covers)}, {_limit_words(choice, ask.label.level, topics)}"


def standing_words(answer: Standing) -> str:
    """All that a stored answer allows."""
    if not answer.tools:
        return f"nothing: it does not say which write to {answer.destination.partition(':')[2]} it was given for"
    return f"{cover_words(answer)}, {_limit_words(answer.choice, answer.level, answer.topics)}"


def cover_words(*covers: Cover) -> str:
    """Those of one prompt, which are all for the same tools."""
    tools = list(dict.fromkeys(tool for cover in covers for tool in cover.tools))
    return f"let {_listed(tools)} {_listed([_effect_words(cover) for cover in covers])}"


def _effect_words(cover: Cover) -> str:
    kind, _, name = cover.destination.partition(":")
    name = f"the service {name}" if kind == "service" else name
    if cover.effect == "fetch":
        return f"get any URL on {name}" if kind == "host" else f"send any query to {name}"
    if cover.effect == "send":
        if kind == "person" and cover.only:
            return f"show {name} anything in {cover.only}"
        return f"send anything to {cover.only or name}"
    if cover.folder:
        return f"change anything in {name if name == f'{cover.only} with no undo' else cover.only}"
    return f"write the one file {cover.only}" if cover.only else f"make any change to {name}"


def _limit_words(choice: Choice, level: str, topics: tuple[str, ...]) -> str:
    if choice == "mine":
        return "at any level that it is cleared for, on any topic"
    if ANY in topics:
        return f"up to {level}, on any topic"
    return f"up to {level}, on {_listed(list(topics)) + ' only' if topics else 'no private topic'}"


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
