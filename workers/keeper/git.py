"""What the kernel must know of git: where a worktree's repository is, what git will run, and who commits."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from typing import Literal

from lockgate.capabilities.scopes import beneath
from lockgate.sandbox.programs import gitconfig
from lockgate.sandbox.programs.gitconfig import Setting
from lockgate.sandbox.programs.journal import blob_ids
from lockgate.workers.keeper import disk
from lockgate.workers.keeper.objects import has_object
from lockgate.workers.keeper.stamps import FileStamps, Known
from lockgate.workers.keeper.tree import ancestors

MAX_INCLUDES = 10
"""As deep as git goes."""

_MAX_FILE = 1024 * 1024
_MAX_ROUNDS, _SECONDS = 3, 5
_ASKED = r"^(user\.(name|email)|include(if\..*)?\.path)$"
_COMMANDS = re.compile(
    r"core\.(fsmonitor|sshcommand|editor|pager|askpass)|sequence\.editor|diff\.external|(gpg|credential)(\.\*)?\.\w+"
    r"|filter\.\*\.(clean|smudge|process)|diff\.\*\.(textconv|command)|merge\.\*\.driver|hook\.\*\.command"
)


def common_folder(worktree: str) -> str | None:
    """The repository of a worktree or a submodule. Anyone can write a `.git` file, so it must be named in return."""
    if (pointer := pointed_to(f"{worktree}/.git")) is None:
        return None
    common = own = os.path.realpath(pointer)
    if os.path.basename(os.path.dirname(own)) == "worktrees":
        common, named = os.path.dirname(os.path.dirname(own)), os.path.dirname(text_of(f"{own}/gitdir").strip())
    else:
        named = next((one.value for one in _settings_in(f"{own}/config") if one.name == "core.worktree"), "")
    named_in_return = bool(named) and os.path.normpath(os.path.join(own, named)) == worktree
    whole = all(os.path.exists(f"{common}/{name}") for name in ("HEAD", "objects", "refs"))
    return common if named_in_return and whole else None


def pointed_to(marker: str) -> str | None:
    """Where a `.git` file leads, with its links not yet followed."""
    pointer = text_of(marker).strip()
    if not pointer.startswith("gitdir: ") or "\0" in pointer:
        return None
    return os.path.join(os.path.dirname(marker), pointer.removeprefix("gitdir: "))


def has_content_of(path: str, readable: tuple[str, ...]) -> bool:
    """Whether the repository around a file holds its present content, and lies in these folders."""
    marker = next((f"{one}/.git" for one in ancestors(path, "/") if os.path.lexists(f"{one}/.git")), None)
    if marker is None:
        return False
    own = pointed_to(marker) or marker
    repository = os.path.realpath(os.path.join(own, text_of(f"{own}/commondir").strip().replace("\0", "")))
    try:
        found = disk.contents(path, _MAX_FILE)
    except OSError:
        return False
    if found is None or not any(beneath(repository, folder) for folder in readable):
        return False
    return any(has_object(repository, blob) for blob in blob_ids(found[0]))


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


def named_paths(file: str) -> Iterator[tuple[Literal["include", "hooks", "command"], str]]:
    """The files that a file of settings includes, and the folders and programs that it makes git run."""
    for setting in _settings_in(file):
        first_word = next(iter(setting.value.removeprefix("!").split()), "").strip("'\"")
        if setting.name in ("include.path", "includeif.*.path") and setting.value:
            yield "include", os.path.expanduser(setting.value)
        elif setting.name in ("core.hookspath", "init.templatedir") and setting.value:
            yield "hooks", os.path.expanduser(setting.value)
        elif _COMMANDS.fullmatch(setting.name) and "/" in first_word:
            yield "command", os.path.expanduser(first_word)


def _settings_in(file: str) -> Iterator[Setting]:
    """Git stops at the first line that it cannot read, too."""
    with contextlib.suppress(ValueError):
        yield from gitconfig.settings(os.fsencode(text_of(file)))


async def settings(folder: str) -> dict[str, str]:
    """Variables that give git the person's name and address, and nothing else of their configuration."""
    # Housekeeping would drop the worktrees that it cannot see, and be killed as the command ends.
    pairs = [("gc.auto", "0"), ("maintenance.auto", "false"), *await _identity(folder).get()]
    # An autorun file gets its name just after git has written it, which moves its change time.
    pairs.append(("core.trustctime", "false"))
    variables = {"GIT_CONFIG_COUNT": str(len(pairs)), "GIT_TERMINAL_PROMPT": "0"}
    for number, (key, value) in enumerate(pairs):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


@functools.lru_cache(64)
def _identity(folder: str) -> Known[list[tuple[str, str]]]:
    return Known(functools.partial(_ask_git, folder))


def _ask_git(folder: str) -> tuple[FileStamps | None, list[tuple[str, str]]]:
    """It is asked again until it names no file that was not noted beforehand."""
    # Not from PATH, which may lead into a folder that a command can write.
    if (git := shutil.which("git", path=os.defpath)) is None:
        return None, []
    words = [git, "-C", folder, "config", "--null", "--show-origin", "--get-regexp", _ASKED]
    stamps, noted, files = FileStamps(), set[str](), set[str]()
    files.update(_usual_files(folder, stamps))
    for _ in range(_MAX_ROUNDS):
        noted |= files
        for file in files:
            stamps.note(file)
        try:
            done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            return None, []
        fields = os.fsdecode(done.stdout).split("\0")
        found = [
            (origin, *entry.partition("\n")[::2]) for origin, entry in zip(fields[::2], fields[1::2], strict=False)
        ]
        pairs = {key: os.fsencode(value).decode(errors="replace") for _, key, value in found if key.startswith("user.")}
        if not (files := {file for one in found for file in _files_of(folder, *one)} - noted):
            return stamps, list(pairs.items())
    return None, list(pairs.items())


def _usual_files(folder: str, stamps: FileStamps) -> Iterator[str]:
    """Where git looks for settings, whether or not there are any. HEAD can decide which are included."""
    yield from shared_settings_files()
    for place in (folder, *ancestors(folder, "/")):
        own = os.path.join(place, ".git")
        stamps.note_place(own)
        if os.path.isfile(own):
            stamps.note(own)
            own = pointed_to(own) or own
            yield os.path.join(own, text_of(f"{own}/commondir").strip().replace("\0", ""), "config")
        if os.path.exists(own):
            yield from (f"{own}/{name}" for name in ("config", "config.worktree", "HEAD"))
            return


def _files_of(folder: str, origin: str, key: str, value: str) -> Iterator[str]:
    """The file that holds a setting, which git names from the top of the repository, and any that it includes."""
    if origin.startswith("file:"):
        tops = (place for place in (folder, *ancestors(folder, "/")) if os.path.exists(os.path.join(place, ".git")))
        yield (file := os.path.join(next(tops, folder), origin.removeprefix("file:")))
        if not key.startswith("user."):
            yield os.path.join(os.path.dirname(file), os.path.expanduser(value))


def text_of(path: str) -> str:
    try:
        found = disk.contents(os.path.realpath(path), _MAX_FILE)
    except (OSError, ValueError):
        return ""
    return os.fsdecode(found[0]) if found else ""
