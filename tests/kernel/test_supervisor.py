"""Whatever a tool does to itself, the person gets one line, the next call works, and no process is left."""

import contextlib
import os
import signal
import subprocess
import sys

import psutil
import pytest
import trio

import lockgate

PLUGIN = """
import ctypes, os, signal, threading, time
from lockgate.workers import WritableFile, tool

@tool
def pid():
    "Its process number."
    return os.getpid()

@tool
def wait(note: WritableFile):
    "Say who it is, and never end."
    note.write_text(str(os.getpid()))
    time.sleep(600)

def spin():
    signal.signal(signal.SIGXCPU, signal.SIG_IGN)
    while True:
        pass

def flood():
    while True:
        os.write(1, b"x" * 65536)

def eat():
    meals = []
    while True:
        meals.append(bytearray(16 * 1024 * 1024))

def breed():
    threading.stack_size(256 * 1024)
    for _ in range(300):
        threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
    time.sleep(600)

def go_silent():
    os.closerange(0, 4)
    time.sleep(600)

def fail():
    raise ValueError("no such city")

@tool
def misbehave(how: str):
    "Go wrong."
    {
        "raise": fail,
        "exit": lambda: os._exit(7),
        "crash": lambda: ctypes.string_at(0),
        "hang": lambda: time.sleep(600),
        "spin": spin,
        "flood": flood,
        "eat": eat,
        "breed": breed,
        "go silent": go_silent,
    }[how]()
"""

FRONT_END = """
import sys, trio, lockgate

async def main(policy, state, folder):
    async with lockgate.start(policy, state) as kernel:
        await (await kernel.session(folder=folder)).call("wait", note="pid")

trio.run(main, *sys.argv[1:])
"""


@pytest.fixture
def policy(write_plugin, folder):
    return f'[files.work]\npath = "{folder}"\naccess = "write"\n' + write_plugin(PLUGIN)


async def until(condition):
    with trio.fail_after(30):
        while not condition():
            await trio.sleep(0.01)


def running(process):
    """An orphan stays a zombie where the first process of a container collects none."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def waiting_worker(folder):
    await until((folder / "pid").exists)
    return psutil.Process(int((folder / "pid").read_text()))


def descriptors_of(process):
    """The size of /proc/PID/fd is their number, which even a process that cannot be dumped shows."""
    return process.num_fds() if os.geteuid() == 0 else os.stat(f"/proc/{process.pid}/fd").st_size


@pytest.mark.parametrize(
    ("how", "limit", "words"),
    [
        ("raise", "", "no such city"),
        ("exit", "", "ended with status 7"),
        ("crash", "", "Segmentation fault"),
        ("hang", "tool_seconds = 1", "longer than 1 s"),
        ("spin", "tool_seconds = 1", "longer than 1 s"),
        ("flood", "", "printed more than"),
        ("eat", "tool_memory_mb = 256", "MemoryError"),
        ("breed", "", "more than 128 threads"),
        ("go silent", "", "was killed"),
    ],
)
async def test_a_tool_that_goes_wrong_gets_one_line_and_the_next_call_works(plugin, how, limit, words):
    call = await plugin(PLUGIN, f"[limits]\n{limit}\n")
    result = await call("misbehave", how=how)
    assert result.error and words in result.text
    assert len(result.text.splitlines()) == 1 and len(result.text) < 300
    assert not (await call("pid")).error


async def test_every_call_has_a_new_process_and_a_hundred_leak_nothing(start, policy, folder):
    kernel = await start(policy)
    session, process = await kernel.session(folder=folder), psutil.Process(kernel.pid)
    await session.call("pid")
    _, template = sorted(process.children(), key=lambda child: "--api=parts" not in child.cmdline())

    def holdings():
        return descriptors_of(process), descriptors_of(template), psutil.Process().num_fds()

    await until(lambda: len(template.children()) == 1)
    before, pids = holdings(), set()
    for _ in range(90):
        pids.add(int((await session.call("pid")).text))
    for how in ("raise", "exit", "crash", "flood", "go silent") * 2:
        assert (await session.call("misbehave", how=how)).error
    assert len(pids) == 90
    # What remains is the two templates, the session's gate and one spare.
    await until(lambda: len(process.children(recursive=True)) == 4)
    await until(lambda: all(now <= then for now, then in zip(holdings(), before, strict=True)))


async def test_an_abandoned_call_leaves_no_worker(open_session, write_plugin, folder):
    session = await open_session(write_plugin(PLUGIN))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: session.call("wait", note="pid"))
        worker = await waiting_worker(folder)
        nursery.cancel_scope.cancel()
    await until(lambda: not worker.is_running())


async def test_a_killed_template_takes_its_workers_along_and_is_replaced(open_session, write_plugin, folder):
    session = await open_session(write_plugin(PLUGIN))

    async def wait():
        result = await session.call("wait", note="pid")
        assert result.error and "was killed" in result.text

    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait)
        template = (await waiting_worker(folder)).parent()
        workers = template.children()
        template.kill()
    await until(lambda: not any(map(running, workers)))
    assert not (await session.call("pid")).error


async def test_killing_the_kernel_leaves_no_process(start, policy, folder):
    kernel = await start(policy)
    session = await kernel.session(folder=folder)

    async def wait():
        with pytest.raises(lockgate.LockgateError, match="the kernel stopped"):
            await session.call("wait", note="pid")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait)
        worker = await waiting_worker(folder)
        family = psutil.Process(kernel.pid).children(recursive=True)
        os.kill(kernel.pid, signal.SIGKILL)
    assert worker in family
    await until(lambda: not any(map(running, family)))


async def test_killing_the_front_end_leaves_no_process(policy, policy_file, state, folder):
    policy_file.write_text(policy)
    with subprocess.Popen([sys.executable, "-c", FRONT_END, policy_file, state, folder]) as front_end:
        try:
            worker = await waiting_worker(folder)
            family = psutil.Process(front_end.pid).children(recursive=True)
        finally:
            front_end.kill()
    assert worker in family
    await until(lambda: not any(map(running, family)))
