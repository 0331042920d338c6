"""Autorun files: those that another program runs or obeys later, unasked and outside the sandbox.

A git hook is one, and so are a shell profile and an editor's tasks. This is the one place that says which paths they
have, whether or not they exist yet. The file tools and a program's warden both ask it.
"""

import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from lockgate.sandbox.programs.layout import ancestors

# A pattern matches the end of a path, or a folder anywhere along it. Case is ignored.
_NAMES = """
    .gitconfig .gitmodules .config/git .githooks .hg .jj
    .husky .huskyrc* .pre-commit-config.yaml .pre-commit-config.yml prek.toml .overcommit.yml .simple-git-hooks*
    lefthook.yml lefthook.yaml lefthook.toml lefthook.json lefthook.jsonc lefthook-local.* .lefthook* .config/lefthook*
    .envrc .direnv .config/direnv .rvmrc mise.toml mise.*.toml .mise* mise/config.toml mise/conf.d .config/mise*
    .profile .bashrc .bashrc.d .bash_profile .bash_login .bash_logout .bash_aliases .tmux.conf .ssh
    .zshrc .zshenv .zprofile .zlogin .zlogout .config/fish
    .xprofile .xinitrc .xsession .config/autostart .config/systemd .config/environment.d .local/bin
    .vscode *.code-workspace .idea .zed .helix .fleet *.sublime-project .devcontainer .devcontainer.json
    .vimrc .exrc .nvimrc .nvim.lua .lazy.lua .config/nvim .dir-locals.el .emacs*
    .mcp.json .claude .codex .cursor .gemini .windsurf .continue .roo .kiro .opencode opencode.json .aider.conf.yml
    .pdbrc .gdbinit .lldbinit .Rprofile sitecustomize.py usercustomize.py
    site-packages/*.pth site-packages/sitecustomize.py site-packages/usercustomize.py .local/lib/python*/site-packages
"""
NAMES = tuple(_NAMES.split())

_HOOKS = """
    applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit
    pre-rebase post-checkout post-merge pre-push reference-transaction pre-auto-gc post-rewrite post-index-change
    sendemail-validate fsmonitor-watchman
"""
HOOKS = tuple(_HOOKS.split())
"""A file with one of these names is guarded in any folder, since a checkout or an undo can change `core.hooksPath`."""

Kind = Literal["program", "git config", "git pointer"]
"""A pointer is a file that leads git to another folder."""

IN_A_REPOSITORY: dict[str, Kind] = {
    "hooks": "program",
    "config": "git config",
    "config.worktree": "git config",
    "commondir": "git pointer",
    "gitdir": "git pointer",
    "objects/info/alternates": "git pointer",
}
REPOSITORY_MARKS = ("head", "commondir", "objects", "refs")
MAX_LINKS = 40
"""As many as Linux follows in one path."""

_OF_GIT = re.compile(f"/({'|'.join(map(re.escape, IN_A_REPOSITORY))})(?=/|\\Z)", re.IGNORECASE)
_ON_THE_WAY_TO_ALTERNATES = re.compile(r"/objects(/info)?\Z", re.IGNORECASE)
_HOOK = re.compile(f"/(?:{'|'.join(HOOKS)})\\Z", re.IGNORECASE)
# A branch or an installed command. Only the path decides, so a file cannot become a hook without being moved.
_NOT_A_HOOK = re.compile(r"/refs/(heads|remotes|tags)/|\.git/(logs/)?refs/|/bin/[^/]+\Z")

Exists = Callable[[str], bool]


@dataclass(frozen=True)
class Role:
    """Why a path is an autorun file."""

    kind: Kind
    owner: str
    """The folder that it belongs to: a project, a home folder or a repository."""
    name: str
    """Its path from there, such as `.vscode/tasks.json` or `hooks/pre-commit`."""


@dataclass(frozen=True)
class Autorun:
    """What names alone do not show, as found by looking at the folders and at git's configuration."""

    paths: Sequence[str] = ()
    """Where links and settings lead. Each is guarded with all that is beneath it."""
    endings: Sequence[str] = ()
    """Relative paths in git's settings. They are guarded anywhere, since a repository can be made or moved."""
    waypoints: Sequence[str] = ()
    """Paths through which git reaches a repository. A link there would lead it to another."""
    allowed: Sequence[str] = ()
    """Files that a grant names."""

    def role(self, path: str, exists: Exists = os.path.lexists) -> Role | None:
        """Of a path with no link in it. `exists` can describe the folders as they are about to be."""
        if path in self.allowed:
            return None
        for match in _OF_GIT.finditer(path):
            owner, name = path[: match.start()], path[match.start() + 1 :]
            # Git copies sample hooks into each new repository, and never runs them.
            if is_repository(owner, exists, gaining=match[1]) and not re.fullmatch(r"hooks/[^/]+\.sample", name):
                return Role(IN_A_REPOSITORY[match[1].lower()], owner, name)
        if found := _outside_packages(path, exists, _whole(NAMES), _whole(tuple(self.endings))):
            name = path[found.start() + 1 :]
            return Role("git config" if name == ".gitmodules" else "program", path[: found.start()], name)
        for one in (path, *ancestors(path)) if self.paths else ():
            if one.casefold() in self._folded:
                owner = one.rpartition("/")[0]
                return Role("program", owner, path[len(owner) + 1 :])
        owner, _, name = path.rpartition("/")
        if _outside_packages(path, exists, _HOOK) and not _NOT_A_HOOK.search(path):
            return Role("program", owner, name)
        return Role("git pointer", owner, name) if name.lower() == ".git" else None

    def bars_link(self, path: str, exists: Exists = os.path.lexists) -> bool:
        """Whether a link at this path would put a file that is not guarded in the place of one that is."""
        if self.role(path, exists) is not None or path.casefold() in self._on_the_way:
            return True
        if found := _ON_THE_WAY_TO_ALTERNATES.search(path):
            return is_repository(path[: found.start()], exists, gaining="objects")
        return _outside_packages(path, exists, _begun(NAMES), _begun(tuple(self.endings))) is not None

    @functools.cached_property
    def _folded(self) -> frozenset[str]:
        return frozenset(path.casefold() for path in self.paths)

    @functools.cached_property
    def _on_the_way(self) -> frozenset[str]:
        every = (*self.paths, *self.waypoints)
        return frozenset(folder.casefold() for path in every for folder in (path, *ancestors(path)))


def is_repository(folder: str, exists: Exists = os.path.lexists, *, gaining: str = "") -> bool:
    """Git takes any folder with these names in it for a repository, or for the shared part of one.

    `gaining` is a name that the folder is about to have.
    """

    def has(name: str) -> bool:
        return name.lower() == gaining.lower() or exists(f"{folder}/{name}")

    return folder.lower().endswith("/.git") or (has("objects") and has("refs")) or (has("HEAD") and has("commondir"))


def hops(path: str, visit: Callable[[str], None] = lambda step: None) -> list[str]:
    """Each link that is met in following a path, and then where it ends. `visit` hears of each step first."""
    at, names, links = "/", path.split("/"), list[str]()
    while names and len(links) < MAX_LINKS:
        visit(step := os.path.normpath(os.path.join(at, names.pop(0))))
        try:
            target = os.readlink(step)
        except OSError:
            at = step
        else:
            links.append(step)
            at, names = "/" if os.path.isabs(target) else at, [*target.split("/"), *names]
    return links if names else [*links, at]


def by_name_alone() -> re.Pattern[str]:
    """Finds the paths that have a role whatever is on disk, and all that is in a repository's own folder."""
    outside_packages = r"(?:(?!(?-i:/(?:node_modules|site-packages)/)).)*?"
    named = rf"\A{outside_packages}{_whole(NAMES).pattern}"
    hook = rf"\A(?!.*(?-i:{_NOT_A_HOOK.pattern})){outside_packages}{_HOOK.pattern}"
    return re.compile(rf"(?is)/\.git(?:/|\Z)|{named}|{hook}")


@functools.cache
def first_names() -> re.Pattern[str]:
    """Matches the name of an entry at which one of `NAMES` or `HOOKS` could begin."""
    return re.compile(_choices(name.partition("/")[0] for name in (*NAMES, *HOOKS)), re.IGNORECASE)


def _outside_packages(path: str, exists: Exists, *patterns: re.Pattern[str]) -> re.Match[str] | None:
    matches = (pattern.search(path) for pattern in patterns)
    return next((one for one in matches if one and not _is_installed(path, one.start(), exists)), None)


def _is_installed(path: str, start: int, exists: Exists) -> bool:
    """Installing must work, and a project's packages are code that runs later whatever they are called."""
    if "/node_modules/" in path[: start + 1] or "/site-packages/" in path[: start + 1]:
        return True
    # A program can make or remove this file, so what it decides must have no role anywhere else.
    environment = path[:start].rsplit("/", 2)[0]
    return path[start:].startswith("/site-packages") and exists(f"{environment}/pyvenv.cfg")


@functools.lru_cache(16)
def _whole(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(f"/(?:{_choices(patterns)})(?=/|\\Z)", re.IGNORECASE)


@functools.lru_cache(16)
def _begun(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """Matches a path that ends part of the way through a pattern."""
    folders = (folder[1:] for pattern in patterns for folder in ancestors(f"/{pattern}"))
    return re.compile(f"/(?:{_choices(filter(None, folders))})\\Z", re.IGNORECASE)


def _choices(patterns: Iterable[str]) -> str:
    return "|".join(re.escape(pattern).replace(r"\*", "[^/]*") for pattern in sorted(set(patterns))) or "(?!)"
