"""Confines a Python worker: every layer is in force when `confine` returns, and it raises otherwise.

Descriptors and memory that the process already holds are the caller's to clear: no layer revokes them.
"""

import ctypes.util
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from lockgate.sandbox import bpf, landlock, privileges, seccomp, worker_rules
from lockgate.sandbox.dumps import forbid_dumps
from lockgate.sandbox.errors import Unconfinable, required
from lockgate.sandbox.limits import Limits, apply_limits, share_one_heap
from lockgate.sandbox.linux import architecture


@dataclass(frozen=True)
class Profile:
    """The part of confinement that is worked out once for many workers. It holds no descriptor."""

    abi: int
    paths: tuple[landlock.PathRule, ...]
    program: bytes


def check_host() -> int:
    """The host's Landlock ABI, or Unconfinable with the cause and the way out."""
    abi = landlock.host_abi()
    seccomp.check_available()
    return abi


def prepare(readable: Sequence[str], max_abi: int | None = None) -> Profile:
    """A profile that reads these paths and writes /dev/null. `max_abi` imitates an older host.

    Call it in the process that will be confined, or in one that it is forked from.
    """
    abi = check_host() if max_abi is None else min(check_host(), max_abi)
    if abi < 1:
        raise Unconfinable(f"the Landlock ABI cannot be capped at {max_abi}: the lowest is 1")
    with required("find a path that workers must read"):
        resolved = [os.path.realpath(path, strict=True) for path in _absolute(readable)]
    share_one_heap()
    paths = (*_reading(resolved), landlock.PathRule(os.devnull, landlock.READ_FILE | landlock.WRITE_FILE))
    return Profile(abi, paths, bpf.assemble(worker_rules.RULES, worker_rules.DEFAULT, architecture()))


def confine(profile: Profile, extra_readable: Sequence[str], limits: Limits) -> None:
    """Confine this process for good. After Unconfinable it is partly confined, and must end."""
    if len(sys._current_frames()) > 1:
        raise Unconfinable("cannot confine a process with several threads: Landlock would bind only one")
    forbid_dumps()
    with required("set resource limits"):
        apply_limits(limits)
    with required("give up privileges"):
        privileges.forbid_new_privileges()
        privileges.drop_capabilities()
    with required("restrict file access"):
        landlock.restrict(profile.abi, (*profile.paths, *_reading(_absolute(extra_readable))))
    with required("filter system calls"):
        seccomp.install(profile.program)
    ctypes.util.find_library = _find_no_library


def _find_no_library(name: str) -> str | None:
    """The real search runs ldconfig, then gcc with a temporary file, and raises when it cannot make one.

    trio searches as it is imported. None is the usual answer on a host without those programs.
    """
    return None


def _absolute(paths: Sequence[str]) -> Sequence[str]:
    # A lone string is a sequence too, and its first character would grant the root.
    if isinstance(paths, str) or not all(os.path.isabs(path) and "\0" not in path for path in paths):
        raise Unconfinable(f"readable paths must be a list of absolute paths: {paths!r}")
    return paths


def _reading(paths: Sequence[str]) -> list[landlock.PathRule]:
    return [landlock.PathRule(path, landlock.READ) for path in paths]
