"""Plants one fault at a time in a copy of the tree, and reports the first check that catches each.

python -m fuzz.planted [NAME...]
"""

import contextlib
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Fault:
    name: str
    file: str
    sound: str
    broken: str
    checks: str
    """The tests, or the fuzzer's scenes, that ought to notice."""

    @contextlib.contextmanager
    def planted_in(self, copy: Path) -> Iterator[None]:
        source = (path := copy / self.file).read_text()
        path.write_text(source.replace(self.sound, self.broken, 1))
        try:
            yield
        finally:
            path.write_text(source)


def chosen(faults: Sequence[Fault], names: Sequence[str]) -> list[Fault]:
    """Those that are named, or all."""
    if unknown := set(names) - {fault.name for fault in faults}:
        sys.exit(f"there is no fault {min(unknown)!r}; choose from {', '.join(fault.name for fault in faults)}")
    return [fault for fault in faults if fault.name in names or not names]


_HANDLES, _PLUGIN = "capabilities/handles.py", "tests/kernel/test_misbehaving_plugin.py"
FAULTS = (
    Fault("skip-expiry", _HANDLES, "if now >= claims.expires:", "if False:", _PLUGIN),
    Fault("widen-scope", _HANDLES, "not covers(parent.scope, scope) or ", "", _PLUGIN),
    Fault("any-channel", _HANDLES, "if claims.channel != channel:", "if False:", _PLUGIN),
    Fault("no-signature", _HANDLES, "key.verify(raw", "(raw", "tests/fuzz tests/capabilities"),
    Fault(
        "drop-join",
        "workers/gate/apply.py",
        "state.terms.levels.join(history.label, label)",
        "label",
        "tests/workers/gate",
    ),
    Fault(
        "no-clearance",
        "workers/gate/decide.py",
        "levels.above(case.label.level, destination.clearance)",
        "False",
        "tests/workers/gate",
    ),
    Fault(
        "typed-author",
        "workers/gate/decide.py",
        "return spelled and not any(",
        "return spelled or False and any(",
        "tests/mail/test_stories.py",
    ),
    Fault(
        "read-then-send",
        "kernel/call.py",
        "self.read_so_far = self.context.join(self.read_so_far, label)",
        "pass",
        "tests/kernel/test_web.py",
    ),
    Fault(
        "approve-redirect",
        "workers/gate/calls/uses.py",
        'or use.hop == "same"',
        "or bool(use.hop)",
        "tests/kernel/test_web.py",
    ),
    Fault(
        "old-route",
        "kernel/requests/models.py",
        "route_for(self.context.label.level, chosen)",
        "route_for(self.context.table.levels.lowest, chosen)",
        "tests/kernel/test_release.py",
    ),
    Fault(
        "no-striking",
        "kernel/jobs.py",
        "stream.striker.feed(data, last=last)",
        "data",
        "tests/kernel/test_files.py",
    ),
    Fault(
        "follow-links",
        "sandbox/disk.py",
        "_RESOLVE_NO_SYMLINKS = 0x04",
        "_RESOLVE_NO_SYMLINKS = 0",
        "tests/kernel/test_files.py",
    ),
    Fault(
        "no-seccomp",
        "sandbox/confinement.py",
        "seccomp.install(profile.program)",
        "pass",
        "tests/sandbox/test_confinement.py",
    ),
    Fault(
        "no-chain", "capabilities/chain.py", "if row.hash != link(self.head, row):", "if False:", "tests/capabilities"
    ),
)


def main(names: list[str]) -> int:
    faults, missed = chosen(FAULTS, names), 0
    with tempfile.TemporaryDirectory() as folder:
        copy = _copy(Path(folder))
        for fault in faults:
            caught = _caught_by(copy, fault)
            missed += caught is None
            print(f"{fault.name:18}{caught or 'MISSED'}", flush=True)
    return 1 if missed else 0


def _copy(folder: Path) -> Path:
    """The tracked files, with an environment of their own, so that no fault is ever in the real tree."""
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True, text=True).stdout
    for name in filter(None, listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    subprocess.run(["make", "--silent", ".venv/.installed-test", f"PYTHON={sys.executable}"], cwd=folder, check=True)
    return folder


def _caught_by(copy: Path, fault: Fault) -> str | None:
    """A test counts only if it fails with the fault and passes without it."""
    with fault.planted_in(copy):
        failed = re.search(r"^FAILED (\S+?)(?:\[| |$)", _test(copy, *fault.checks.split()).stdout, re.MULTILINE)
    return failed[1] if failed and _test(copy, failed[1]).returncode == 0 else None


def _test(copy: Path, *checks: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([".venv/bin/pytest", "-x", "-q", *checks], cwd=copy, capture_output=True, text=True)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
