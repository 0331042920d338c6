"""What a program cannot do to files. Each refusal has a control: the same command succeeds unconfined."""

import os
import tempfile
from pathlib import Path

import pytest
import trio

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.programs import Program
from lockgate.kernel.programs.tether import CannotHide

READS = ["cat {file}", "ls {folder}", "ln -s {file} l && cat l", "ln {file} h && cat h", "cat /proc/self/root{file}"]
CHANGES = [
    "echo more >> {file}",
    "python -Sc 'import os; os.truncate(\"{file}\", 1)'",
    "python -Sc 'import os; os.open(\"{file}\", os.O_RDONLY | os.O_TRUNC)'",
    'python -Sc \'import os; os.chmod("/proc/self/fd/%d" % os.open("{file}", os.O_PATH), 0o666)\'',
    "chmod 600 {file}",
    "ln -s {file} m && chmod 640 m",
    "chown $(id -u) {file}",
    "touch -d @1 {file}",
    "ln {file} hard",
    "echo new > new && mv new {file}",
    "mv {file} moved",
    "echo > {file}; rm {file}",
]


def snapshot(path):
    status = path.stat()
    return path.read_text(), status.st_mode, status.st_ctime_ns, status.st_nlink


def secret_in(folder, name="secret"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("canary")
    return folder / name


async def assert_refused(box, commands, file, **fields):
    commands = [command.format(file=file, folder=file.parent) for command in commands]
    script = "\n".join(f"({command}) > /dev/null 2>&1 && echo {number}" for number, command in enumerate(commands))
    before = snapshot(file)
    ran = await box.run(f"{script}\necho end", **fields)
    assert [commands[int(number)] for number in ran.out.split()[:-1]] == []
    assert ran.out == "end\n" and snapshot(file) == before
    box.unconfined("rm -f l h m new")
    assert box.unconfined(script).out.split() == [str(number) for number in range(len(commands))]


@pytest.fixture
def outside():
    """Not in /tmp, which may be out of sight altogether: this shows what Landlock does."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        yield Path(name).resolve()


async def test_files_outside_the_grant_are_neither_read_nor_changed(box, outside):
    commands = [command for command in READS + CHANGES if "hard" not in command and " h " not in command]
    await assert_refused(box, commands, secret_in(outside))


async def test_a_readable_folder_cannot_be_changed(box, tmp_path):
    file = secret_in(tmp_path.resolve() / "shelf")
    assert await box.output(f"cat {file}", readable=[file.parent]) == "canary"
    through_a_descriptor = "python -Sc 'import os; os.fchmod(os.open(\"{file}\", 0), 0o666)'"
    commands = ["mkdir {folder}/d", through_a_descriptor, *CHANGES]
    await assert_refused(box, commands, file, readable=[file.parent])


@pytest.mark.parametrize("inner", ["", "a/b"])
async def test_a_hidden_file_is_neither_read_nor_changed(box, folder, inner):
    file = secret_in(folder / inner)
    commands = [command for command in READS if not command.startswith("ls")]
    await assert_refused(box, [*commands, "cd {folder} && cat ./secret", *CHANGES], file, hidden=[file])


async def test_a_hidden_folder_is_neither_listed_nor_changed(box, folder):
    file = secret_in(folder / "a/hr")
    moves = ["mkdir {folder}/d", "chmod 700 {folder}", "mv a/hr hr && mv hr a", "mv a b && mv b a"]
    await assert_refused(box, [*READS, *moves, *CHANGES], file, hidden=[file.parent])


async def test_a_file_is_hidden_in_a_readable_folder_too(box, tmp_path):
    shelf = tmp_path.resolve() / "shelf"
    file, _ = secret_in(shelf), secret_in(shelf, "open")
    ran = await box.run(f"cd {shelf}; ls; cat open secret; touch new", readable=[shelf], hidden=[file])
    assert (ran.code, ran.out) == (1, "open\nsecret\ncanary")


async def test_removing_everything_leaves_what_is_hidden(box, folder):
    file, other = secret_in(folder / "a"), secret_in(folder / "b")
    await box.run("rm -rf ./*", hidden=[file])
    assert file.read_text() == "canary" and not other.parent.exists()


async def test_home_works_though_the_state_folder_is_hidden(box):
    state = Path(box.kernel.state_path)
    ran = await box.run(
        f"echo a > ~/a; chmod +x ~/a; cat ~/a; ls {state}", writable=[state.parent], hidden=[state], folder=None
    )
    assert ran.out == "a\n" and "Permission denied" in ran.err


async def test_a_hidden_file_that_is_replaced_from_outside_stays_hidden_or_ends_the_program(box, folder):
    file = secret_in(folder)
    async with box.launch("read go; cat secret", hidden=[file]) as running:
        secret_in(folder, "draft").replace(file)
        if box.namespaces:
            assert "was replaced" in (await running.wait()).offence
        else:
            await running.stdin.send_all(b"\n")
        assert await running.stdout.receive_some() == b""


async def test_what_cannot_be_hidden_is_named_and_nothing_runs(box, folder):
    file = secret_in(folder)
    os.link(file, folder / "twin")
    (folder / "link").symlink_to(file)
    for path, cause in [(file, "hard link"), (folder / "link", "by a link"), (folder / "absent", "No such file")]:
        with pytest.raises(CannotHide, match=cause) as raised:
            await box.run("touch ran", hidden=[path])
        assert raised.value.path == str(path)
    assert not (folder / "ran").exists()
    assert (await box.run("cat twin secret", hidden=[file, folder / "twin"])).out == ""


async def test_a_frozen_path_is_read_and_never_changed(box, folder):
    file = secret_in(folder / "a/shelf")
    assert await box.output(f"cat {file} && touch a/beside", frozen=[file.parent]) == "canary"
    moves = ["mkdir {folder}/d", "mv a/shelf shelf && mv shelf a", "mv a b && mv b a"]
    await assert_refused(box, [*moves, *CHANGES], file, frozen=[file.parent])


async def test_a_frozen_path_that_is_absent_stays_absent(box, folder):
    ways = ["mkdir -p a/b", "mkdir -p c/b && mv -T c a", "rmdir a; ln -s c a", "mkdir -p a && touch a/B"]
    await box.run("; ".join(ways), frozen=[folder / "a/b"])
    assert not os.path.lexists(folder / "a/b") and not os.path.lexists(folder / "a/B") and (folder / "c/b").exists()


async def test_a_frozen_file_is_not_changed_by_another_name(box, folder):
    file = secret_in(folder)
    os.link(file, folder / "twin")
    await box.run("echo x >> twin; exec 3< twin; rm twin; echo x >> /proc/self/fd/3", frozen=[file])
    assert file.read_text() == "canary" and not (folder / "twin").exists()


async def test_no_set_id_file_is_made(box, folder):
    commands = ["touch a && chmod u+s a", "python -Sc 'import os; os.open(\"b\", os.O_CREAT, 0o4755)'"]
    await assert_refused(box, commands, secret_in(folder))


async def test_only_the_listed_parts_of_etc_are_readable(box):
    await box.output("cat /etc/passwd")
    assert box.unconfined("ls /etc").code == 0
    assert "Permission denied" in (await box.run("ls /etc")).err


async def test_home_temp_and_shared_memory_are_private_and_removed(box):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as persons:
        places = f"~/a $TMPDIR/a {persons.name}.new"
        async with box.launch(f"touch {places} && echo $HOME; read go") as first:
            home = Path((await first.stdout.receive_some()).decode().strip())
            assert (home / "a").exists() and not os.path.exists(f"{persons.name}.new")
            reads = "; ".join(f"cat {path} && echo read" for path in (*places.split(), persons.name, home / "a"))
            assert (await box.run(reads)).out == ""
    # The warden removes it just after it has reported the end.
    with trio.move_on_after(30):
        while home.parent.exists():
            await trio.sleep(0.005)
    assert not home.parent.exists()


async def test_tmp_is_its_own_or_refused(box, folder):
    name = f"/tmp/{os.urandom(8).hex()}"
    assert ((await box.run_program(Program(argv=("touch", name), writable=(str(folder),)))).code == 0) == box.namespaces
    assert not os.path.exists(name)


async def test_an_awkward_home_is_removed_without_following_links(box, folder):
    file = secret_in(folder)
    home = await box.output(box.python(f"""
        import os
        os.chdir(os.environ["HOME"]); print(os.getcwd(), end=""); os.symlink("{folder}", "link")
        for _ in range(1050):
            os.mkdir("d"); os.chdir("d")
        os.chmod(os.environ["HOME"] + "/d", 0)
    """))  # fmt: skip
    while await trio.Path(home).parent.exists():
        await trio.sleep(0.01)
    assert file.exists()


async def test_a_stale_home_is_swept(box):
    stale = secret_in(Path(box.kernel.state_path) / "programs/stale/home")
    await box.output(["true"])
    assert not stale.parent.parent.exists()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"readable": ["/no/such/folder"]}, "No such file.*/no/such/folder"),
        ({"readable": ["relative"]}, "must be absolute"),
        ({"writable": ["/"]}, "cannot be granted"),
        ({"readable": ["/proc"]}, "cannot be granted"),
        ({"folder": "/no/such/folder"}, "cannot enter"),
        ({"environment": {"A": "\0"}}, "NUL"),
        ({"environment": {"A=": ""}}, "cannot be empty or hold"),
        ({"environment": {"A": "\ud800"}}, "not valid text"),
    ],
)
async def test_bad_input_gets_one_line_and_runs_nothing(box, folder, fields, cause):
    with pytest.raises(Failure, match=cause):
        await box.run(f"touch {folder}/ran", **fields)
    assert os.listdir(folder) == []


async def test_a_grant_that_has_become_a_link_is_refused(box, folder, outside):
    (folder.parent / "link").symlink_to(outside)
    with pytest.raises(Failure, match="symbolic links"):
        await box.run(["true"], writable=[folder.parent / "link"])
