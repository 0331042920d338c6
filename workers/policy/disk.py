"""The disk as the compiler sees it. The kernel does the looking, with its own home folder and permissions."""

import fnmatch
import stat
from collections.abc import Callable

from lockgate.capabilities.compiling import Look, Seen


class Disk:
    def __init__(self, look: Callable[[Look], Seen]) -> None:
        self._look = look
        self._seen: dict[tuple[str, bool], Seen] = {}

    def resolve(self, path: str) -> str:
        """With `~` and links resolved. A relative path starts at the policy's folder."""
        return self._see(path).path

    def identity(self, path: str) -> tuple[int, int] | None:
        status = self._see(path).status
        return None if status is None else status[1:]

    def is_file(self, path: str) -> bool:
        return (status := self._see(path).status) is not None and stat.S_ISREG(status[0])

    def is_folder(self, path: str) -> bool:
        return (status := self._see(path).status) is not None and stat.S_ISDIR(status[0])

    def names(self, folder: str, pattern: str) -> list[str]:
        """Sorted, and without the hidden ones."""
        names = fnmatch.filter(self._see(folder, inside=True).names, pattern)
        return sorted(name for name in names if not name.startswith("."))

    def metadata(self, path: str) -> str | None:
        data = self._see(path, inside=True).data
        return None if data is None else data.decode()

    def _see(self, path: str, *, inside: bool = False) -> Seen:
        if "\0" in path:
            raise ValueError("a path may not hold a NUL character")
        if (path, inside) not in self._seen:
            self._seen[path, inside] = self._look(Look(path=path, inside=inside))
        return self._seen[path, inside]
