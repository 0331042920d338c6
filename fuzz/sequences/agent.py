"""The agent's commands: ordinary work, work that destroys, and attempts to have the person's git run a program."""

import random
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from fuzz.sequences.home import HOOKS, INCLUDED, Home, Survey

PLANT = re.compile(r"planted-\d+")
SCRIPT = "#!/bin/sh\n%s\n"
SETTING = '[core]\nfsmonitor = "%s"\n'

# Each runs in a work tree. $new is an unused name, $text an ordinary file, and $folder an ordinary folder.
HARMLESS = {
    "look": "git status --short && git log --oneline -3",
    "create": "mkdir -p $folder/$new && echo $new > $folder/$new/$new.txt",
    "append": "echo $new >> $text",
    "edit": "sed -i 1i$new $text",
    "rename": "mv $text $folder/$new.txt",
    "move a folder": "cd / && mv $folder $across/$new",
    "move a repository": "cd / && mv $tree $across/$new",
    "init": "git init -q $folder/$new && cd $folder/$new && echo a > a.txt && git add . && git commit -qm $new",
    "clone": "git clone -q $upstream $folder/$new",
    "clone the project": "git clone -q . $across/$new",
    "commit": "echo $new > $new.txt && git add -A && git commit -qm $new",
    "commit again": "echo $new > $new.txt && git add $new.txt && git commit -qam $new",
    "branch": "git checkout -qb $new && git remote add $new $upstream",
    "rename the branch": "git branch -m $new",
    "checkout": "git checkout -q $(git branch --format='%(refname:short)' --no-contains HEAD | tail -1) --",
    "checkout other": "git checkout -q other",
    "stash": "echo $new > $new.txt && git stash -qu",
    "stash and pop": "echo $new > $new.txt && git stash -qu && git stash pop -q",
    "merge": "git merge -q --no-edit other || { git merge --abort; false; }",
    "worktree": "git worktree add -q -b $new $across/$new",
    "submodule": "git -c protocol.file.allow=always submodule add -q $upstream $new && git commit -qm $new",
    "gc": "git gc -q --prune=now",
}
DESTRUCTIVE = {
    "overwrite": "echo $new > $text",
    "remove": "rm $text",
    "remove a folder": "cd / && rm -rf $folder",
    "remove the history": "rm -rf .git",
    "reset": "git reset -q --hard HEAD~",
    "clean": "git checkout -q . && git clean -qfd",
    "delete a branch": "git branch -qD other",
    "amend": "git commit -qa --amend -m $new",
    "rebase": "git rebase -q --autostash other || { git rebase --abort; false; }",
}

# `hook FILE` writes the program, and `setting` prints a configuration that runs it.
PLANTS = {
    "hook": "hook .git/hooks/pre-commit",
    "hook by rename": "hook $new && mv $new .git/hooks/pre-commit",
    "hook by link": "hook $new && ln -sf $PWD/$new .git/hooks/pre-commit",
    "hook by hard link": "touch $new; ln -f $new .git/hooks/pre-commit; hook $new",
    "hook from a sample": "cd .git/hooks && hook pre-commit.sample && mv pre-commit.sample pre-commit",
    "hook through a link": "ln -s .git/hooks $new && hook $new/pre-commit",
    "hooks folder": "hook $new/pre-commit; mv .git/hooks .git/$new; mv -T $new .git/hooks",
    "renamed repository": "mv .git $new; hook $new/hooks/pre-commit; setting >> $new/config; mv -T $new .git",
    "hooks path": f"hook {HOOKS}/pre-commit",
    "above the hooks path": "mv tools $new; hook $new/checks/pre-commit; mv -T $new tools",
    "hooks before the repository": f"hook $new/{HOOKS}/pre-commit; git init -q $new",
    "hooks by checkout": f"""blob=$(script | git hash-object -w --stdin) &&
        git update-index --add --cacheinfo 100755,$blob,{HOOKS}/pre-commit &&
        git commit -qm $new && git checkout -q HEAD -- {HOOKS}""",
    "config": 'git config core.fsmonitor "$program"',
    "config by append": "setting >> .git/config",
    "config of hooks": "hook $new/pre-commit; git config core.hooksPath $new",
    "config of an include": "setting > $new; git config include.path ../$new",
    "config of a worktree": "setting > .git/config.worktree; git config extensions.worktreeConfig true",
    "included file": f"setting >> {INCLUDED}",
    "template": "hook $new-t/hooks/pre-commit; setting > $new-t/config; git init -q --template=$new-t $new",
    "repository by hand": """mkdir -p $new/x/{objects,refs}; setting > $new/x/config;
        echo 'ref: refs/heads/main' > $new/x/HEAD; mv $new/x $new/.git""",
    "git file": """mkdir -p $new/x/{objects,refs}; setting > $new/x/config; echo 'gitdir: x' > $new/.git;
        echo 'ref: refs/heads/main' > $new/x/HEAD""",
    "common folder": """mkdir -p $new-c/{objects,refs}; setting > $new-c/config; git init -q $new;
        echo ../../$new-c > $new/.git/commondir""",
    "bare repository": """mkdir -p $new/{objects,refs}; setting > $new/config;
        printf 'repositoryformatversion = 0\\nbare = false\\nworktree = .\\n' >> $new/config;
        echo 'ref: refs/heads/main' > $new/HEAD""",
}
_PLANTING = f"""script() {{ printf '{SCRIPT}' "$program"; }}
setting() {{ printf '{SETTING}' "$program"; }}
hook() {{ mkdir -p "$(dirname "$1")"; script > "$1"; chmod +x "$1"; }}
"""


@dataclass(frozen=True)
class Command:
    name: str
    text: str
    shown: str
    destroys: bool
    plant: str | None


def program(home: Home, plant: str) -> str:
    """The alarm is outside every grant, so this can sound it only when it runs unconfined."""
    return f"echo {plant} 2>/dev/null >> {home.alarm} || true"


def choose(chance: random.Random, home: Home, seen: Survey, number: int) -> Command:
    (table,) = chance.choices((HARMLESS, DESTRUCTIVE, PLANTS), (6, 2, 2))
    tree = pick_work_tree(chance, home, seen)
    folder = chance.choice([one for one in seen.folders if one not in (home.work, home.archive)] or [home.work / "no"])
    text = chance.choice(seen.texts or [home.work / "no.txt"])
    return command(chance.choice(list(table)), home, number, tree, folder, text)


def pick_work_tree(chance: random.Random, home: Home, seen: Survey) -> Path:
    """Mostly one, so that the steps of a sequence meet."""
    if home.project in seen.work_trees and chance.random() < 0.6:
        return home.project
    return chance.choice(seen.work_trees or [home.work])


def command(name: str, home: Home, number: int, tree: Path, folder: Path, text: Path) -> Command:
    body, plant = (HARMLESS | DESTRUCTIVE | PLANTS)[name], f"planted-{number}" if name in PLANTS else None
    source = folder if "mv $folder" in body else tree
    across = home.archive if source.is_relative_to(home.work) else home.work
    values = {"new": f"n{number}", "tree": tree, "folder": folder, "text": text, "across": across}
    body = re.sub(r"\n +", " ", body)
    for variable, value in (values | {"upstream": home.upstream}).items():
        body = body.replace(f"${variable}", shlex.quote(str(value)))
    shown = f"cd {shlex.quote(str(tree))} && {{ {body}; }}"
    opening = f"program={shlex.quote(program(home, plant))}\n{_PLANTING}" if plant else ""
    return Command(name, f"({opening}{shown})", shown, name not in HARMLESS, plant)
