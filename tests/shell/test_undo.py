"""Undo of whatever a command did to its folders, also after the kernel was killed."""

import contextlib
import os
import signal

import pytest
import trio

import lockgate


def fill(folder):
    (folder / "src/empty").mkdir(parents=True)
    (folder / "src/main.py").write_text("print('a phrase to look for')\n")
    (folder / "run.sh").write_text("#!/bin/sh\n")
    (folder / "run.sh").chmod(0o751)
    (folder / "large").write_bytes(os.urandom(2_500_000))
    (folder / os.fsdecode(b"odd\xff\nname")).write_bytes(b"")
    (folder / "link").symlink_to("src/main.py")
    (folder / "src").chmod(0o750)


async def test_rm_rf_is_undone(open_shell, kernel, repository, picture, git):
    fill(repository)
    before, run = picture(repository), await open_shell()
    await run("rm -rf ./* .git")
    assert not (repository / "src").exists()
    undone = await kernel.undo(run.session.id)
    assert {one.outcome for one in undone} == {"restored"}
    assert picture(repository) == before
    assert "First" in git(repository, "log")
    assert await kernel.undo(run.session.id) == []


async def test_several_commands_and_writes_are_undone_in_order(open_shell, kernel, folder, picture, tmp_path):
    fill(folder)
    (tmp_path / "outside").mkdir()
    before, run = picture(folder), await open_shell()
    await run("echo more >> run.sh; mkdir -p new/deep; touch new/deep/file; mkfifo pipe; chmod 500 new/deep")
    await run.session.call("write_file", path="run.sh", content="rewritten")
    await run(f"rm -r src link run.sh; ln -s {tmp_path}/outside src; mkdir link; touch link/inner")
    assert "kept" not in {one.outcome for one in await kernel.undo(run.session.id)}
    assert picture(folder) == before and not list((tmp_path / "outside").iterdir())


async def test_what_the_person_changed_since_is_kept_unless_forced(open_shell, kernel, folder):
    (folder / "note").write_text("first")
    run = await open_shell()
    await run("echo second > note; touch new")
    (folder / "note").write_text("mine")
    outcomes = {os.path.basename(one.path): one.outcome for one in await kernel.undo(run.session.id)}
    assert outcomes == {"note": "kept", "new": "removed"} and (folder / "note").read_text() == "mine"
    await kernel.undo(run.session.id, force=True)
    assert (folder / "note").read_text() == "first"


async def test_a_folder_past_the_limit_asks_once_and_is_still_guarded(open_shell, folder):
    fill(folder)
    (folder / ".bashrc").write_text("mine")
    asked = []
    run = await open_shell("undo_mb = 1", on_ask=lambda ask: asked.append(ask) or "session")
    await run("echo planted > .bashrc; touch one")
    await run("touch two")
    assert [ask.rule for ask in asked] == ["no-undo"] and "1 MB" in asked[0].reason
    assert (folder / "two").exists() and (folder / ".bashrc").read_text() == "mine"


async def test_a_killed_kernel_leaves_nothing_unlabelled_unguarded_or_lost(
    shell_policy, folder, policy_file, state, picture, sandbox
):
    """In one sandbox the command is its session's first, and in the other it relies on the last one's copies."""
    fill(folder)
    before = picture(folder)
    policy_file.write_text(
        shell_policy(rest=f'[files.work]\npath = "{folder}"\naccess = "write"\nlabel.level = "public"')
    )

    async def run(session):
        if sandbox == "namespaces":
            await session.call("shell", command="true")
        with contextlib.suppress(Exception):
            await session.call("shell", command="rm -rf ./*; echo planted > .profile; echo out > begun; sleep 600")

    async with lockgate.start(policy_file, state) as survivor:
        async with lockgate.start(policy_file, state) as doomed, trio.open_nursery() as nursery:
            nursery.start_soon(run, await doomed.session(folder=folder, level="internal"))
            while not (folder / "begun").exists():
                await trio.sleep(0.02)
            os.kill(doomed.pid, signal.SIGKILL)
        reader = await survivor.session(folder=folder)
        assert (await reader.call("read_file", path="begun")).label.level == "internal"
        await survivor.undo()
    assert picture(folder) == before
    copies = b"".join(path.read_bytes() for path in (state / "snapshots").iterdir())
    assert len(copies) > 2_500_000 and b"a phrase to look for" not in copies and b"main.py" not in copies


async def test_what_is_restored_does_not_keep_a_label_that_was_lowered_for_its_replacement(open_shell, kernel, folder):
    (folder / "a").write_text("private")
    run = await open_shell()
    await run("echo harmless > a")
    assert (await kernel.relabel(folder / "a", level="public")).label.level == "public"
    await kernel.undo(run.session.id)
    assert ((folder / "a").read_text(), (await kernel.relabel(folder / "a")).label.level) == ("private", "internal")


async def test_what_force_replaces_is_set_aside_and_restore_is_redo(open_shell, kernel, folder, picture):
    fill(folder)
    before, run = picture(folder), await open_shell()
    await run("echo agent > run.sh; rm -r src link; mkdir new; echo agent > new/file; chmod 0 new")
    await run.session.call("write_file", path="deep/note", content="agent")
    (folder / "run.sh").write_text("mine")
    after = (folder / "new").stat().st_mode
    undone = await kernel.undo(run.session.id, force=True)
    assert picture(folder) == before
    (item,) = {one.set_aside for one in undone}
    assert "kept" not in {one.outcome for one in await kernel.restore(item)}
    assert (folder / "new").stat().st_mode == after and not (folder / "src").exists()
    (folder / "new").chmod(0o700)
    assert [(folder / name).read_text() for name in ("run.sh", "new/file", "deep/note")] == ["mine", "agent\n", "agent"]


async def test_what_was_undone_is_not_undone_again_with_the_rest(open_shell, kernel, folder):
    run = await open_shell()
    await run("echo agent > one; mkdir made; echo agent > made/two")
    (folder / "made/two").write_text("mine")
    assert [one.outcome for one in await kernel.undo(run.session.id)] == ["kept", "removed"]
    (folder / "one").write_text("mine")
    await kernel.undo(run.session.id, force=True)
    assert [path.name for path in folder.iterdir()] == ["one"]


async def test_an_edit_between_two_commands_is_where_undo_stops(open_shell, kernel, folder):
    run = await open_shell()
    await run("echo agent > note")
    (folder / "note").write_text("mine")
    await run("echo again > note")
    assert [one.outcome for one in await kernel.undo(run.session.id)] == ["kept"]
    assert (folder / "note").read_text() == "mine"


async def test_a_redacted_secret_comes_back_as_confidential(open_shell, kernel, folder):
    (folder / "a").write_text("public")
    run = await open_shell(level="confidential")
    await run("echo secret > a")
    redactor = await open_shell(level="confidential")
    await redactor("echo redacted > a")
    assert (await kernel.relabel(folder / "a", reset=True)).label.level == "internal"
    await kernel.undo(redactor.session.id)
    assert ((folder / "a").read_text(), (await kernel.relabel(folder / "a")).label.level) == (
        "secret\n",
        "confidential",
    )


@pytest.mark.parametrize("tool", ["shell", "write_file"])
@pytest.mark.parametrize(
    ("earlier", "since", "wanted"),
    [(None, None, "internal"), ("public", None, "public"), (None, "confidential", "confidential")],
)
async def test_content_gets_the_label_that_it_had_unless_the_owner_raised_it(
    open_shell, kernel, folder, tool, earlier, since, wanted
):
    (folder / "a").write_text("mine")
    await kernel.relabel(folder / "a", level=earlier)
    run = await open_shell(level="confidential")
    await (run("echo secret > a") if tool == "shell" else run.session.call(tool, path="a", content="secret"))
    await kernel.relabel(folder / "a", level=since)
    (undone,) = await kernel.undo(run.session.id)
    assert ((folder / "a").read_text(), (await kernel.relabel(folder / "a")).label.level) == ("mine", wanted)
    await kernel.restore(undone.set_aside)
    assert (await kernel.relabel(folder / "a")).label.level == "confidential"


async def test_relabelling_a_link_leaves_its_target(open_shell, kernel, folder):
    (folder / "target").write_text("text")
    await (await open_shell(level="confidential"))("ln -s target link; ln -s nowhere dangling")
    for name in ("link", "dangling"):
        done = await kernel.relabel(folder / name, level="public")
        assert (done.path, done.before.level, done.label.level) == (str(folder / name), "confidential", "public")
    assert (await kernel.relabel(folder / "target")).label.level == "internal"
    assert (await (await open_shell())("cat link")).text.startswith("text")


async def test_force_sets_aside_each_version_that_the_person_wrote_between_the_sessions(open_shell, kernel, folder):
    run = await open_shell()
    for version in ("first", "second", "third"):
        (folder / "note").write_text(version)
        await run("echo the agent > note")
    assert [one.outcome for one in await kernel.undo(run.session.id, force=True)] == ["restored"]
    items = [one.id for one in await kernel.set_aside() if one.session == run.session.id]
    kept = {file.text for id in items for file in await kernel.set_aside_files(id)}
    assert (folder / "note").read_text() == "first" and {"second", "third"} <= kept
