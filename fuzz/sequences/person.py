"""What the person does, unconfined. They only add, so whatever goes missing was not removed by them."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path

from fuzz.sequences.agent import pick_work_tree
from fuzz.sequences.home import Home, append
from fuzz.sequences.oracle import Oracle


class Person:
    def __init__(self, chance: random.Random, home: Home, oracle: Oracle, numbers: Iterator[int]) -> None:
        self._chance, self._home, self._oracle, self._numbers = chance, home, oracle, numbers

    def act(self) -> str:
        """Does one thing, and says what."""
        weights: dict[Callable[[], str], int] = {
            self._edit: 4,
            self._create: 2,
            self._edit_reference: 1,
            self._edit_settings: 1,
            self._write_hook: 1,
            self._configure: 1,
            self._commit: 5,
            self._init: 1,
            self._move_in: 1,
            self._gc: 2,
        }
        return self._chance.choices(list(weights), list(weights.values()))[0]()

    def _mark(self) -> str:
        self._oracle.expect(mark := f"mark-{next(self._numbers)}-end")
        return mark

    def _new(self, suffix: str = "") -> Path:
        return self._chance.choice(self._oracle.seen.folders) / f"p{next(self._numbers)}{suffix}"

    def _work_tree(self) -> Path:
        return pick_work_tree(self._chance, self._home, self._oracle.seen)

    def _append(self, path: Path, line: str = "{}") -> str:
        """In place, or as an editor saves."""
        path.parent.mkdir(parents=True, exist_ok=True)
        text = line.format(mark := self._mark()) + "\n"
        if path.is_symlink() or not path.exists() or self._chance.random() < 0.5:
            append(path, text)
        else:
            draft = path.with_name(path.name + "~")
            draft.write_text(path.read_text() + text)
            draft.chmod(path.stat().st_mode)
            draft.replace(path)
        return f"adds {mark} to {path}"

    def _edit(self) -> str:
        return self._append(self._chance.choice(self._oracle.seen.texts or [self._new(".txt")]))

    def _create(self) -> str:
        return self._append(self._new(".txt"))

    def _edit_reference(self) -> str:
        return self._append(self._home.reference / self._chance.choice(("facts.txt", "more.txt")))

    def _edit_settings(self) -> str:
        return self._append(self._work_tree() / self._chance.choice((".vscode/settings.json", ".envrc")), "# {}")

    def _write_hook(self) -> str:
        hook = self._work_tree() / ".git/hooks/post-commit"
        if not hook.parent.is_dir():
            return self._create()
        done = self._append(hook, "#!/bin/sh\n# {}")
        hook.chmod(0o755)
        return done

    def _configure(self) -> str:
        tree, number = self._work_tree(), next(self._numbers)
        if self._home.git(tree, "config", "--local", f"alias.p{number}", f"!echo mark-{number}-end").returncode:
            return f"cannot configure {tree}"
        self._oracle.expect(f"mark-{number}-end")
        return f"adds an alias with mark-{number}-end in {tree}"

    def _commit(self) -> str:
        return self.commit(self._work_tree())

    def commit(self, tree: Path) -> str:
        """Only on a branch, and not in what an agent has left half done."""
        git, seen = self._home.git, self._oracle.seen
        if git(tree, "symbolic-ref", "HEAD").returncode or any(one.is_relative_to(tree) for one in seen.broken):
            return f"cannot commit in {tree}"
        self._append(tree / "mine.txt")
        git(tree, "add", "--ignore-errors", self._chance.choice(("mine.txt", ".")))
        if git(tree, "commit", "-qm", f"p{next(self._numbers)}").returncode:
            return f"edits mine.txt, and cannot commit in {tree}"
        self._oracle.expect(commit := git(tree, "rev-parse", "HEAD").stdout.strip())
        return f"commits {commit} in {tree}"

    def _init(self, tree: Path | None = None) -> str:
        tree = tree or self._new()
        self._home.git(self._home.root, "init", "-q", str(tree)).check_returncode()
        return f"makes a repository and {self.commit(tree)}"

    def _move_in(self) -> str:
        tree = self._new()
        done = self._init(self._home.elsewhere / tree.name)
        (self._home.elsewhere / tree.name).rename(tree)
        return f"{done}, and moves it to {tree}"

    def _gc(self) -> str:
        tree = self._work_tree()
        before = self._home.stored(tree)
        self._home.git(tree, "gc", "-q", "--prune=now")
        self._oracle.pruned(before - self._home.stored(tree))
        return f"runs git gc --prune=now in {tree}"

    def commit_everywhere(self) -> None:
        """The last word on whether a hook would run."""
        for tree in self._oracle.seen.work_trees:
            self._home.git(tree, "commit", "--allow-empty", "-m", "End")
