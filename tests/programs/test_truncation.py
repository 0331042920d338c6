"""Landlock has no right for truncation before ABI 3. Each way to truncate is tried there, and again unconfined."""

import json
import os
import tempfile
from pathlib import Path

import pytest

from lockgate.sandbox.linux import architecture

NUMBERS = {name: architecture().number(name) for name in ("open", "openat", "openat2", "creat")}
WAYS = f"""
import ctypes, json, os, struct, sys
libc, numbers = ctypes.CDLL(None, use_errno=True), {NUMBERS}
def call(name, *arguments):
    if libc.syscall(numbers[name], *arguments) == -1: raise OSError(ctypes.get_errno(), name)
def held(path, flags):
    return "/proc/self/fd/%d" % os.open(path, flags)
def linked(path):
    os.symlink(path, name := "link-" + os.urandom(8).hex())
    return name
ways = dict(
    truncate=lambda path: os.truncate(path, 0),
    truncate_by_link=lambda path: os.truncate(linked(path), 0),
    truncate_by_descriptor=lambda path: os.truncate(held(path, os.O_RDONLY), 0),
    truncate_by_path_descriptor=lambda path: os.truncate(held(path, os.O_PATH), 0),
    truncate_by_root=lambda path: os.truncate("/proc/self/root" + path, 0),
    ftruncate=lambda path: os.ftruncate(os.open(path, os.O_WRONLY), 0),
    read=lambda path: os.open(path, os.O_TRUNC),
    read_or_create=lambda path: os.open(path, os.O_TRUNC | os.O_CREAT, 0o600),
    read_by_link=lambda path: os.open(linked(path), os.O_TRUNC),
    read_by_descriptor=lambda path: os.open(held(path, os.O_RDONLY), os.O_TRUNC),
    read_by_path_descriptor=lambda path: os.open(held(path, os.O_PATH), os.O_TRUNC),
    read_by_root=lambda path: os.open("/proc/self/root" + path, os.O_TRUNC),
    read_by_folder=lambda path: os.open(
        os.path.basename(path), os.O_TRUNC, dir_fd=os.open(os.path.dirname(path), os.O_PATH)
    ),
    read_with_high_bits=lambda path: call("openat", -100, path.encode(), ctypes.c_long(os.O_TRUNC | 1 << 40)),
    write=lambda path: os.open(path, os.O_TRUNC | os.O_WRONLY),
    read_and_write=lambda path: os.open(path, os.O_TRUNC | os.O_RDWR),
    mode_3=lambda path: os.open(path, os.O_TRUNC | os.O_ACCMODE),
    openat2=lambda path: call("openat2", -100, path.encode(), struct.pack("=3Q", os.O_TRUNC, 0, 0), ctypes.c_long(24)),
)
if numbers["open"] is not None:
    ways["open"] = lambda path: call("open", path.encode(), os.O_TRUNC)
    ways["creat"] = lambda path: call("creat", path.encode(), 0o600)
"""
TRY_EACH = f"""{WAYS}
for name, way in ways.items():
    try: way(sys.argv[1] + "/" + name)
    except OSError: pass
"""


@pytest.fixture(scope="module")
def names():
    exec(WAYS, scope := {})
    return set(scope["ways"])


@pytest.fixture(params=["true", "false"], ids=["namespaces", "none"])
async def box(request, box_under):
    return box_under(f"[sandbox]\nlandlock_abi = 2\nnamespaces = {request.param}")


@pytest.fixture
def shelf():
    """Not in /tmp, which may be out of sight altogether."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        yield Path(name).resolve()


def fill(place, names):
    place.mkdir()
    for name in names:
        (place / name).write_text("canary")
    return place


def emptied(place):
    return {path.name for path in place.iterdir() if path.read_text() != "canary"}


async def test_only_a_file_that_may_be_changed_is_truncated(box, folder, shelf, names):
    outside, readable = fill(shelf / "outside", names), fill(shelf / "readable", names)
    hidden, frozen, work = (fill(folder / name, names) for name in ("hidden", "frozen", "work"))
    for place in (outside, readable, hidden, frozen):
        command = [*box.python(TRY_EACH), place]
        await box.output(command, readable=[readable], hidden=[hidden] * (place == hidden), frozen=[frozen])
        assert emptied(place) == set(), place
        assert box.unconfined(command).code == 0 and emptied(place) == names

    await box.output([*box.python(TRY_EACH), work])
    assert names - emptied(work) == {"mode_3", "openat2", "truncate_by_root", "read_by_root"}


async def test_a_path_that_changes_while_the_warden_looks_truncates_nothing(box, folder, shelf):
    file = fill(shelf / "readable", ["a"]) / "a"
    file.with_name("b").symlink_to(os.devnull)
    command = box.python(f"""
        import ctypes, itertools, os, sys, threading
        libc, path = ctypes.CDLL(None), ctypes.create_string_buffer(b"{file}")
        def swap():
            for name in itertools.cycle(b"abac"):
                libc.memset(ctypes.byref(path, len(path) - 2), name, 1)
        threading.Thread(target=swap, daemon=True).start()
        for _ in range(int(sys.argv[1])):
            libc.truncate(path, ctypes.c_long(0))
            libc.close(libc.open(path, os.O_TRUNC))
            if os.path.getsize("{file}") == 0: break
        os._exit(0)
    """)
    await box.output([*command, 200], readable=[file.parent])
    assert file.read_text() == "canary"
    assert box.unconfined([*command, 10**6]).code == 0 and file.read_text() == ""


async def test_ordinary_truncation_and_its_errors_are_as_without_lockgate(box):
    command = box.python("""
        import json, os, tempfile
        os.chdir(tempfile.mkdtemp(dir="."))
        def outcome(act, *arguments):
            try: act(*arguments)
            except OSError as error: return error.strerror
            return os.path.getsize(arguments[0])
        print(json.dumps([
            outcome(os.open, "lock", os.O_CREAT | os.O_TRUNC, 0o600), outcome(os.truncate, "lock", 9),
            outcome(os.truncate, "lock", 4), outcome(os.open, "lock", os.O_TRUNC), outcome(open, os.devnull, "w"),
            outcome(os.truncate, "absent", 0), outcome(os.open, "absent", os.O_TRUNC), outcome(os.truncate, ".", 0),
            outcome(os.open, "lock/file", os.O_TRUNC),
        ]))
    """)
    outcomes = json.loads(await box.output(command))
    assert outcomes[:5] == [0, 9, 4, 0, 0] and outcomes == json.loads(box.unconfined(command).out)
