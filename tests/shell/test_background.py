"""Commands that last for the session."""

import re
import subprocess

import pytest
import trio

import lockgate
from lockgate.testing import Call, Turn
from tests.shell.test_network import CLEARED

SERVER = "python3 -u -m http.server 8765 --bind 127.0.0.1"
SPAWN = (
    'import os; os.posix_spawn("/bin/true", ["98761"], {}, file_actions='
    '[(os.POSIX_SPAWN_OPEN, 5, "spawning", os.O_CREAT, 0o600), (os.POSIX_SPAWN_OPEN, 6, "pipe", os.O_RDONLY, 0)])'
)
"""Its child waits for ever between vfork and exec."""
FETCH = "curl -s --retry 9 --retry-connrefused 127.0.0.1:8765"


def on(name, command):
    """A background command that acts once a file of this name is there."""
    return f"echo ready; until [ -e {name} ]; do sleep 0.02; done; {command}"


async def begin(session, command):
    result = await session.call("shell", command=command, background=True, seconds=30)
    found = re.search(r"background as (\w+)", result.text)
    assert found, result.text
    return found[1]


async def rest_of(session, id):
    text = ""
    while "Running in the background" in (result := await session.call("shell_output", id=id, seconds=30)).text:
        text += result.text
    return text + result.text


def is_running(word):
    return subprocess.run(["pgrep", "-f", word], capture_output=True).returncode == 0


async def test_a_server_is_started_in_one_call_and_serves_the_edits_of_later_ones(open_shell):
    run, stranger = await open_shell(), await open_shell()
    id = await begin(run.session, SERVER)
    assert (await run(f"echo one > page; {FETCH}/page")).text.startswith("one")
    await run.session.call("write_file", path="page", content="two")
    assert (await run(f"{FETCH}/page")).text.startswith("two")
    assert "[Exit status 7]" in (await stranger("echo three > page; curl -s 127.0.0.1:8765")).text
    assert (await stranger.session.call("shell_output", id=id)).error
    assert (await run(f"{FETCH}/page")).text.startswith("three")
    assert (await run.session.call("shell_output", id=id)).text.count("GET /page") == 3
    stopped = await run.session.call("shell_stop", id=id)
    assert stopped.text == "[Stopped: it was told to stop.]"
    assert "[Exit status 7]" in (await run("curl -s 127.0.0.1:8765")).text


async def test_what_it_writes_is_labelled_guarded_and_undone(open_shell, kernel, folder, tmp_path, picture):
    (tmp_path / "pay").write_text("figures")
    secret = f'{CLEARED}[files.pay]\npath = "{tmp_path}/pay"\nlabel.level = "confidential"'
    run, before = await open_shell(rest=secret), picture(folder)
    id = await begin(run.session, "echo 1 > early; " + on("go", "cat go > copy; echo x > .bashrc; exit 3"))
    await run.session.call("read_file", path=f"{tmp_path}/pay")
    await run("echo 2 >> early; echo figures > go")
    text = await rest_of(run.session, id)
    assert "Exit status 3" in text and ".bashrc" in text and not (folder / ".bashrc").exists()
    reader = (await open_shell(rest=secret)).session
    assert (await reader.call("read_file", path="copy")).label.level == "confidential"
    await kernel.undo(run.session.id)
    assert picture(folder) == before


async def test_one_command_cannot_undo_the_guard_that_another_relied_on(open_shell, folder):
    run = await open_shell()
    id = await begin(run.session, "touch mine; " + on("go", "ln -s /etc store; ln -s /etc other; touch tried"))
    await run("mkdir a; echo 'gitdir: ../store' > a/.git; touch go; until [ -e tried ]; do sleep 0.02; done")
    assert "Permission denied" in await rest_of(run.session, id)
    assert (folder / "a/.git").exists() and (folder / "other").is_symlink() and not (folder / "store").is_symlink()


@pytest.mark.parametrize("sandbox", ["landlock-2"])
async def test_its_connections_follow_the_label_and_the_persons_answers(open_shell, site, tmp_path, folder):
    (tmp_path / "pay").write_text("figures")
    secret = f'{CLEARED}[files.pay]\npath = "{tmp_path}/pay"\nlabel.level = "confidential"'
    run = await open_shell(f'hosts = ["{site.host}"]', secret, on_ask=lambda ask: "session")
    url = site.serve("/", "hello")
    id = await begin(run.session, "; ".join(on(name, f"curl -s {url}; touch {name}.done") for name in "abc"))

    async def step(name):
        await run(f"touch {name}; until [ -e {name}.done ]; do sleep 0.02; done")
        return (await run.session.call("shell_output", id=id)).text

    assert "A background command cannot ask" in await step("a") and not site.requests
    await run(f"curl -s {url}")
    assert "hello" in await step("b")
    await run.session.call("read_file", path=f"{tmp_path}/pay")
    assert "is cleared only for" in await step("c") and len(site.requests) == 2


@pytest.mark.parametrize("sandbox", ["landlock-2"])
@pytest.mark.parametrize("cause", ["forget", "policy", "hidden file"])
async def test_it_ends_with_what_it_was_given(open_shell, kernel, folder, cause):
    run, word = await open_shell(), f"sleep 987{len(cause)}"
    id = await begin(run.session, f"echo ready; setsid {word} & wait")
    assert is_running(word)
    if cause == "forget":
        await kernel.forget(run.session.id)
    elif cause == "policy":
        await open_shell(folders="")
        assert "outlived its grant" in await rest_of(run.session, id)
    else:
        (folder / "id.key").write_text("private")
        await run("true")
        assert "must now be hidden" in await rest_of(run.session, id)
    assert not is_running(word)


@pytest.mark.parametrize("sandbox", ["namespaces"])
async def test_it_survives_being_stilled_as_it_forks_and_ends_with_its_kernel(shell_policy, policy_file, state, folder):
    policy_file.write_text(shell_policy(rest=f'[files.work]\npath = "{folder}"\naccess = "write"'))
    async with lockgate.start(policy_file, state) as kernel:
        session = await kernel.session(folder=folder)
        id = await begin(session, f"mkfifo pipe; echo ready; python3 -c '{SPAWN}'")
        await session.call("shell", command="until [ -e spawning ]; do sleep 0.02; done")
        await session.call("write_file", path="a", content="It is stilled for this.")
        assert "Running" in (await session.call("shell_output", id=id)).text
    assert not is_running("98761")


@pytest.mark.parametrize("sandbox", ["landlock-2"])
async def test_it_ends_when_its_task_runs_out_of_time(open_shell, kernel):
    run = await open_shell()
    await begin(run.session, "echo ready; sleep 98762")
    await kernel.session(resume=run.session.id, duration=1)
    with trio.fail_after(60):
        while is_running("sleep 98762"):
            await trio.sleep(0.1)


@pytest.mark.parametrize("sandbox", ["landlock-2"])
async def test_a_delegates_command_ends_with_the_delegate(open_shell, model, folder):
    starting = Turn(
        calls=[Call("shell", {"command": "touch began; echo ready; sleep 98764", "background": True, "seconds": 30})]
    )
    session = (await open_shell(rest=model([starting, "Done."]).route())).session
    await session.call("delegate", task="Start it", grants=["write:.", "use:shell"])
    assert (folder / "began").exists() and not is_running("sleep 98764")
