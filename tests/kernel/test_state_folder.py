"""A folder of the person's that is named as the state folder loses nothing."""

import pytest

import lockgate


@pytest.mark.parametrize("name", ["programs", "snapshots"])
async def test_a_folder_that_lockgate_would_sweep_is_refused(start, state, name):
    (mine := state / name / "mine").mkdir(parents=True)
    with pytest.raises(lockgate.UsageError, match=f"would delete what is in {name}/"):
        await start("")
    assert sorted(state.rglob("*")) == [mine.parent, mine]


async def test_other_files_there_outlast_a_command_a_forgetting_and_a_restart(start, state, folder):
    (state / "keys").mkdir(parents=True)
    mine = [state / "notes.txt", state / "keys/house"]
    for path in mine:
        path.write_text("mine")
    session = await (kernel := await start()).session(["write:.", "use:shell"], folder=folder)
    assert not (await session.call("shell", command="echo a > a")).error
    await kernel.forget(session.id)

    assert (state / "programs").is_dir() and len(await (await start()).sessions()) == 1
    assert [path.read_text() for path in mine] == ["mine", "mine"]
