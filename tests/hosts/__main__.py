"""Runs the confinement tests as an ordinary user on Debian's own kernels, under qemu. A guest has no network."""

import argparse
import fcntl
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.hosts.debian import Archive
from tests.hosts.disk import CHECKOUT, make_disk, make_root, root_name

CACHE = CHECKOUT / ".venv-hosts"
PASSED = "The guest's command ended with status 0"
PYTEST = ["python", "-m", "pytest", "--assert=plain", "--showlocals", "--tb=short", "-ra", "--color=no"]
USUAL = """
    tests/sandbox/test_confinement.py tests/sandbox/test_filter.py tests/sandbox/test_namespaces.py
    tests/programs/test_files.py tests/programs/test_network.py tests/programs/test_terminals.py
    tests/programs/test_filter.py::test_calls_that_landlock_does_not_cover_are_refused
    tests/programs/test_processes.py::test_leaving_the_block_ends_daemons
    tests/programs/test_processes.py::test_another_process_is_neither_signalled_nor_inspected
    tests/programs/test_truncation.py::test_only_a_file_that_may_be_changed_is_truncated
    tests/programs/test_doctor.py::test_every_attempt_of_the_self_test_is_refused[true-]
    tests/shell/test_undo.py::test_rm_rf_is_undone[namespaces]
    --deselect=tests/programs/test_files.py::test_an_awkward_home_is_removed_without_following_links
"""


@dataclass(frozen=True)
class Host:
    series: str
    architecture: str
    machine: str
    board: tuple[str, ...]
    console: str

    @property
    def qemu(self) -> str:
        return f"qemu-system-{self.machine}"


_X86_64 = ("amd64", "x86_64", ("-cpu", "max"), "ttyS0")
_AARCH64 = ("arm64", "aarch64", ("-machine", "virt", "-cpu", "cortex-a72"), "ttyAMA0")
HOSTS = {"6.1": Host("6.1", *_X86_64), "6.12": Host("6.12", *_X86_64), "6.1-arm64": Host("6.1", *_AARCH64)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to pytest.", allow_abbrev=False)
    parser.add_argument("--host", action="append", choices=HOSTS, help="default: each in turn")
    options, arguments = parser.parse_known_args()
    if not any(argument.startswith("tests") for argument in arguments):
        arguments += USUAL.split()
    names = options.host or list(HOSTS)
    if sys.version_info[:2] != (3, 11):
        parser.error("the guests have Debian 12's Python, so .venv must be Python 3.11 too")
    for program in ("apt-get", *(HOSTS[name].qemu for name in names)):
        if not shutil.which(program):
            parser.error(f"{program} is missing. On Debian: sudo apt install qemu-system-x86 qemu-system-arm")
    CACHE.mkdir(exist_ok=True)
    fcntl.flock(os.open(CACHE, os.O_RDONLY), fcntl.LOCK_EX)  # a second run waits for the first
    results = {}
    for name in names:
        kernel, root = prepare(HOSTS[name])
        make_disk(root, disk := root.with_name("disk"), [*PYTEST, *arguments])
        began = time.monotonic()
        results[name] = boot(HOSTS[name], kernel, disk), time.monotonic() - began
        disk.unlink()
    for name, (passed, seconds) in results.items():
        print(f"{name}: {'passed' if passed else 'FAILED'} in {seconds:.0f} s")
    return 0 if all(passed for passed, _ in results.values()) else 1


def prepare(host: Host) -> tuple[Path, Path]:
    """Its kernel and its root folder. Each is made once, and gets its name only when it is whole."""
    folder = CACHE / host.architecture
    kernel, root, draft = folder / host.series, folder / root_name(), folder / "draft"
    for missing in (path for path in (kernel, root) if not path.exists()):
        print(f"Making {missing.relative_to(CHECKOUT)}", flush=True)
        for stale in (draft, *(old for old in folder.glob("root-*") if old != root)):
            shutil.rmtree(stale, ignore_errors=True)
        draft.mkdir(parents=True)
        archive = Archive(folder / "apt", host.architecture)
        if missing == kernel:
            archive.unpack_kernel(host.series, draft)
        else:
            make_root(archive, draft, host.machine)
        draft.rename(missing)
    return next(kernel.glob("boot/vmlinuz-*")), root


def boot(host: Host, kernel: Path, disk: Path) -> bool:
    options = f"root=/dev/nvme0n1 rw rootwait init=/init console={host.console} quiet panic=-1 mitigations=off"
    command = [
        *(host.qemu, *host.board, "-accel", "tcg", "-smp", "1", "-m", "3G", "-nic", "none"),
        # The guest's clock counts instructions, so a slow or busy machine does not make its timeouts expire.
        *("-icount", "shift=0"),
        *("-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", str(kernel), "-append", options),
        *("-drive", f"file={disk.name},format=raw,if=none,id=root,cache=unsafe", "-device", "nvme,drive=root,serial=1"),
    ]
    output = b""
    with subprocess.Popen(command, cwd=disk.parent, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as guest:
        while data := guest.stdout.read1():
            output += data
            sys.stdout.buffer.write(data)
            sys.stdout.flush()
    return PASSED in output.decode(errors="replace").splitlines()


if __name__ == "__main__":
    sys.exit(main())
