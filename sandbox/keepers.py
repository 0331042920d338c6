"""Confines a keeper, and the warden that opens and changes files for it. Neither has a network or can start a process.

A keeper may open Lockgate's code and nothing else: Landlock cannot leave a secret file out of a folder, so it gets no
folder. Its warden may read anywhere, since git's settings and the PATH lead anywhere, and may write only for an undo.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from lockgate.sandbox import bpf, confinement, landlock, privileges, seccomp, worker_rules
from lockgate.sandbox.bpf import Rule
from lockgate.sandbox.confinement import Profile
from lockgate.sandbox.errors import required
from lockgate.sandbox.limits import apply_program_limits
from lockgate.sandbox.linux import architecture
from lockgate.sandbox.paths import runtime_paths
from lockgate.sandbox.programs.access import WRITING

MEMORY_BYTES = 4 * 1024**3
CPU_SECONDS = 86_400
_CAP_DAC_READ_SEARCH = 1 << 2
"""Under root, a keeper must see the entries of a folder that its warden can open. Landlock still decides each open."""

_WATCHING = Rule(("inotify_init1", "inotify_add_watch", "statfs"), "learning which files may have changed")
_KEEPER = (_WATCHING, Rule(("recvmsg",), "taking the descriptors that its warden passes"))
_WARDEN = (
    _WATCHING,
    Rule(("openat", "openat2"), "opening a path and following no link"),
    Rule(("sendmsg",), "passing descriptors; it can make no socket that takes an address"),
    Rule(("flock",), "waiting for a journal to be finished"),
)
_CHANGING = Rule(
    ("mkdirat", "symlinkat", "unlinkat", "renameat", "renameat2", "chmod", "fchmodat", "fchmod", "fchown", "utimensat"),
    "putting files back",
)


@dataclass(frozen=True)
class Profiles:
    keeper: Profile
    reading_warden: Profile
    writing_warden: Profile

    @classmethod
    def prepare(cls, max_abi: int | None) -> Self:
        worker = confinement.prepare(runtime_paths(), max_abi)

        def profile(rules: Sequence[Rule], paths: Sequence[landlock.PathRule]) -> Profile:
            program = bpf.assemble((*rules, *worker_rules.RULES), worker_rules.DEFAULT, architecture())
            return replace(worker, paths=tuple(paths), program=program)

        return cls(
            profile(_KEEPER, worker.paths),
            profile(_WARDEN, [landlock.PathRule("/", landlock.READ)]),
            profile((*_WARDEN, _CHANGING), [landlock.PathRule("/", WRITING & ~landlock.EXECUTE)]),
        )

    def confine_keeper(self, warden: int) -> None:
        with required("give up privileges"):
            privileges.drop_capabilities(keeping=_CAP_DAC_READ_SEARCH)
        privileges.die_with_parent(warden)
        _confine(self.keeper)

    def confine_warden(self, *, writes: bool) -> None:
        _confine(self.writing_warden if writes else self.reading_warden)


def _confine(profile: Profile) -> None:
    with required("confine a keeper"):
        os.chdir("/")
        apply_program_limits(MEMORY_BYTES, CPU_SECONDS, file_bytes=2**62)
        privileges.forbid_new_privileges()
        landlock.restrict(profile.abi, profile.paths)
        seccomp.install(profile.program)
