"""Finds the secrets in a program's folders, by name and by how each file starts.

Installed packages are published, and full of certificates and test keys, so they are passed over. A
file is read again only when it has changed. A keeper does not know the policy's own secrets, so it names the files
that have changed. The kernel looks for those secrets in them, and says which are worth reading again for a private key.
"""

import contextlib
import functools
import os
import re
import stat
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lockgate.capabilities.guards import KEY_WORDS, PRIVATE_KEY, Guards, matches_name
from lockgate.capabilities.programs import ACCEPTABLE as ACCEPTABLE
from lockgate.capabilities.programs import HOLDS_A_KEY, LOOKS_SECRET
from lockgate.capabilities.scopes import beneath
from lockgate.workers.keeper import disk, git, tree
from lockgate.workers.keeper.listing import Listing
from lockgate.workers.keeper.tree import Entry, Tree

SNIFFED_BYTES = 64 * 1024
_PASSED_OVER = re.compile(r"/(?:node_modules|site-packages|dist-packages|__pycache__|\.git/objects)(?=/|\Z)")

# Files of these names usually hold only certificates or settings.
_SECRET_ONLY_WITH = {".pem": rb"PRIVATE KEY", ".npmrc": rb"(?i)_auth|_password|key\s*=|://[^/\s]*@"}

Sift = Callable[[list[str], Callable[[], object]], list[str]]
"""Leaves out the files that were read and do not mention a private key. It calls the function while they are read."""


@dataclass(frozen=True)
class _Search:
    guards: Guards
    spellings: int
    searched: Tree
    reasons: dict[str, str]


_LAST: "weakref.WeakKeyDictionary[Listing, _Search]" = weakref.WeakKeyDictionary()


def secrets_in(listing: Listing, guards: Guards, spellings: int, sift: Sift) -> tuple[Tree, dict[str, str]]:
    """The folder as it is now, and each secret's path with words that complete "PATH ...".

    It may have been listed already, for its size. The kernel then reads those files while it is listed again, and
    afterwards whatever has changed in between. `sift` gets the files that have changed or gone.
    """
    last = _LAST.get(listing)
    if last is None or (last.guards, last.spellings) != (guards, spellings):
        last = _Search(guards, spellings, {}, {})
    refreshed = functools.cache(listing.refresh)
    if listing.entries:
        last = _LAST[listing] = _search(last, listing.root, listing.entries, sift, meanwhile=refreshed)
    last = _LAST[listing] = _search(last, listing.root, refreshed(), sift, meanwhile=refreshed)
    return last.searched, last.reasons


def _search(last: _Search, root: str, now: Tree, sift: Sift, meanwhile: Callable[[], object]) -> _Search:
    differing, reasons = tree.differing(last.searched, now), dict(last.reasons)
    for path in differing if reasons else ():
        reasons.pop(path, None)
    changed = [path for path in differing if not is_passed_over(root, path)]
    files = [path for path in changed if path in last.searched or path not in now or not now[path].is_folder]

    @functools.cache
    def by_name() -> dict[str, str | None]:
        present = (path for path in changed if path in now)
        named = (path for path in present if now[path].kind != "file" or _has_secret_name(last.guards, path))
        return {path: _reason(last.guards, path, now[path]) for path in named}

    doubtful = sift(files, lambda: (meanwhile(), by_name())) if files else ()
    unnamed = (path for path in doubtful if path in now and path not in by_name())
    by_content = {path: _reason(last.guards, path, now[path]) for path in unnamed}
    reasons |= {path: reason for path, reason in (by_name() | by_content).items() if reason}
    return _Search(last.guards, last.spellings, now, reasons)


def files_in_history(readable: Sequence[str], path: str, now: Tree, edited: dict[str, str]) -> list[str]:
    """The files at a secret-looking path, if git's objects show them all in any case, or did until a program's edit."""
    inside = [one for one in now if one.startswith(f"{path}/")] if now[path].is_folder else [path]
    files = [one for one in inside if not now[one].is_folder]
    shown = (edited.get(one) == repr(now[one].stamp) or git.has_content_of(one, tuple(readable)) for one in files)
    return files if all(shown) else []


def other_names(hidden: dict[str, str], trees: list[Tree]) -> dict[str, str]:
    """The hard links to hidden files, each with the reason of the file that it is a name of."""
    reasons = {}
    for path, reason in hidden.items():
        with contextlib.suppress(OSError):
            if (status := disk.describe(path)).st_nlink > 1 and stat.S_ISREG(status.st_mode):
                reasons[status.st_ino] = reason
    entries = (one for now in trees for one in now.items()) if reasons else ()
    return {path: reasons[entry.inode] for path, entry in entries if entry.inode in reasons and entry.kind == "file"}


def is_passed_over(root: str, path: str) -> bool:
    """By a name beneath the root, so that one of these can itself be granted."""
    found = _PASSED_OVER.search(path)
    return found is not None and any(match.end() > len(root) for match in _PASSED_OVER.finditer(path, found.start()))


def is_revealed(path: str, named: Sequence[str], reveal: Sequence[tuple[str, Sequence[str]]]) -> bool:
    """Whether a grant names that very file, or the `reveal` of a folder around it matches its name."""
    by_policy = any(beneath(path, folder) and matches_name(path, patterns) for folder, patterns in reveal)
    return by_policy or (path in named and not os.path.isdir(path))


def _reason(guards: Guards, path: str, entry: Entry) -> str | None:
    if entry.kind == "closed":
        return "cannot be searched for secrets" if _could_be_entered(path) else None
    if entry.kind == "folder":
        # A virtual environment is often called `.env`.
        secret = guards.looks_secret(path) and not guards.looks_secret(os.path.dirname(path))
        return LOOKS_SECRET if secret and not os.path.isfile(f"{path}/pyvenv.cfg") else None
    if entry.kind != "file" or not entry.size:
        return None
    try:
        if ((status := disk.describe(path)).st_dev, status.st_ino) in guards.identities:
            return "is a link to Lockgate's own policy or secrets"
        descriptor, _ = disk.open_file(path)
    except OSError as error:
        tree.raise_if_passing(error)
        return "cannot be searched for secrets" if _is_own(path) else None
    with open(descriptor, "rb") as file:
        start = file.read(SNIFFED_BYTES)
    if KEY_WORDS in start and PRIVATE_KEY.search(start):
        return HOLDS_A_KEY
    return LOOKS_SECRET if _named_as_secret(guards, path, start) else None


def _has_secret_name(guards: Guards, path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return guards.looks_secret(f"/.docker/{name}" if folder.endswith("/.docker") else f"/{name}")


def _named_as_secret(guards: Guards, path: str, start: bytes) -> bool:
    if not _has_secret_name(guards, path):
        return False
    needed = next((mark for ending, mark in _SECRET_ONLY_WITH.items() if path.lower().endswith(ending)), None)
    return needed is None or re.search(needed, start) is not None


def _could_be_entered(path: str) -> bool:
    return _is_own(path) or os.access(path, os.X_OK)


def _is_own(path: str) -> bool:
    """Its owner can change its mode. One that cannot even be looked at is taken to be theirs."""
    try:
        return disk.describe(path).st_uid == os.geteuid()
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
