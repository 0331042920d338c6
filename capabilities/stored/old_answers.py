"""Narrows the answers of format 1, which named only a destination, to what their prompts were about.

The ledger says which tool was asked about, and the session's content which file. Where they no longer do, an answer
keeps the plainest use of its destination, and one for a folder covers nothing.
"""

from collections.abc import Sequence

from lockgate.capabilities.events import Cover
from lockgate.capabilities.scopes import beneath
from lockgate.capabilities.stored.effects import FILE_TOOLS, MAIL_TOOLS, same_effect

NO_UNDO = " with no undo"
_PLAINEST = {"host": "fetch", "person": MAIL_TOOLS[0], "service": "web_search"}


def old_covers(destination: str, tool: str | None, paths: Sequence[str]) -> list[Cover]:
    """`paths` are the files that the call would write."""
    kind, _, name = destination.partition(":")
    tool = tool or _PLAINEST.get(kind)
    if tool is None:
        return [Cover(destination=destination, effect="write")]
    cover = Cover(destination=destination, effect="send", tools=same_effect(tool))
    if kind == "person" and tool in FILE_TOOLS and (written := [path for path in paths if path.startswith("/")]):
        return [cover.model_copy(update={"only": written[0]})]
    if kind != "store":
        fetches = tool == "web_search" or (kind == "host" and tool != "shell")
        return [cover.model_copy(update={"effect": "fetch"}) if fetches else cover]
    cover = cover.model_copy(update={"effect": "write"})
    if not name.startswith("/"):
        return [cover]
    if tool == "shell" or "__" in tool:
        return [cover.model_copy(update={"only": name.removesuffix(NO_UNDO), "folder": True})]
    files = [cover.model_copy(update={"only": path}) for path in dict.fromkeys(paths) if beneath(path, name)]
    return files or [cover.model_copy(update={"tools": ()})]
