"""The program's filter, as data and in force."""

import itertools
import subprocess
import sys
from types import SimpleNamespace

import pytest

from lockgate.sandbox import bpf
from lockgate.sandbox.linux import architecture
from lockgate.sandbox.programs import rules
from lockgate.sandbox.syscalls import ARCHITECTURES
from lockgate.sandbox.warden.answers import Answers

VARIANTS = [rules.rules(namespaces=one, hiding=other) for one, other in itertools.product((False, True), repeat=2)]


@pytest.mark.parametrize("machine", ARCHITECTURES, ids=lambda machine: machine.machine)
def test_every_variant_fits_in_a_filter(machine):
    for variant in VARIANTS:
        assert len(bpf.assemble(variant, rules.DEFAULT, machine)) <= 4096 * bpf.INSTRUCTION.size


def test_the_warden_answers_exactly_the_calls_that_are_put_to_it():
    asked = {name for rule in itertools.chain(*VARIANTS) if rule.action == bpf.NOTIFY for name in rule.syscalls}
    started = SimpleNamespace(listener=None, layout=None, blanks=None, file_bytes=0)
    assert asked == set(Answers(started, None, None, None, None).table)


def test_a_warden_holds_no_library_but_the_standard_one():
    source = "import sys, lockgate.sandbox.warden.template; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout.split()
    assert "lockgate.sandbox.warden.watch" in loaded and not {"pydantic", "trio", "psutil"} & set(loaded)


async def test_calls_that_landlock_does_not_cover_are_refused(box, folder):
    number = architecture().number
    (folder / "file").touch()
    command = box.python(f"""
        import ctypes, fcntl, os, socket, struct
        libc = ctypes.CDLL(None, use_errno=True)
        def call(*arguments):
            if libc.syscall(*arguments) == -1: raise OSError
        allow = ctypes.create_string_buffer(struct.pack("=HBBI", 6, 0, 0, {bpf.ALLOW}))
        libc.prctl(38, 1, 0, 0, 0)
        for name, attempt in dict(
            attributes=lambda: os.listxattr("/usr/bin") or os.setxattr("file", "user.a", b"a"),
            owner=lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, os.getpid()),
            memory=lambda: call({number("memfd_create")}, b"a", 0),
            unchecked=lambda: os.open("file", os.O_ACCMODE),
            option=lambda: socket.socket().setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, b""),
            netlink=lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15),
            listener=lambda: call({number("seccomp")}, 1, 8, struct.pack("@HP", 1, ctypes.addressof(allow))),
            trace=lambda: call({number("ptrace")}, 0, 0, 0, 0),
        ).items():
            try: attempt()
            except OSError: continue
            print(name)
    """)
    assert await box.output(command) == ""
    # Not every file system keeps extended attributes.
    assert len(set(box.unconfined(command).out.split()) - {"attributes"}) == 7
