"""Each test runs twice: with namespaces, and without them at the Landlock of Ubuntu 24.04."""

import os
import subprocess
import textwrap

import pytest

SANDBOXES = {"namespaces": "", "landlock-2": "[sandbox]\nnamespaces = false\nlandlock_abi = 2"}


@pytest.fixture(scope="session")
def _has_namespaces():
    return subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode == 0


@pytest.fixture(params=SANDBOXES)
def sandbox(request, _has_namespaces):
    if request.param == "namespaces" and not _has_namespaces:
        pytest.skip("this host refuses user namespaces")
    return request.param


@pytest.fixture
def shell_policy(sandbox):
    def shell_policy(shell="", rest="", folders='"work"'):
        return (
            f"{textwrap.dedent(rest)}\n{SANDBOXES[sandbox]}\n[shell]\nfolders = [{folders}]\n{textwrap.dedent(shell)}\n"
        )

    return shell_policy


@pytest.fixture
def open_shell(open_session, shell_policy):
    """Opens a session whose shell has `folder`, and gives a function that runs a command. `.session` is the session."""

    async def open_shell(shell="", rest="", folders='"work"', **options):
        session = await open_session(shell_policy(shell, rest, folders), **options)

        async def run(command):
            return await session.call("shell", command=command)

        run.session = session
        return run

    return open_shell


@pytest.fixture
def kernel(_shared):
    return _shared


@pytest.fixture
def git():
    """Runs git unconfined, as the person would."""

    def git(folder, *words):
        environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        identity = ["-c", "user.name=Setup", "-c", "user.email=setup@example.com"]
        return subprocess.check_output(["git", *identity, *words], cwd=folder, env=environment, text=True)

    return git


@pytest.fixture
def repository(folder, git):
    git(folder, "init", "-q", "-b", "main")
    (folder / "a.txt").write_text("one\n")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "First")
    return folder


@pytest.fixture
def picture():
    """All that undo promises of a folder."""

    def picture(folder):
        return {
            str(path.relative_to(folder)): (
                path.lstat().st_mode,
                os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None,
            )
            for path in folder.rglob("*")
        }

    return picture
