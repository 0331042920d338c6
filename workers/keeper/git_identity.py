"""The person's name and address, as git would find them in a folder. No git is run."""

import functools
import os
import re
from collections.abc import Iterator

from lockgate.sandbox.programs.gitconfig import Setting
from lockgate.sandbox.programs.layout import ancestors
from lockgate.workers.keeper import git
from lockgate.workers.keeper.stamps import FileStamps, Known

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_IN_A_PATTERN = re.compile(r"(?<![^/])\*\*(?:/|\Z)|\[[!^]?[^\]\\\[]+\]|\\?.", re.DOTALL)


def variables(folder: str) -> dict[str, str]:
    """They give git the person's name and address, and nothing else of their configuration."""
    # Housekeeping would drop the worktrees that it cannot see, and be killed as the command ends.
    pairs = [("gc.auto", "0"), ("maintenance.auto", "false"), *_known(folder).get().items()]
    # An autorun file gets its name just after git has written it, which moves its change time.
    pairs.append(("core.trustctime", "false"))
    found = {"GIT_CONFIG_COUNT": str(len(pairs)), "GIT_TERMINAL_PROMPT": "0"}
    for number, (key, value) in enumerate(pairs):
        found |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return found


@functools.lru_cache(8)
def _known(folder: str) -> Known[dict[str, str]]:
    def read() -> tuple[FileStamps, dict[str, str]]:
        reading = _Reading(folder)
        return reading.stamps, reading.identity()

    return Known(read)


class _Reading:
    def __init__(self, folder: str) -> None:
        self.stamps = FileStamps()
        self._repository = self._repository_of(folder)
        self._remotes: list[str] = []

    def identity(self) -> dict[str, str]:
        """The last setting wins. An include can depend on a remote's address, so those are read first."""
        self._remotes = [one.value for one in self._all() if one.name == "remote.*.url"]
        found = (one for one in self._all() if one.name in ("user.name", "user.email"))
        return {one.name: os.fsencode(one.value).decode(errors="replace") for one in found}

    def _repository_of(self, folder: str) -> str | None:
        for place in (folder, *ancestors(folder)):
            self.stamps.note_place(marker := os.path.join(place, ".git"))
            if os.path.isfile(marker):
                self.stamps.note(marker)
            if os.path.exists(marker):
                return os.path.normpath(git.pointed_to(marker) or marker)
        return None

    def _all(self) -> Iterator[Setting]:
        system, home, xdg = git.shared_settings_files()[:3]
        files = [] if os.environ.get("GIT_CONFIG_NOSYSTEM") else [os.environ.get("GIT_CONFIG_SYSTEM", system)]
        files += [os.environ["GIT_CONFIG_GLOBAL"]] if "GIT_CONFIG_GLOBAL" in os.environ else [xdg, home]
        if (own := self._repository) is not None:
            files += [os.path.join(own, git.common_pointer(own), "config"), f"{own}/config.worktree"]
        for file in filter(None, files):
            yield from self._in(file, 0)

    def _in(self, file: str, depth: int) -> Iterator[Setting]:
        self.stamps.note(file)
        for one in git.settings_in(file):
            conditional = one.name == "includeif.*.path" and self._holds(one.subsection or "", file)
            if (conditional or one.name == "include.path") and depth < git.MAX_INCLUDES:
                yield from self._in(os.path.join(os.path.dirname(file), os.path.expanduser(one.value)), depth + 1)
            yield one

    def _holds(self, condition: str, file: str) -> bool:
        kind, _, pattern = condition.partition(":")
        if kind == "hasconfig" and pattern.startswith("remote.*.url:"):
            return any(_matches(pattern.removeprefix("remote.*.url:"), url) for url in self._remotes)
        if self._repository is None:
            return False
        pattern += "**" if pattern.endswith("/") else ""
        if kind == "onbranch":
            self.stamps.note(head := f"{self._repository}/HEAD")
            _, is_branch, branch = git.text_of(head).strip().partition("ref: refs/heads/")
            return bool(is_branch) and _matches(pattern, branch)
        if pattern.startswith(("./", "~/")):
            base = os.path.expanduser("~") if pattern[0] == "~" else os.path.dirname(os.path.realpath(file))
            pattern = os.path.realpath(base) + pattern[1:]
        pattern = pattern if pattern.startswith("/") else f"**/{pattern}"
        flags = {"gitdir": re.NOFLAG, "gitdir/i": re.IGNORECASE}.get(kind)
        places = (self._repository, os.path.realpath(self._repository))
        return flags is not None and any(_matches(pattern, place, flags) for place in places)


def _matches(pattern: str, text: str, flags: re.RegexFlag = re.NOFLAG) -> bool:
    def translated(part: re.Match[str]) -> str:
        if part[0][0] == "[" and part[0][1:]:
            return part[0].replace("[!", "[^")
        return _WILDCARDS.get(part[0], re.escape(part[0][-1]))

    try:
        return re.fullmatch(_IN_A_PATTERN.sub(translated, pattern), text, flags) is not None
    except re.error:
        return False
