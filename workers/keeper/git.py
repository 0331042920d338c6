"""What a keeper must know of git: where a repository is, what it holds, and what git will run."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Literal

from lockgate.capabilities.scopes import beneath
from lockgate.sandbox.programs import gitconfig
from lockgate.sandbox.programs.gitconfig import Setting
from lockgate.sandbox.programs.journal import blob_ids
from lockgate.workers.keeper import disk
from lockgate.workers.keeper.link import in_warden
from lockgate.workers.keeper.objects import has_object
from lockgate.workers.keeper.tree import ancestors

MAX_INCLUDES = 10
"""As deep as git goes."""

_MAX_FILE = 1024 * 1024
_COMMANDS = re.compile(
    r"core\.(fsmonitor|sshcommand|editor|pager|askpass)|sequence\.editor|diff\.external|(gpg|credential)(\.\*)?\.\w+"
    r"|filter\.\*\.(clean|smudge|process)|diff\.\*\.(textconv|command)|merge\.\*\.driver|hook\.\*\.command"
)


def pointed_to(marker: str) -> str | None:
    """Where a `.git` file leads, with its links not yet followed."""
    pointer = _pointer(marker)
    if not pointer.startswith("gitdir: ") or "\0" in pointer:
        return None
    return os.path.join(os.path.dirname(marker), pointer.removeprefix("gitdir: "))


def common_pointer(repository: str) -> str:
    """The way from a worktree's repository to the one that it shares its settings and objects with, if any."""
    return "" if "\0" in (pointer := _pointer(f"{repository}/commondir")) else pointer


def _pointer(path: str) -> str:
    with contextlib.suppress(OSError):
        return pointer_in(path) if os.path.isfile(path) else ""
    return ""


@in_warden
def pointer_in(path: str) -> str:
    return text_of(path).strip()


def has_content_of(path: str, readable: tuple[str, ...]) -> bool:
    """Whether the repository around a file holds its present content, and lies in these folders."""
    marker = next((f"{one}/.git" for one in ancestors(path, "/") if os.path.lexists(f"{one}/.git")), None)
    if marker is None:
        return False
    own = pointed_to(marker) or marker
    repository = os.path.realpath(os.path.join(own, common_pointer(own)))
    found = disk.contents(path, _MAX_FILE)
    if found is None or not any(beneath(repository, folder) for folder in readable):
        return False
    return any(has_object(repository, blob) for blob in blob_ids(found))


def shared_settings_files() -> list[str]:
    """Where git looks for the settings of every repository, whether or not there are any."""
    home = os.path.expanduser("~")
    named = (os.environ.get(name) for name in ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"))
    usual = [
        "/etc/gitconfig",
        f"{home}/.gitconfig",
        f"{os.environ.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/config",
    ]
    return [*usual, *(os.path.abspath(one) for one in named if one)]


@in_warden
def named_paths(file: str) -> list[tuple[str, str]]:
    """The files that a file of settings includes, and the folders and programs that it makes git run."""
    return list(_named_paths(file))


def _named_paths(file: str) -> Iterator[tuple[Literal["include", "hooks", "command"], str]]:
    for setting in settings_in(file):
        first_word = next(iter(setting.value.removeprefix("!").split()), "").strip("'\"")
        if setting.name in ("include.path", "includeif.*.path") and setting.value:
            yield "include", os.path.expanduser(setting.value)
        elif setting.name in ("core.hookspath", "init.templatedir") and setting.value:
            yield "hooks", os.path.expanduser(setting.value)
        elif _COMMANDS.fullmatch(setting.name) and "/" in first_word:
            yield "command", os.path.expanduser(first_word)


def settings_in(file: str) -> Iterator[Setting]:
    """Git stops at the first line that it cannot read, too."""
    with contextlib.suppress(ValueError):
        yield from gitconfig.settings(os.fsencode(text_of(file)))


def text_of(path: str) -> str:
    """Only a warden can read what lies outside the folders, such as settings, which may hold a credential."""
    return "" if "\0" in path else os.fsdecode(disk.contents(os.path.realpath(path), _MAX_FILE) or b"")
