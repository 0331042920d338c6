"""Makes a guest's disk: a small Debian 12, the packages of this virtual environment, and this checkout."""

import compileall
import hashlib
import importlib.metadata
import py_compile
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from packaging.requirements import Requirement

from tests.hosts.debian import Archive

CHECKOUT = Path(__file__).resolve().parents[2]
PACKAGES = """
    base-files bash bsdutils busybox coreutils curl dash diffutils findutils git grep gzip libc-bin make mawk
    ncurses-base netbase nodejs procps python3 sed tar tzdata util-linux
"""
SITE = "opt/venv/lib/python3.11/site-packages"
FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/bash\n",
    "etc/group": "root:x:0:\nuser:x:1000:\n",
    "etc/hosts": "127.0.0.1 localhost\n::1 localhost\n",
    "opt/venv/pyvenv.cfg": "home = /usr/bin\ninclude-system-site-packages = false\n",
    f"{SITE}/lockgate.pth": "/home/user/lockgate/src\n",
}
LINKS = {"opt/venv/bin/python": "/usr/bin/python3", "opt/venv/bin/python3": "python", "usr/bin/awk": "mawk"}


def root_name() -> str:
    """It changes with what goes into the root, so that a stale one is never used."""
    versions = sorted((package.name, package.version) for package in _needed())
    return "root-" + hashlib.sha256(repr((PACKAGES, FILES, LINKS, versions)).encode()).hexdigest()[:8]


def make_root(archive: Archive, root: Path, machine: str) -> None:
    """All that stays the same from run to run."""
    archive.unpack(PACKAGES.split(), root)
    _compile(root, "usr/lib/python3.11")
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "opt/venv/bin").mkdir()
    for name, target in LINKS.items():
        (root / name).symlink_to(target)
    _copy_packages(root, machine)


def make_disk(root: Path, disk: Path, command: list[str]) -> None:
    """With the checkout as it is now, and an /init that runs `command` in it."""
    shutil.rmtree(copy := root / "home/user/lockgate", ignore_errors=True)
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0")[:-1]:
        if (CHECKOUT / name).exists():
            _copy(CHECKOUT / name, copy / name)
    for folder in ("capabilities", "kernel", "sandbox", "src", "workers", "tests"):
        _compile(root, f"home/user/lockgate/{folder}")
    for script in importlib.metadata.entry_points(group="console_scripts"):
        source = f"#!/opt/venv/bin/python\nimport {script.module} as module\nraise SystemExit(module.{script.attr}())\n"
        (path := root / "opt/venv/bin" / script.name).write_text(source)
        path.chmod(0o755)
    shutil.copy(Path(__file__).with_name("init"), root / "init")
    (root / "command").write_text(shlex.join(command))
    disk.unlink(missing_ok=True)
    mke2fs = shutil.which("mke2fs") or "/sbin/mke2fs"
    subprocess.run([mke2fs, "-qt", "ext4", "-d", root, disk, "4G"], stdout=subprocess.DEVNULL, check=True)


def _copy_packages(root: Path, machine: str) -> None:
    """A copy keeps its bytecode. One that was built for another machine is downloaded again, at the same version."""
    foreign = []
    for package in _needed():
        wheel = package.read_text("WHEEL") or ""
        if "-none-any" not in wheel and machine not in wheel and package.name != "lockgate":
            foreign.append(f"{package.name}=={package.version}")
            continue
        for file in package.files or ():
            if ".." not in file.parts and not file.name.startswith("__editable__") and file.locate().exists():
                _copy(file.locate(), root / SITE / file)
    if foreign:
        glibcs = ("2014", *(f"_2_{minor}" for minor in range(17, 37)))
        platforms = [f"--platform=manylinux{glibc}_{machine}" for glibc in glibcs]
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
        subprocess.run([*pip, "--only-binary=:all:", *platforms, "--target", root / SITE, *foreign], check=True)


def _needed() -> list[importlib.metadata.Distribution]:
    """What `lockgate[test]` installs, but for the browser's driver."""
    found, seen, waiting = {}, set(), [("lockgate", "test")]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted not in seen and name != "playwright":
            seen.add(wanted)
            package = importlib.metadata.distribution(name)
            found[package.name] = package
            for one in map(Requirement, package.requires or ()):
                if one.marker is None or one.marker.evaluate({"extra": extra}):
                    waiting += [(one.name, its_extra) for its_extra in one.extras or {""}]
    return list(found.values())


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)


def _compile(root: Path, folder: str) -> None:
    """Under emulation, compiling would take longer than the tests."""
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(root / folder, ddir=f"/{folder}", quiet=2, invalidation_mode=unchecked)
