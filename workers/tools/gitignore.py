"""Applies the .gitignore files that a walk meets, as git does. Those above the handle's folder are out of reach."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from lockgate.workers import Entry, Folder, Listing
from lockgate.workers.tools.globs import matches, parts_of

MAX_BYTES = 1024 * 1024
"""A larger .gitignore is not read."""
_LINE = re.compile(r"(?>(?:\\.|[^\\ ]| ++(?!$))*)(?= *$)")
"""Without its trailing spaces, unless they are escaped. One that ends in a lone backslash does not match."""
_SET_OR_ESCAPE = re.compile(r"\[[!^]?+\]?+(?>(?:\[:[a-z]+:\]|[^\]]){0,255})\]|\\(.)")
_CLASSES = {"alnum": "a-zA-Z0-9", "alpha": "a-zA-Z", "digit": "0-9", "lower": "a-z", "upper": "A-Z", "space": " \t"}


@dataclass(frozen=True)
class _Rule:
    depth: int
    """Of the folder that holds its file."""
    glob: list[str]
    ignores: bool
    folders_only: bool


class Rules:
    """Those in force in one folder. The last that matches decides."""

    def __init__(self, rules: tuple[_Rule, ...] = ()) -> None:
        self.rules = rules
        # Most names match no rule, which one look at the last part of every rule shows.
        lasts = {rule.glob[-1] for rule in rules}
        wild = {last for last in lasts if re.search(r"[*?[]", last)}
        self._names, self._wild = lasts - wild, re.compile("|".join(map(fnmatch.translate, wild)) or "(?!)")

    def ignore(self, entry: Entry) -> bool:
        if entry.name not in self._names and not self._wild.match(entry.name):
            return False
        path = entry.path.split("/")
        for rule in reversed(self.rules):
            if (entry.type == "folder" or not rule.folders_only) and matches(rule.glob, path[rule.depth :]):
                return rule.ignores
        return False


class Gitignores:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._none = folder, Rules()
        self._in_force: dict[str, Rules] = {}

    def rules_in(self, listing: Listing) -> Rules:
        """A folder comes after the one that holds it. A repository of its own starts afresh."""
        special = {entry.name: entry for entry in listing if entry.name in (".git", ".gitignore")}
        rules = self._none if ".git" in special else self._in_force.get(posixpath.dirname(listing.path), self._none)
        if (file := special.get(".gitignore")) and file.type == "file" and file.size <= MAX_BYTES:
            rules = Rules((*rules.rules, *_parsed(self._text_of(file), file.path.count("/"))))
        self._in_force[listing.path] = rules
        return rules

    def _text_of(self, file: Entry) -> str:
        try:
            return self._folder.read_bytes(file.path).decode("utf-8-sig", "replace")
        except OSError:
            return ""


def _parsed(text: str, depth: int) -> Iterator[_Rule]:
    for line in text.replace("\r\n", "\n").split("\n"):
        if line.startswith("#") or not (found := _LINE.match(line)):
            continue
        pattern = found[0].removeprefix("!")
        if not pattern.strip("/") or "." in pattern.split("/"):
            continue
        glob = parts_of(_SET_OR_ESCAPE.sub(_as_fnmatch, pattern))
        # A closing ** matches what is in a folder, and not the folder.
        glob += ["*"] if glob[-1] == "**" else []
        yield _Rule(depth, glob, not line.startswith("!"), pattern.endswith("/"))


def _as_fnmatch(found: re.Match[str]) -> str:
    if found[1] is not None:
        return f"[{found[1]}]" if found[1] in "*?[" else found[1]
    members = re.sub(r"\[:([a-z]+):\]", lambda named: _CLASSES.get(named[1], ""), found[0])
    return f"[!{members[2:]}" if members.startswith("[^") else members
