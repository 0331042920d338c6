"""What a warden does on a host or at a moment that no whole program can be given. Each runs in a child of its own."""

import os
import resource
import socket
import struct
from contextlib import suppress

import pytest

from lockgate.sandbox import Unconfinable, limits, privileges
from lockgate.sandbox.dumps import forbid_dumps
from lockgate.sandbox.linux import syscall
from lockgate.sandbox.programs import isolation
from lockgate.sandbox.warden import binding, tree
from lockgate.sandbox.warden.caller import Entry, File


def test_a_path_that_is_swapped_after_the_check_makes_no_socket_elsewhere(child, folder, monkeypatch):
    monkeypatch.chdir(folder)
    for name in ("checked", "elsewhere"):
        os.mkdir(name)
    os.symlink("elsewhere", "swapped")

    def bind():
        privileges.forbid_new_privileges()
        entry = Entry(File(os.open("checked", os.O_PATH), str(folder / "checked")), "s")
        with pytest.raises(PermissionError):
            binding.listen_at(socket.socket(socket.AF_UNIX), "swapped/s", entry)
        before = os.listdir("elsewhere")
        socket.socket(socket.AF_UNIX).bind("swapped/s")
        return before, os.listdir("elsewhere")

    assert child(bind) == [[], ["s"]]


def test_a_proc_that_hides_processes_is_refused(child):
    if not isolation.available():
        pytest.skip("this host refuses user namespaces")

    def sees():
        with suppress(Unconfinable):
            tree.require_sight()
            return True
        return False

    def under(options):
        isolation.enter()
        isolation._own_mounts()
        syscall("mount", b"proc", b"/proc", b"proc", 0, options)
        privileges.drop_capabilities()
        forbid_dumps()
        return child(sees)

    assert child(lambda: under(b"hidepid=off")) is True
    assert child(lambda: under(b"hidepid=ptraceable")) is False


def test_a_programs_ceiling_on_real_time_priority_is_set_to_zero(child, monkeypatch):
    """Most users have none to lose and cannot be given any, so the request is what is checked."""
    asked = {}

    def noted(name, process, limit, new, *old):
        asked[limit] = new
        return syscall(name, process, limit, new, *old)

    def ceiling():
        monkeypatch.setattr(limits, "syscall", noted)
        limits.apply_program_limits(2**40, 600, 2**30)
        return struct.unpack("=QQ", asked[resource.RLIMIT_RTPRIO])

    assert tuple(child(ceiling)) == (0, 0)
