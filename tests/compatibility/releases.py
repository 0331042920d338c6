"""Installs a released Lockgate from this repository's history, to run beside today's code. It needs no network.

The kernel and its templates start with `python -E -P`, which PYTHONPATH does not reach. So a release gets a virtual
environment of its own, which borrows the third-party packages of this one.
"""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]


@dataclass(frozen=True)
class Release:
    python: Path
    """Imports the release as `lockgate`, and cannot import today's code. `-m lockgate` is its command line."""
    package: Path


def released_commits() -> list[str]:
    lines = Path(__file__).with_name("releases.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def install(commit: str, folder: Path) -> Release:
    """Raises LookupError if the checkout lacks the commit, as a shallow clone does."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    release = Release(folder / "bin/python", packages / "lockgate")
    with tempfile.TemporaryDirectory() as tree:
        _unpack(commit, tree)
        shutil.copytree(Path(tree, "src/lockgate"), release.package)
    # A plain path runs none of that folder's .pth files, so today's editable install stays out.
    # Workers may read the site-packages of each of site.PREFIXES.
    (packages / "borrowed.pth").write_text(
        f"{sysconfig.get_path('purelib')}\nimport site; site.PREFIXES.append({sys.prefix!r})\n"
    )
    # As pip does. A worker cannot write bytecode, and would compile its tools at each call.
    subprocess.run([release.python, "-I", "-m", "compileall", "-q", release.package], check=True)
    return release


def _unpack(commit: str, folder: str) -> None:
    archive = subprocess.run(["git", "-C", REPOSITORY, "archive", commit], capture_output=True)
    if archive.returncode != 0:
        reason = archive.stderr.decode(errors="replace").strip()
        raise LookupError(f"release {commit} needs a clone with its full history ({reason})")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
