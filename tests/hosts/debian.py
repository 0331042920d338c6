"""Unpacks packages of Debian 12, for any architecture, into a folder. It needs no root and installs nothing."""

import getpass
import re
import subprocess
from pathlib import Path

SOURCES = """\
deb http://deb.debian.org/debian bookworm main
deb http://deb.debian.org/debian-security bookworm-security main
"""
UNUSED = ("./usr/share/doc", "./usr/share/locale", "./usr/share/man")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Archive:
    """apt, with lists and downloads of its own in `folder`."""

    def __init__(self, folder: Path, architecture: str) -> None:
        self._folder, self._architecture = folder, architecture
        for name in ("lists/partial", "archives/partial", "none"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / "status").touch()
        (folder / "sources.list").write_text(SOURCES.replace("deb ", f"deb [signed-by={KEYRING}] "))
        self._apt("apt-get", "update", "-qq")

    def unpack(self, packages: list[str], root: Path) -> None:
        """With all that they depend on. Their scripts are not run."""
        self._apt("apt-get", "clean")
        self._apt("apt-get", "install", "-qq", "--download-only", "--no-install-recommends", *packages)
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / "usr" / name).mkdir(parents=True)
            (root / name).symlink_to(f"usr/{name}")
        for package in sorted(self._folder.glob("archives/*.deb")):
            _extract(package, root, "--keep-directory-symlink", *(f"--exclude={path}" for path in UNUSED))

    def unpack_kernel(self, series: str, folder: Path) -> None:
        """The newest of a series, as built for clouds: it has ext4 and NVMe built in, and so needs no initrd."""
        pattern = rf"^linux-image-{re.escape(series)}\..*-cloud-{self._architecture}-unsigned$"
        names = re.findall(r"^\S+", self._apt("apt-cache", "search", "--names-only", pattern), re.MULTILINE)
        if not names:
            raise SystemExit(f"Debian 12 has no Linux {series} for {self._architecture}")
        self._apt("apt-get", "download", "-qq", max(names, key=lambda name: [*map(int, re.findall(r"\d+", name))]))
        (package,) = self._folder.glob("*.deb")
        _extract(package, folder, "./boot")
        package.unlink()

    def _apt(self, program: str, *arguments: str) -> str:
        settings = {
            "APT::Architecture": self._architecture,
            "APT::Architectures": self._architecture,
            "APT::Sandbox::User": getpass.getuser(),  # under root, apt's own user may be unable to reach the folder
            "Dir::State": self._folder,
            "Dir::State::status": self._folder / "status",
            "Dir::Cache": self._folder,
            "Dir::Etc::sourcelist": self._folder / "sources.list",
            "Dir::Etc::sourceparts": self._folder / "none",
        }
        command = [program, *(f"-o{name}={value}" for name, value in settings.items()), *arguments]
        return subprocess.run(command, cwd=self._folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def _extract(package: Path, folder: Path, *options: str) -> None:
    files = subprocess.run(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder, *options], input=files, check=True)
