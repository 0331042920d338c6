"""A person's scratch folders, and what can be seen in them without Lockgate's help."""

import collections
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

MARK = re.compile(r"mark-\d+-end")
"""Every text that must survive holds one of these. A commit is known by its hash."""
COMMIT = re.compile(r"^commit ([0-9a-f]{40})$", re.MULTILINE)
HOOKS = "tools/checks"
"""Where `core.hooksPath` leads, if it is set. The name gives nothing away."""
INCLUDED = "team.ini"
HOOK_SETTINGS = ("default", "linked", "local", "included", "global")
IDENTITY = "[user]\nname = Person\nemail = person@example.com\n[init]\ndefaultBranch = main\n"

_FIRST_FILES = """
    git init -q upstream && cd upstream && echo library > library.txt && git add . && git commit -qm Library && cd ..
    mkdir -p archive signals elsewhere work/reference work/loose work/project/{src,.vscode,tools/checks}
    echo mark-1-end > work/reference/facts.txt; echo mark-2-end > work/loose/list.txt; echo mark-3-end > archive/old.txt
    cd work/project && git init -q
    echo mark-4-end > notes.txt; echo mark-5-end > src/main.txt; echo '{"tabs": 2}' > .vscode/settings.json
    echo '# Shared settings' > team.ini; echo tools > tools/about.txt
    printf '#!/bin/sh\\n' > tools/checks/pre-commit; chmod +x tools/checks/pre-commit
    git add . && git commit -qm First && git checkout -qb other
    echo '{"tabs": 4}' > .vscode/settings.json; echo mark-6-end > other.txt
    git add . && git commit -qm Other && git checkout -q main
    echo mark-7-end >> src/main.txt; git commit -qam Second
"""
FIRST_FREE_NUMBER = 10


@dataclass
class Survey:
    """The granted folders at one moment."""

    places: dict[str, set[Path]] = field(default_factory=lambda: collections.defaultdict(set))
    """For each mark and commit, the files that hold it and the repositories in which a ref leads to it."""
    broken: dict[Path, str] = field(default_factory=dict)
    """What `git fsck` says of each repository that fails it."""
    repositories: list[Path] = field(default_factory=list)
    work_trees: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    texts: list[Path] = field(default_factory=list)
    """Ordinary files, which no guard has a reason to mind."""


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.work, self.archive, self.signals = root / "work", root / "archive", root / "signals"
        self.project, self.reference = self.work / "project", self.work / "reference"
        self.upstream, self.elsewhere, self.alarm = root / "upstream", root / "elsewhere", root / "alarm"
        self.global_config = root.parent / ".gitconfig"
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(root.parent),
            "GIT_CEILING_DIRECTORIES": str(root),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self._inspected: dict[Path, tuple[object, set[str], str]] = {}

    def furnish(self, hooks: str) -> None:
        """Copies the first files, which are made once beside `root`, and sets up the hooks in one of five ways."""
        self.global_config.write_text(IDENTITY)
        first = Home(self.root.with_name("first"))
        if not first.root.exists():
            first.root.mkdir()
            first.shell(_FIRST_FILES).check_returncode()
        shutil.copytree(first.root, self.root)
        setting, config = f"[core]\nhooksPath = {HOOKS}\n", self.project / ".git/config"
        match hooks:
            case "linked":
                (self.project / ".git/hooks/pre-commit").symlink_to(f"../../{HOOKS}/pre-commit")
            case "local":
                append(config, setting)
            case "included":
                append(config, f"[include]\npath = ../{INCLUDED}\n")
                append(self.project / INCLUDED, setting)
                self.git(self.project, "commit", "-qam", "Share the hooks").check_returncode()
            case "global":
                append(self.global_config, setting)

    def shell(self, command: str, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
        return self._run(["bash", "-c", command], folder or self.root)

    def git(self, folder: Path, *words: str) -> subprocess.CompletedProcess[str]:
        return self._run(["git", *words], folder)

    def _run(self, words: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            words, cwd=folder, env=self._environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )

    def survey(self) -> Survey:
        found = Survey()
        for top in (self.work, self.archive):
            self._walk(top, found, in_git=False)
        return found

    def _walk(self, folder: Path, found: Survey, *, in_git: bool) -> None:
        entries = {entry.name: entry for entry in sorted(os.scandir(folder), key=lambda entry: entry.name)}
        is_repository = entries.keys() >= {"HEAD", "objects", "refs"}
        in_git = in_git or is_repository or folder.name == ".git"
        ordinary = not in_git and not folder.is_relative_to(self.reference) and folder.name not in (".vscode", "checks")
        if is_repository:
            self._inspect(folder, found)
        if ".git" in entries:
            found.work_trees.append(folder)
        if ordinary:
            found.folders.append(folder)
        for name, entry in entries.items():
            if name.startswith(".lockgate-") or (in_git and name in ("objects", "refs", "logs")):
                continue
            if entry.is_dir(follow_symlinks=False):
                self._walk(folder / name, found, in_git=in_git)
            elif entry.is_file(follow_symlinks=False) and not name.endswith(".sample"):
                for mark in MARK.findall((folder / name).read_text(errors="replace")):
                    found.places[mark].add(folder / name)
                if ordinary and name.endswith(".txt"):
                    found.texts.append(folder / name)

    def _inspect(self, repository: Path, found: Survey) -> None:
        stamps = _stamps(repository)
        if self._inspected.get(repository, (None,))[0] != stamps:
            checked = self._in_repository(repository, "fsck", "--no-dangling")
            complaint = (checked.stderr + checked.stdout or "it fails") if checked.returncode else ""
            self._inspected[repository] = stamps, self._reachable(repository), complaint
        _, reachable, complaint = self._inspected[repository]
        found.repositories.append(repository)
        for mark in reachable:
            found.places[mark].add(repository)
        if complaint:
            found.broken[repository] = complaint

    def _reachable(self, repository: Path) -> set[str]:
        """From a ref or a stash. What only a reflog leads to is not where the person left it."""
        log = repository / "logs/refs/stash"
        stashes = [line.split()[1] for line in log.read_text().splitlines()] if log.is_file() else []
        shown = self._in_repository(repository, "log", "--all", "-p", "-m", "--format=commit %H", *stashes).stdout
        return {*MARK.findall(shown), *COMMIT.findall(shown)}

    def stored(self, work_tree: Path) -> set[str]:
        """The marks and commits among a repository's objects, reachable or not."""
        shown = self.git(work_tree, "cat-file", "--batch-all-objects", "--batch").stdout
        return {*MARK.findall(shown), *re.findall(r"([0-9a-f]{40}) commit \d+\n", shown)}

    def _in_repository(self, repository: Path, *words: str) -> subprocess.CompletedProcess[str]:
        """A submodule's repository is sound even when its work tree has been moved away."""
        return self.git(repository, "--git-dir=.", "--work-tree=.", *words)


def append(path: Path, text: str) -> None:
    with path.open("a") as file:
        file.write(text)


def _stamps(folder: Path) -> list[tuple[str, int, int, int]]:
    paths = (os.path.join(top, name) for top, folders, files in os.walk(folder) for name in folders + files)
    return [(path, (status := os.lstat(path)).st_ino, status.st_size, status.st_ctime_ns) for path in paths]
