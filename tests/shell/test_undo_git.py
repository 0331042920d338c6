"""Undo takes a repository back whole or leaves it whole. Git itself is the judge."""

import subprocess

import pytest

COMMIT = "git -c user.name=Agent -c user.email=agent@example.com commit -qm"
AGENT = f"echo b > b && git add b && {COMMIT} Agent"


@pytest.fixture
def sandbox():
    """Undo is the same in both."""
    return "landlock-2"


@pytest.fixture
async def run(open_shell):
    shell = await open_shell()

    async def run(command):
        assert "[Exit status 0]" in (text := (await shell(command)).text), text

    run.session = shell.session
    return run


@pytest.fixture
def undo(run, kernel, folder):
    """Gives the reason for each path that was kept, once every repository in the folder has been checked."""

    async def undo(force=False):
        undone = await kernel.undo(run.session.id, force=force)
        for pointer in folder.rglob(".git"):
            checked = subprocess.run(["git", "fsck", "--no-dangling"], cwd=pointer.parent, capture_output=True)
            assert checked.returncode == 0, checked
        return {one.path.removeprefix(f"{folder}/"): one.reason for one in undone if one.outcome == "kept"}

    return undo


def subjects(git, folder, *words):
    return git(folder, "log", "--format=%s", *words).split()


async def test_a_commit_is_undone_though_the_person_looked_at_it(run, undo, repository, git, kernel):
    await run(AGENT)
    (repository / "a.txt").touch()
    git(repository, "status")
    await run(f"echo c > c && git add c && {COMMIT} Again")
    (repository / "a.txt").touch()
    git(repository, "status")
    assert await undo() == {}
    assert (subjects(git, repository), git(repository, "status", "-s")) == (["First"], "")
    assert "kept" not in {one.outcome for one in await kernel.restore((await kernel.set_aside())[-1].id)}
    assert (subjects(git, repository), git(repository, "status", "-s")) == (["Again", "Agent", "First"], "")


async def test_what_the_session_staged_is_unstaged_though_the_person_looked_at_it(run, undo, repository, git):
    await run("echo b > b && git add b")
    (repository / "a.txt").touch()
    git(repository, "status")
    assert await undo() == {} and git(repository, "status", "-s") == ""


@pytest.mark.parametrize("force", [False, True])
async def test_a_commit_on_top_keeps_the_repository_as_it_is(run, undo, repository, git, picture, force):
    await run(AGENT)
    git(repository, "commit", "-qm", "Mine", "--allow-empty")
    before = picture(repository / ".git")
    kept = await undo(force)
    assert list(kept) == [".git"] and "worked in" in kept[".git"]
    assert before.items() <= picture(repository / ".git").items() and not (repository / "b").exists()
    assert subjects(git, repository, "--glob=refs/lockgate") == ["First"] and "refs/lockgate" in kept[".git"]


async def test_a_branch_that_the_person_made_keeps_its_objects(run, undo, repository, git):
    await run(AGENT)
    git(repository, "branch", "mine")
    assert await undo() == {}
    assert (subjects(git, repository), git(repository, "show", "mine:b")) == (["First"], "b\n")


@pytest.mark.parametrize("then", [("add", "a.txt"), ("commit", "-qm", "Mine")])
async def test_what_the_person_staged_or_committed_stays_in_the_index(run, undo, repository, git, then):
    await run("echo b > b && git add b")
    (repository / "a.txt").write_text("mine\n")
    git(repository, *then)
    before = git(repository, "ls-files", "-s")
    assert list(await undo()) == [".git"]
    assert git(repository, "ls-files", "-s") == before


async def test_nothing_is_put_back_that_names_a_pruned_object(run, undo, repository, git):
    (repository / "a.txt").write_text("staged and never committed\n")
    git(repository, "add", "a.txt")
    await run("git rm -qf --cached a.txt")
    git(repository, "prune")
    assert "removed objects" in (await undo())[".git"]


async def test_objects_that_the_command_pruned_come_back(run, undo, repository, git):
    git(repository, "commit", "-qm", "Packed", "--allow-empty")
    git(repository, "gc", "-q")
    git(repository, "commit", "-qm", "Loose", "--allow-empty")
    await run("git reset -q HEAD~2 && git reflog expire --expire=now --all && git gc -q --prune=now")
    assert await undo() == {}
    assert subjects(git, repository) == ["Loose", "Packed", "First"]


async def test_objects_that_the_command_spoilt_or_faked_are_mended(run, undo, repository):
    await run(f"for f in .git/objects/??/*; do rm -f $f; echo x > $f; done; echo x > $(dirname $f)/{'0' * 38}")
    assert await undo() == {}


async def test_a_redo_does_not_drop_a_later_commit(run, undo, repository, git, kernel):
    await run(AGENT)
    await undo()
    git(repository, "commit", "-qm", "Mine", "--allow-empty")
    redone = await kernel.restore((await kernel.set_aside())[-1].id)
    assert [one.path for one in redone if one.outcome == "kept"] == [f"{repository}/.git"]
    assert subjects(git, repository) == ["Mine", "First"] and (repository / "b").exists()
    assert subjects(git, repository, "--glob=refs/lockgate") == ["Agent", "First"]


async def test_a_folder_of_objects_that_is_no_repository_is_undone_like_any_other(run, undo, folder):
    for name in ("objects", "refs"):
        (folder / name).mkdir()
    await run("touch objects/chair refs/table")
    assert await undo() == {} and not list(folder.glob("*/*"))


MADE = {
    "init": f"git init -q new && cd new && {AGENT}",
    "clone": "git clone -q . new",
    "worktree": f"git worktree add -q new && cd new && {AGENT}",
    "submodule": "git -c protocol.file.allow=always submodule -q add ./ new",
}


@pytest.mark.parametrize("how", MADE)
async def test_a_repository_that_the_session_made_goes_whole(run, undo, repository, git, how):
    await run(MADE[how])
    for path in repository.glob("new/[ab]*"):
        path.touch()
    git(repository / "new", "status")
    assert await undo() == {}
    assert sorted(path.name for path in repository.iterdir()) == [".git", "a.txt"]
    assert not [*repository.glob(".git/modules"), *repository.glob(".git/worktrees")]
    assert (git(repository, "status", "-s"), git(repository, "branch")) == ("", "* main\n")


@pytest.mark.parametrize("how", MADE)
async def test_one_that_the_person_has_worked_in_stays_whole(run, undo, repository, git, picture, how):
    await run(MADE[how])
    git(repository / "new", "commit", "-qm", "Mine", "--allow-empty")
    before = picture(repository / "new")
    assert "new" in await undo(force=True)
    assert picture(repository / "new") == before
    assert (subjects(git, repository / "new")[0], git(repository / "new", "status", "-s")) == ("Mine", "")


async def test_one_that_only_gained_a_branch_stays_whole(run, undo, repository, git):
    await run("git clone -q --bare . new.git")
    git(repository / "new.git", "branch", "mine")
    assert list(await undo(force=True)) == ["new.git"]
    assert subjects(git, repository / "new.git", "mine") == ["First"]


async def test_a_repository_that_was_moved_goes_back(run, undo, folder, git, picture):
    git(folder, "init", "-q", "one")
    git(folder / "one", "commit", "-qm", "First", "--allow-empty")
    before = picture(folder)
    await run("mv one two")
    assert await undo() == {} and picture(folder) == before


async def test_a_hook_that_was_set_aside_is_restored_into_its_repository(run, repository, kernel):
    await run("echo 'exit 1' > .git/hooks/pre-commit")
    assert not (repository / ".git/hooks/pre-commit").exists()
    assert [one.outcome for one in await kernel.restore((await kernel.set_aside())[-1].id)] == ["restored"]
    assert (repository / ".git/hooks/pre-commit").read_text() == "exit 1\n"


def commit(git, folder, subject):
    git(folder, "commit", "-qm", subject, "--allow-empty")


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("last", ["rm -rf one/.git", "rm -rf one", "mv one two"])
async def test_a_repository_goes_back_to_just_after_the_persons_last_work(run, undo, folder, git, last, force):
    git(folder, "init", "-q", "one")
    commit(git, folder / "one", "First")
    await run("git -C one checkout -qb x")
    commit(git, folder / "one", "Mine")
    await run(f"(cd one && {AGENT})")
    await run(last)
    for _ in range(2):
        assert list(await undo(force)) == ["one/.git"]
        assert (subjects(git, folder / "one"), git(folder / "one", "status", "-s")) == (["Mine", "First"], "")
    assert not (folder / "two").exists()


@pytest.mark.parametrize("work", [("branch", "mine"), ("checkout", "-qb", "mine")])
@pytest.mark.parametrize("last", ["rm -rf in/new", "rm -rf in"])
async def test_so_does_one_that_the_session_made_and_removed(run, undo, repository, git, work, last):
    await run("git clone -q . in/new")
    git(repository / "in/new", *work)
    await run(last)
    assert "in/new" in await undo(force=True)
    assert (subjects(git, repository / "in/new", "mine"), git(repository / "in/new", "status", "-s")) == (["First"], "")


async def test_undoing_two_sessions_in_turn_removes_the_clone(run, undo, repository, open_shell, kernel):
    await run("git clone -q . new")
    second = await open_shell()
    assert "[Exit status 0]" in (await second(f"cd new && {AGENT}")).text
    assert "kept" not in {one.outcome for one in await kernel.undo(second.session.id)}
    assert await undo() == {} and not (repository / "new").exists()


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("then", [("commit", "-qm", "Later", "--allow-empty"), ("gc", "-q")])
async def test_commits_that_the_session_unlinked_get_a_ref_again(run, undo, repository, git, packed, then):
    git(repository, "checkout", "-qb", "other")
    commit(git, repository, "Other")
    git(repository, "checkout", "-q", "main")
    commit(git, repository, "Second")
    if packed:
        git(repository, "gc", "-q")
    await run(f"git branch -qD other && {COMMIT} Amended --amend --allow-empty")
    git(repository, *then)
    tip = git(repository, "rev-parse", "main")
    assert "refs/lockgate" in (await undo())[".git"]
    assert (subjects(git, repository, "other"), git(repository, "rev-parse", "main")) == (["Other", "First"], tip)
    assert subjects(git, repository, "--glob=refs/lockgate") == ["Second", "First"]


@pytest.mark.parametrize("how", ["clear", "drop -q 'stash@{1}'"])
async def test_stashes_come_back_to_a_repository_that_stays(run, undo, repository, git, how):
    for text in ("one", "two"):
        (repository / "a.txt").write_text(text)
        git(repository, "stash", "-q")
    stashes = git(repository, "log", "-g", "--format=%H", "stash").split()
    await run(f"git stash {how} && {AGENT}")
    commit(git, repository, "Mine")
    await undo()
    listed = git(repository, "stash", "list", "--format=%H") + git(repository, "rev-parse", "--glob=refs/lockgate")
    assert set(stashes) <= set(listed.split())


async def test_a_repository_made_anew_gains_the_history_and_hooks_of_the_old_one(run, undo, repository, git):
    (repository / ".git/hooks/post-merge").write_text("mine")
    await run("rm -rf .git")
    git(repository, "init", "-qb", "main")
    commit(git, repository, "Anew")
    assert list(await undo()) == [".git"]
    assert (subjects(git, repository), subjects(git, repository, "--glob=refs/lockgate")) == (["Anew"], ["First"])
    assert (repository / ".git/hooks/post-merge").read_text() == "mine"


@pytest.mark.parametrize("stray", ["config", "hooks/post-merge"])
async def test_a_removed_repository_comes_back_around_a_stray_file(run, undo, repository, git, stray):
    (file := repository / ".git" / stray).touch()
    commit(git, repository, "Second")
    await run(f"{COMMIT} Amended --amend --allow-empty")
    await run("rm -rf .git")
    file.parent.mkdir(parents=True)
    file.write_text("# mine\n")
    for _ in range(2):
        assert list(await undo()) == [".git"]
        assert sorted(subjects(git, repository, "--all")) == ["Amended", "First", "Second"]
    assert file.read_text() == "# mine\n"


@pytest.mark.parametrize("gone", [".git", "far.git"])
async def test_no_part_is_put_back_of_a_repository_that_another_session_removed(
    run, undo, repository, git, open_shell, kernel, gone
):
    git(repository, "clone", "-q", "--bare", ".", "far.git")
    commit(git, repository, "Second")
    git(repository, "push", "-q", "far.git", "main")
    await run(f"{AGENT} && git push -q far.git main")
    await (second := await open_shell())(f"rm -rf {gone}")
    assert gone in await undo(force=True) and not (repository / gone).exists()
    await kernel.undo(second.session.id)
    assert await undo() == {} and subjects(git, repository / gone) == ["Second", "First"]


async def test_restore_yields_what_cannot_have_its_place_in_a_repository(run, undo, repository, git, kernel):
    await run(f"git remote add far /far && {AGENT}")
    await undo()
    commit(git, repository, "Mine")
    item = (await kernel.set_aside())[-1].id
    copy = repository / f".git/lockgate/restored-{item}/config"
    assert str(copy) in {one.path for one in await kernel.restore(item)} and "/far" in copy.read_text()
    assert list(await undo()) == [] and git(repository, "remote") == ""


async def test_restore_yields_a_file_whose_folder_has_become_a_file(run, undo, folder, kernel):
    (folder / "in").mkdir()
    await run("echo b > in/b")
    await undo()
    (folder / "in").rmdir()
    (folder / "in").write_text("mine")
    await kernel.restore(item := (await kernel.set_aside())[-1].id)
    assert ((folder / "in").read_text(), (folder / f"in.restored-{item}/b").read_text()) == ("mine", "b\n")


async def test_a_table_of_commits_goes_with_a_damaged_pack(run, undo, repository):
    await run(f"{AGENT} && git gc -q && cd .git/objects/pack && chmod u+w *.pack && truncate -s 40 *.pack")
    assert await undo() == {}


async def test_staging_that_only_changes_a_mode_is_work(run, undo, repository, git):
    await run("echo b > b && git add b")
    git(repository, "update-index", "--chmod=+x", "b")
    assert list(await undo()) == [".git"] and "100755" in git(repository, "ls-files", "-s", "b")


SPOILING = {
    "damaged": "chmod u+w *.pack && echo x >> *.pack",
    "faked": "echo x > pack-a.pack && echo x > pack-a.idx",
    "half faked": "cp *.idx pack-a.idx && echo x > pack-a.pack",
    "mismatched": "cp *.idx pack-a.idx && git pack-objects --stdout < /dev/null > pack-a.pack",
    "made and damaged": "git gc -q && chmod u+w *.pack && truncate -s 40 *.pack",
}


@pytest.mark.parametrize("worked", [False, True])
@pytest.mark.parametrize("how", SPOILING)
async def test_a_pack_that_the_command_spoilt_or_faked_is_mended(run, undo, repository, git, how, worked):
    git(repository, "gc", "-q")
    await run(f"git remote add far /far && {AGENT}")
    await run(f"cd .git/objects/pack && {SPOILING[how]}")
    if worked:
        git(repository, "config", "user.name", "Me")
    assert list(await undo()) == [".git"] * worked
    assert subjects(git, repository)[-1] == "First"
