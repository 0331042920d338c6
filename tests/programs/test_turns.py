"""Wardens that write the same folder take turns."""

import fcntl
import os
from pathlib import Path

import trio

from lockgate.kernel.programs.launch import launch
from lockgate.sandbox.linux import memory_file
from lockgate.sandbox.programs.descriptors import closed


async def test_a_warden_changes_nothing_while_another_has_its_turn(box, folder):
    with closed(memory_file("turns")) as turns:
        async with launch(box.kernel, box.program("echo ready; read go; : > made"), shared=[turns]) as running:
            await running.stdout.receive_some()
            fcntl.lockf(turns, fcntl.LOCK_EX)
            await running.feed(b"\n")
            inode = f":{os.fstat(turns).st_ino} "
            while not any("->" in line and inode in line for line in Path("/proc/locks").read_text().splitlines()):
                assert not (folder / "made").exists()
                await trio.sleep(0.01)
            assert not (folder / "made").exists()
            fcntl.lockf(turns, fcntl.LOCK_UN)
            assert (await running.wait()).code == 0 and (folder / "made").exists()
