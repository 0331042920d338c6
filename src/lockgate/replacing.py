"""Replaces the policy file for `lockgate init` and the dashboard: whole or not at all, and keeping what it replaces.

The file keeps its mode, owner and extended attributes, and a symbolic link to it stays a link. Earlier versions go to
the state folder, since a policy may hold a secret and no grant reaches there.
"""

import contextlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator

from lockgate.client import LockgateError, UsageError


def contents(path: str) -> bytes | None:
    """None if there is no file."""
    if not os.path.exists(path):
        return None
    if not os.path.isfile(path):
        raise UsageError(f"{path} is not a file")
    with open(path, "rb") as file:
        return file.read()


@contextlib.contextmanager
def drafted(path: str, data: bytes) -> Iterator[str]:
    """A file of mode 600 beside the policy, so that its relative paths mean the same."""
    folder = os.path.dirname(os.path.realpath(path))
    os.makedirs(folder, 0o700, exist_ok=True)
    draft = _new_file(folder, ".draft-", data)
    try:
        yield draft
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)


def replace(path: str, draft: str, old: bytes | None, state: str, *, force: bool = False) -> str | None:
    """Put `draft` in the place of exactly `old`. Returns where that is kept, if there was a file."""
    path, kept = os.path.realpath(path), None
    if contents(path) != old:
        raise UsageError(f"{path} has changed since it was read, so nothing was saved")
    if old is not None:
        status = os.stat(path)
        if not force and not status.st_mode & stat.S_IWUSR:
            raise LockgateError(f"{path} is read-only, so nothing was saved")
        if not force and status.st_nlink > 1:
            raise LockgateError(f"{path} has a hard link, which saving would break; edit it in an editor")
        os.chown(draft, status.st_uid, status.st_gid)
        shutil.copystat(path, draft)
        os.utime(draft)
        kept = _keep(old, state)
    os.replace(draft, path)
    return kept


def _keep(data: bytes, state: str) -> str:
    folder = os.path.join(state, "policies")
    for one in (state, folder):
        os.makedirs(one, 0o700, exist_ok=True)
    return _new_file(folder, time.strftime("%Y-%m-%dT%H%M%SZ-", time.gmtime()), data)


def _new_file(folder: str, prefix: str, data: bytes) -> str:
    descriptor, path = tempfile.mkstemp(".toml", prefix, folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
    except OSError:
        os.remove(path)
        raise
    return path
