"""A host that cannot confine is refused in one line, and workers read no more than they must."""

import errno
import os
import platform
import sys
from pathlib import Path

import pydantic
import pytest

import lockgate.sandbox
from lockgate.sandbox import Limits, Unconfinable, bpf, check_host, confine, prepare, runtime_paths, seccomp
from lockgate.sandbox.linux import architecture
from lockgate.sandbox.privileges import forbid_new_privileges


def refusal(act):
    with pytest.raises(Unconfinable) as caught:
        act()
    assert "\n" not in str(caught.value)
    return str(caught.value)


def break_call(name, code):
    forbid_new_privileges()
    rule = bpf.Rule((name,), "imitates a host without it", action=bpf.fail_with(code))
    seccomp.install(bpf.assemble([rule], bpf.ALLOW, architecture()))


def test_the_profile_reports_the_abi_in_force(child, max_abi):
    assert child(lambda: prepare([], max_abi).abi) == min(check_host(), max_abi or check_host())


def test_the_abi_cannot_be_capped_to_nothing():
    assert "lowest is 1" in refusal(lambda: prepare([], max_abi=0))


def test_a_seccomp_that_lacks_a_flag_is_refused_with_the_release_that_has_it(child, monkeypatch):
    def install():
        forbid_new_privileges()
        return seccomp.install_with_listener(bpf.assemble([], bpf.ALLOW, architecture()))

    assert child(install) > 2
    monkeypatch.setattr(seccomp, "_FLAG_WAIT_KILLABLE_RECV", 1 << 30)
    assert "Linux 5.19" in child(lambda: refusal(install))


def test_a_profile_holds_no_descriptor(child):
    def work():
        before = os.listdir("/proc/self/fd")
        profile = prepare(runtime_paths())
        return bool(profile.paths), os.listdir("/proc/self/fd") == before

    assert child(work) == [True, True]


@pytest.mark.parametrize(
    ("system", "machine", "way_out"),
    [
        ("Darwin", "arm64", "Linux VM"),
        ("Windows", "AMD64", "WSL2"),
        ("Linux", "riscv64", "x86-64 or AArch64"),
    ],
)
def test_another_platform_is_refused_with_the_way_out(child, system, machine, way_out):
    def work():
        platform.system, platform.machine = lambda: system, lambda: machine
        architecture.cache_clear()
        return [refusal(act) for act in (check_host, lockgate.sandbox.harden)]

    assert all(way_out in message for message in child(work))


@pytest.mark.parametrize(
    ("name", "code", "way_out"),
    [
        ("landlock_create_ruleset", errno.ENOSYS, "5.13"),
        ("landlock_create_ruleset", errno.EOPNOTSUPP, "lsm="),
        ("landlock_create_ruleset", errno.EPERM, "container"),
        ("seccomp", errno.ENOSYS, "CONFIG_SECCOMP_FILTER"),
    ],
)
def test_a_missing_feature_is_refused_with_the_way_out(child, name, code, way_out):
    def work():
        break_call(name, code)
        return refusal(check_host)

    assert way_out in child(work)


@pytest.mark.parametrize(
    "name", ["prctl", "prlimit64", "capset", "landlock_add_rule", "landlock_restrict_self", "seccomp"]
)
def test_a_failed_step_is_never_passed_over(child, name):
    def work():
        profile = prepare([])
        break_call(name, errno.EIO)
        return refusal(lambda: confine(profile, [], Limits(1 << 36, 30, 256)))

    assert os.strerror(errno.EIO) in child(work)


def covered(path):
    return any(Path(path).resolve().is_relative_to(root) for root in runtime_paths())


def test_runtime_paths_cover_the_code_that_workers_import():
    assert all(covered(module.__file__) for module in (os, pydantic, lockgate, lockgate.sandbox))
    assert all(os.path.realpath(path, strict=True) == path for path in runtime_paths())


def test_runtime_paths_leave_out_the_folders_around_the_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    checkout = Path(__file__).parents[2]
    around = (tmp_path, checkout, Path.home(), sys.prefix, "/etc/passwd", "/proc", "/dev/tty")
    assert [path for path in around if covered(path)] == []
