"""The kernel's values in a person's words, as every front end says them. Nothing here escapes text."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from lockgate.capabilities.events import Usage
from lockgate.capabilities.labels import Label
from lockgate.capabilities.manifest import Need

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
