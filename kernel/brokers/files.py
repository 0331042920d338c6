"""Opens, lists and replaces what a permit names. No link is followed."""

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import NamedTuple

import trio

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.fields import CHUNK
from lockgate.capabilities.reach import shown_path
from lockgate.capabilities.requests import MAX_STAGED
from lockgate.capabilities.scopes import FileScope
from lockgate.kernel.permit import Permit
from lockgate.kernel.sources import Source
from lockgate.kernel.spool import Spool
from lockgate.sandbox import disk

SNIFFED_BYTES = 16 * 1024
FEW_ENTRIES = 128

Entries = list[tuple[str, os.stat_result]]


class Content(NamedTuple):
    data: bytes
    status: os.stat_result


def open_file(permit: Permit) -> tuple[Source, Content]:
    """All of it, to be read later, and its first bytes."""
    with reported(permit), contextlib.ExitStack() as undo:
        descriptor, status = disk.open_file(permit.path)
        undo.callback(os.close, descriptor)
        start = Content(os.pread(descriptor, SNIFFED_BYTES, 0), status)
        undo.pop_all()

    async def read() -> tuple[bytes, bool]:
        with reported(permit):
            data = os.read(descriptor, CHUNK)
        return data, len(data) < CHUNK

    async def close() -> None:
        os.close(descriptor)

    return Source(read, close), start


async def read_files(permit: Permit) -> dict[str, Content]:
    """Those of its paths that are files, and fit in one chunk together."""
    found = await trio.to_thread.run_sync(list, disk.small_files(permit.paths, CHUNK))
    return {path: Content(data, status) for path, data, status in found}


async def list_folder(permit: Permit, start: int, most: int) -> Entries:
    with reported(permit):
        return await trio.to_thread.run_sync(lambda: disk.entries_of(disk.open_folder(permit.path), most, start))


async def list_folders(permit: Permit) -> dict[str, Entries]:
    """Those of its paths that are small folders."""

    def small() -> Iterator[tuple[str, Entries]]:
        for path in permit.paths:
            with contextlib.suppress(OSError):
                if len(found := disk.entries_of(disk.open_folder(path), FEW_ENTRIES)) < FEW_ENTRIES:
                    yield path, found

    return await trio.to_thread.run_sync(lambda: dict(small()))


async def present_content(permit: Permit, copy: Spool, most: int = MAX_STAGED) -> Content | None:
    """Puts what a write would replace in `copy`, and gives its first bytes."""
    try:
        source, start = open_file(permit)
    except Refuse as refusal:
        if refusal.cause == "missing":
            return None
        raise
    with reported(permit):
        if start.status.st_size > most:
            await source.close()
            raise OSError(errno.EFBIG, f"It is over {most:,} bytes, the most that can be kept for undo")
        if len(await source.fill(copy, most)) < start.status.st_size:
            raise OSError(errno.EIO, "It could not be read to its end")
    return start


async def replace_file(permit: Permit, data: Spool, old: Content | None, draft: str) -> None:
    assert isinstance(permit.use, FileScope) and permit.use.write
    with reported(permit), trio.CancelScope(shield=True):
        await trio.to_thread.run_sync(disk.replace, permit.path, data, old and old.status, draft)


@contextlib.contextmanager
def reported(permit: Permit) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = f"{shown_path(permit.path, permit.grant.folder)}: {error.strerror}"
        raise Refuse("missing" if isinstance(error, FileNotFoundError) else "failed", reason) from None
