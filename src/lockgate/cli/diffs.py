"""A change to a file, in colour. Each line stands behind the mark and a gutter, so none can pass for a prompt."""

from lockgate.capabilities.diffs import FileChange
from lockgate.cli.screen import Screen, Tone
from lockgate.wording import change_words, count

_LOOKS: dict[str, tuple[str, Tone]] = {
    "same": (" ", "quiet"),
    "added": ("+", "green"),
    "removed": ("-", "red"),
    "note": (":", "cyan"),
}


def show_change(screen: Screen, change: FileChange, most: int | None = None) -> None:
    """What a prompt's call would do to its file."""
    warns = change.effect == "replaces" or change.changed_since
    screen.entry("file", change_words(change), "yellow", body="red" if warns else "plain")
    show_diff(screen, change, most)


def show_diff(screen: Screen, change: FileChange, most: int | None = None) -> None:
    shown = change.lines[:most]
    # An edit that could not be placed in its file has no line numbers.
    numbered = change.compared or change.effect != "edits"
    width = max([len(str(one.number)) for one in shown if one.number] + [4])
    for one in shown:
        sign, tone = _LOOKS[one.kind]
        screen.quote(f"{(numbered and one.number) or '':>{width + 1}} {sign}", one.text, tone)
    if left := len(change.lines) - len(shown) + change.unshown:
        screen.entry("", f"and {count(left, 'more line')}", body="quiet")
