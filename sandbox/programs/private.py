"""A program's private folders. Each set is locked while its warden lives, so any that is unlocked is stale."""

import fcntl
import os
import stat
from contextlib import suppress

from lockgate.sandbox.programs.descriptors import closed, link_to

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_XDG = {
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}


class Private:
    def __init__(self, homes: str, lasting: str | None = None) -> None:
        """With `lasting`, they are in that folder, which the kernel has made and locked, and the home is kept."""
        os.makedirs(homes, 0o700, exist_ok=True)
        sweep(homes)
        self._name = os.urandom(4).hex()  # short, since a socket's whole path must fit in 107 bytes
        self._lasts, self.path = lasting is not None, os.path.join(lasting or homes, "own" if lasting else self._name)
        self.home, self.temp, self.shared_memory = (os.path.join(self.path, name) for name in ("home", "tmp", "shm"))
        self.homes = os.open(homes, _FOLDER)
        # Holds off a sweep until the new folder is locked.
        fcntl.flock(self.homes, fcntl.LOCK_SH)
        os.makedirs(self.path, 0o700, exist_ok=self._lasts)
        self.descriptor = os.open(self.path, _FOLDER)
        fcntl.flock(self.descriptor, fcntl.LOCK_EX)
        fcntl.flock(self.homes, fcntl.LOCK_UN)
        _empty(self.descriptor, "home")
        for folder in self.folders:
            os.makedirs(folder, 0o700, exist_ok=self._lasts)

    @property
    def folders(self) -> tuple[str, ...]:
        return self.home, self.temp, self.shared_memory

    def variables(self) -> dict[str, str]:
        folders = {name: os.path.join(self.home, path) for name, path in _XDG.items()}
        return {"HOME": self.home, "TMPDIR": self.temp, "XDG_RUNTIME_DIR": self.temp, **folders}

    def remove(self) -> None:
        """Its descriptors are older than any mount made for the program, so this never descends into one."""
        _empty(self.descriptor, "home" if self._lasts else None)
        if not self._lasts:
            os.rmdir(self._name, dir_fd=self.homes)


def sweep(homes: str) -> None:
    with closed(os.open(homes, _FOLDER)) as parent:
        for name in os.listdir(parent):
            with suppress(OSError), closed(os.open(name, _FOLDER, dir_fd=parent)) as folder:
                fcntl.flock(parent, fcntl.LOCK_EX)
                try:
                    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                finally:
                    fcntl.flock(parent, fcntl.LOCK_UN)
                _empty(folder)
                os.rmdir(name, dir_fd=parent)


def _empty(top: int, kept: str | None = None) -> None:
    """Follows no link. Inner folders are moved to the top, so neither depth nor modes can stop it."""
    while names := set(os.listdir(top)) - {kept}:
        for name in names:
            if _unlink_or_unlock(top, name):
                _dissolve(top, name)


def _dissolve(top: int, name: str) -> None:
    with closed(os.open(name, _FOLDER, dir_fd=top)) as folder:
        for inner in os.listdir(folder):
            if _unlink_or_unlock(folder, inner):
                os.rename(inner, os.urandom(8).hex(), src_dir_fd=folder, dst_dir_fd=top)
    os.rmdir(name, dir_fd=top)


def _unlink_or_unlock(parent: int, name: str) -> bool:
    """True for a folder, which is left open to its owner."""
    try:
        os.unlink(name, dir_fd=parent)
    except IsADirectoryError:
        with closed(os.open(name, os.O_PATH | _FOLDER, dir_fd=parent)) as folder:
            os.chmod(link_to(folder), stat.S_IRWXU)
        return True
    return False
