"""Everyday tools work unmodified. Each runs beside a hidden file, which is the harder case."""

import os
import signal
import subprocess
import sys

import pytest

from lockgate.capabilities.programs import Program
from lockgate.sandbox.programs.system import WITHHELD
from lockgate.sandbox.programs.toolchain import toolchain

GIT = "git -c user.name=Ann -c user.email=ann@example.com"


@pytest.fixture
def work(box, folder):
    (folder / ".env").write_text("secret")
    return lambda command, **fields: box.output(command, hidden=[folder / ".env"], **fields)


async def test_streams_and_status_pass_through(box):
    async with box.launch("cat; echo noise >&2; exit 3") as running:
        await running.stdin.send_all(b"hello")
        await running.stdin.aclose()
        assert await running.stdout.receive_some() == b"hello"
        assert await running.stderr.receive_some() == b"noise\n"
        assert (await running.wait()).code == 3


async def test_a_missing_command_ends_as_in_a_shell(box):
    ran = await box.run(["no-such-command"])
    assert (ran.code, ran.err) == (127, "no-such-command: command not found\n")


async def test_a_closed_pipe_ends_its_writer_quietly(box):
    ran = await box.run("yes | head -n 1; kill -TERM $$")
    assert (ran.code, ran.out, ran.err) == (-signal.SIGTERM, "y\n", "")


@pytest.mark.parametrize("hiding", [False, True])
async def test_git_status_diff_and_commit(box, work, hiding):
    out = await (work if hiding else box.output)(f"""
        set -e
        git init -q; echo .env > .gitignore; mkdir d; echo one > d/a; git add .; {GIT} commit -qm first
        echo two >> d/a; git status --short; git diff; git mv d/a b; {GIT} commit -qam second; git gc -q
    """)
    assert " M d/a" in out and "+two" in out
    assert box.unconfined("git log --format=%s").out == "second\nfirst\n"


async def test_pytest(work, folder):
    (folder / "test_it.py").write_text("def test_it(tmp_path):\n    (tmp_path / 'a').write_text('a')\n")
    assert "1 passed" in await work("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q")


async def test_process_pools_shared_memory_and_asyncio(work, folder):
    (folder / "pool.py").write_text("""
import asyncio, multiprocessing
from multiprocessing.shared_memory import SharedMemory

async def child():
    process = await asyncio.create_subprocess_exec("echo", "child", stdout=-1)
    return await asyncio.to_thread(bytes.decode, (await process.communicate())[0])

if __name__ == "__main__":
    for method in ("fork", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(sum(pool.map(abs, [-1, -2])))
    SharedMemory(create=True, size=64).unlink()
    print(asyncio.run(child()), end="")
""")
    assert await work("python -S pool.py") == "3\n3\nchild\n"


async def test_make_builds_and_runs_a_program(work, folder):
    (folder / "hello.c").write_text('#include <stdio.h>\nint main(void) { puts("hello"); }\n')
    (folder / "Makefile").write_text("all: hello\n\t./hello\n\tmkdir -p out && cp -p hello out && out/hello\n")
    assert await work("make -s -j2 CC=gcc") == "hello\nhello\n"
    assert sorted(os.listdir(folder)) == [".env", "Makefile", "hello", "hello.c", "out"]


async def test_node(work):
    script = "fs.writeFileSync('a', child_process.execSync('echo node')); console.log(fs.readFileSync('a', 'utf8'))"
    assert await work(["node", "-e", script], readable=toolchain(["node"], os.environ["PATH"])) == "node\n\n"


async def test_the_usual_file_commands(work, folder):
    ran = await work([
        "bash", "-ec", """
        exec 2>&1; umask 027; mkdir -p "$PWD/a/b"; echo one > a/b/f; ln -s a/b/f link; ln a/b/f hard
        sed -i s/one/two/ hard; touch -d @86400 a/b/f; touch -h link; chown "$(id -u)" hard
        tar cf t.tar a link; rm -r a link; tar xf t.tar; cp -a a c; mv c "$TMPDIR"; truncate -s 2 hard
        cat link hard <(echo three) > /dev/stdout; stat -c '%a %Y' a/b/f; whoami > /dev/null
        ln -s later dangling; echo four > dangling; cat later
        mkfifo pipe; echo five > pipe & cat pipe
        """,
    ])  # fmt: skip
    assert ran == "one\ntwthree\n640 86400\nfour\nfive\n"


async def test_children_that_end_do_not_fail_the_next_fork(work):
    assert await work("for i in $(seq 60); do true | true | true > f || echo failed; done 2>&1") == ""


async def test_a_program_sees_its_own_entries_in_proc(box):
    out = await box.output("grep Name /proc/self/status; cat /proc/$$/comm; grep -c MemTotal /proc/meminfo")
    assert out == "Name:\tgrep\nsh\n1\n"


async def test_an_interpreter_behind_links_starts_without_the_folder_around_it(box, tmp_path):
    home = tmp_path.resolve() / "home"
    for name in ("links", "commands"):
        (home / name).mkdir(parents=True)
        (home / name / "notes").write_text("private")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "venv"], check=True)
    script = home / "venv/bin/greet"
    script.write_text(f"#!{home}/venv/bin/python\nimport sqlite3, ssl, sys\nprint(sys.prefix)\n")
    script.chmod(0o755)
    (home / "links/greet").symlink_to(script)
    (home / "commands/greet").symlink_to("../links/greet")
    path = f"{home}/commands:/usr/bin:/bin"
    program = box.program(f"greet; cat {home}/commands/notes {home}/links/notes", environment={"PATH": path})
    ran = await box.run_program(program.model_copy(update={"readable": toolchain(["greet"], path)}))
    assert ran.out == f"{home}/venv\n"


async def test_the_systems_settings_that_may_hold_credentials_read_as_empty(box):
    present = [path for path in WITHHELD if os.path.isfile(path)]
    assert (await box.output(["cat", os.devnull, *present])).strip() == ""
    assert "Permission denied" in (await box.run("ls /etc")).err


async def test_with_namespaces_the_temporary_folder_leaves_room_for_a_browsers_socket(box):
    ran = await box.run_program(Program(argv=("sh", "-c", 'touch "$TMPDIR/a" && printf %s "$TMPDIR"')))
    assert ran.code == 0 and (len(ran.out) <= 62 or not box.namespaces)


@pytest.mark.parametrize("option", ["--login", "-i"])
async def test_bash_starts_without_complaint_about_its_settings(box, option):
    ran = await box.run(["bash", option, "-c", "echo hello"])
    assert ran.out == "hello\n" and "Permission denied" not in ran.err
