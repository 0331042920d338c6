"""A program's tree is bounded, touches no other process, and ends with its block, its warden or the kernel."""

import os
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest
import trio

from lockgate.sandbox.linux import process_descriptor

DAEMONS = "(setsid sh -c 'trap \"\" TERM HUP; sleep 100 & echo $HOME; sleep 100' &); sleep 100"


def living_in(folder):
    return [one for one in psutil.process_iter(["cwd"]) if one.info["cwd"] == str(folder)]


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "100"], env={"SECRET": "canary"}, start_new_session=True) as process:
        yield process
        process.kill()


async def test_leaving_the_block_ends_daemons(box, folder):
    async with box.launch(DAEMONS) as running:
        await running.stdout.receive_some()
        assert len(living_in(folder)) >= 3
    assert living_in(folder) == []


async def test_cancelling_ends_them_too(box, folder):
    with trio.CancelScope() as scope:
        async with box.launch(DAEMONS) as running:
            await running.stdout.receive_some()
            scope.cancel()
            await running.wait()
    assert scope.cancelled_caught and living_in(folder) == []


async def test_the_end_of_the_first_process_ends_the_rest(box, folder):
    assert await box.output("setsid sleep 100 & echo done") == "done\n"
    assert living_in(folder) == []


async def test_killing_the_warden_leaves_nothing_and_spares_other_programs(box, folder):
    async with box.launch("cat", folder=None) as other:
        async with box.launch(DAEMONS) as running:
            home = (await running.stdout.receive_some()).decode().strip()
            tree = living_in(folder)
            (warden,) = {one.parent() for one in tree} - set(tree)
            assert psutil.Process() in warden.parents()
            warden.kill()
            assert "warden stopped" in (await running.wait()).offence
            assert living_in(folder) == []
        assert not os.path.exists(home)
        await other.stdin.send_all(b"alive")
        assert await other.stdout.receive_some() == b"alive"


async def test_killing_the_kernel_leaves_nothing(box, folder, tmp_path):
    (folder / ".env").write_text("secret")
    source = f"""
        import sys, trio
        sys.path.append({os.path.dirname(__file__)!r})
        from in_process import kernel_under
        from lockgate.capabilities.programs import Program
        from lockgate.kernel.programs.launch import launch

        async def main():
            kernel = kernel_under("{box.kernel.policies.path}", "{tmp_path}/state")
            async with launch(kernel, Program.model_validate_json(sys.argv[1])) as running:
                print((await running.stdout.receive_some()).decode(), end="", flush=True)
                await running.wait()

        trio.run(main)
    """
    program = box.program(DAEMONS, hidden=[folder / ".env"]).model_dump_json()
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(source), program], stdout=subprocess.PIPE) as kernel:
        home = kernel.stdout.readline().decode().strip()
        (template,) = psutil.Process(kernel.pid).children()
        ending = process_descriptor(template.pid)
        assert os.path.exists(home) and living_in(folder)
        kernel.kill()
    await trio.lowlevel.wait_readable(ending)
    os.close(ending)
    assert living_in(folder) == [] and not os.path.exists(home) and os.listdir(folder) == [".env"]


async def test_another_process_is_neither_signalled_nor_inspected(box, bystander):
    command = box.python(f"""
        import ctypes, os, resource
        pid = {bystander.pid}
        for name, attempt in dict(
            kill=lambda: os.kill(pid, 0), group=lambda: os.killpg(pid, 0),
            pidfd=lambda: os.close(ctypes.CDLL(None).syscall(434, pid, 0)),
            limits=lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
            priority=lambda: os.setpriority(os.PRIO_PROCESS, pid, 19), affinity=lambda: os.sched_getaffinity(pid),
            environ=lambda: open(f"/proc/{{pid}}/environ"), cmdline=lambda: open(f"/proc/{{pid}}/cmdline"),
            roundabout=lambda: open(f"/proc/self/../{{pid}}/status"),
            parent=lambda: open(f"/proc/{{os.getppid()}}/environ"),
        ).items():
            try: attempt()
            except OSError: continue
            print(name)
    """)
    assert await box.output(command) == ""
    assert len(box.unconfined(command).out.split()) == 10


async def test_its_warden_cannot_be_signalled(box):
    assert await box.output("kill -KILL $PPID 2> /dev/null || echo refused") == "refused\n"


async def test_signals_work_within_the_tree(box):
    out = await box.output("sleep 100 & kill $!; wait $!; echo $?; timeout 0.05 sleep 100; echo $?")
    assert out == f"{128 + signal.SIGTERM}\n124\n"


async def test_it_starts_with_nothing_but_what_it_was_given(box, monkeypatch):
    monkeypatch.setenv("KERNELS_OWN", "canary")
    out = await box.output("env; grep -E 'CapPrm|NoNewPrivs|Seccomp:' /proc/self/status; ls /proc/$$/fd")
    assert "canary" not in out
    assert out.endswith("CapPrm:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\n0\n1\n2\n")


async def test_the_process_count_is_bounded(box, folder):
    command = "for i in $(seq 20); do sleep 100 & done"
    assert (await box.run(command, processes=10)).offence == "started more than 10 processes"
    assert living_in(folder) == []
    await box.output(command, processes=30)


async def test_processes_that_have_ended_do_not_count(box):
    await box.output("for i in $(seq 30); do (/bin/true); done", processes=4)


async def test_the_memory_of_the_whole_tree_is_bounded(box):
    hog = "python -Sc 'import time; held = b\"x\" * 60_000_000; time.sleep({})'"
    await box.output(hog.format(0.25), memory_bytes=100 * 1024**2)
    ran = await box.run(f"{hog.format(100)} & {hog.format(100)}", memory_bytes=100 * 1024**2)
    assert ran.offence == "used more than 100 MB of memory"
    assert "MemoryError" in (await box.run(hog.format(0), memory_bytes=50 * 1024**2)).err


async def test_the_processor_time_of_the_whole_tree_is_bounded(box):
    ran = await box.run("while :; do timeout 0.2 yes > /dev/null; done", cpu_seconds=1)
    assert ran.offence == "used up its 1 s of processor time"


async def test_the_size_of_a_file_is_bounded(box, folder):
    ran = await box.run("exec head -c 5000 /dev/zero > big", file_bytes=1000)
    assert ran.offence == "wrote a file of more than 1,000 bytes" and (folder / "big").stat().st_size == 1000


async def test_a_length_that_the_warden_sets_is_bounded_too(box, folder):
    (folder / "hidden").touch()
    (folder / "big").touch()
    command = box.python("import os; os.truncate('big', 1000); os.truncate('big', 1001)")
    assert "too large" in (await box.run(command, file_bytes=1000, hidden=[folder / "hidden"])).err
    assert (folder / "big").stat().st_size == 1000
    assert box.unconfined(command).code == 0


async def test_memory_counts_after_the_first_thread_has_ended(box):
    command = box.python("""
        import _thread, ctypes, mmap, os, time
        def hold():
            time.sleep(0.02)
            held = mmap.mmap(-1, 60_000_000, mmap.MAP_SHARED | mmap.MAP_POPULATE)
            time.sleep(3); os._exit(0)
        _thread.start_new_thread(hold, ())
        ctypes.CDLL(None).pthread_exit(None)
    """)
    assert (await box.run(command, memory_bytes=50 * 1024**2)).offence == "used more than 50 MB of memory"
