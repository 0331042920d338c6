"""The working folder, and a call's own time limit."""

import pytest


@pytest.mark.parametrize("sandbox", ["landlock-2"])
async def test_the_working_folder_carries_over_and_a_held_call_keeps_its_own(open_shell, kernel, folder, site):
    run = await open_shell(f'hosts = ["{site.host}"]')
    assert (await run("mkdir -p a/b; cd a; exec > log; false")).text == "[Exit status 1]\n[Working folder: a]"
    held = (await run(f"curl -sf {site.serve('/', 'hello')} > got && cd b")).held
    assert (await run("cd ..; pwd")).text == f"{folder}\n[Exit status 0]"
    await kernel.answer(held, "once")
    assert ((folder / "a/got").read_text(), (folder / "a/log").read_text()) == ("hello", "")
    (folder / "a/b").rmdir()
    assert "No such file" in (await run("touch misplaced")).text and not (folder / "misplaced").exists()
    assert "outside the granted folders" in (await run("cd")).text
    assert (await run("pwd")).text.startswith(f"{folder}\n")


@pytest.mark.parametrize("sandbox", ["landlock-2"])
async def test_a_call_sets_its_own_time_limit_up_to_the_policys_maximum(open_shell):
    session = (await open_shell("max_seconds = 400")).session
    assert "longer than 1 s" in (await session.call("shell", command="sleep 600", seconds=1)).text
    assert not (await session.call("shell", command="true", seconds=400)).error
    assert "at most 400 s" in (await session.call("shell", command="true", seconds=401)).text


@pytest.mark.parametrize("sandbox", ["landlock-2"])
async def test_a_plugin_runs_its_command_only_as_it_was_shown(plugin, shell_policy, folder):
    source = """
        from lockgate.workers import tool
        from lockgate.workers.shell import ShellCommand

        @tool
        def build(command: ShellCommand, lasting: bool) -> str:
            \"""Build.\"""
            return (command.run_in("", 0, background=True) if lasting else command.run()).head.decode()
    """
    call = await plugin(source, shell_policy())
    assert (await call("build", command="touch made", lasting=True)).error and not (folder / "made").exists()
    assert (await call("build", command="echo built", lasting=False)).text == "built\n"
