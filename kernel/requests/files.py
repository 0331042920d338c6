"""Reads, lists and writes for file and folder handles.

A reader opens a file and then looks up its label; a writer stores the label and then replaces the
file. So content is never seen under a lower label than its writer's.
"""

import hashlib
import os
import stat
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Literal, TypeVar

import trio

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.fields import MASK
from lockgate.capabilities.gating import PREVIEWED, Writes
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.guards import PRIVATE_KEY
from lockgate.capabilities.handles import Claims
from lockgate.capabilities.labels import Label, StoredLabel
from lockgate.capabilities.reach import file_label, shown_path, sourced
from lockgate.capabilities.replies import Chunk, Contents, Done, Listing, Listings
from lockgate.capabilities.requests import ListFolder, ListFolders, OpenFile, Read, ReadFiles, WriteFile
from lockgate.capabilities.scopes import MAX_PATH, ContactsScope, FileScope, FolderScope, beneath
from lockgate.kernel.brokers import files
from lockgate.kernel.call import Call
from lockgate.kernel.permit import Permit
from lockgate.kernel.programs.keepers import checked
from lockgate.kernel.programs.looking import INCLUDED
from lockgate.kernel.secrets import holds_mask
from lockgate.kernel.sources import Source
from lockgate.kernel.spool import Spool
from lockgate.kernel.store.undo import Change
from lockgate.sandbox import disk

MAX_ENTRIES = 20_000

Found = TypeVar("Found")


async def open_file(call: Call, request: OpenFile) -> Chunk:
    claims = call.present(request.handle)
    call.check_room()
    if isinstance(claims.scope, ContactsScope):
        source = open_named(await call.permit(claims, claims.scope), call)
        return await call.read(Read(stream=call.add(source, call.meter(claims, claims.scope))))
    path = _path_in(call, claims, request.path)
    then, permit = _versions(call), await _permit_read(call, claims, path)
    source, start = files.open_file(permit)
    try:
        if _versions(call) != then:
            await _permit_read(call, claims, path)
        check_content(permit.grant, path, start, write=False)
    except BaseException:
        await source.close()
        raise
    if isinstance(claims.scope, FileScope):
        call.seen[path] = _version(start.status)
    meter = call.meter(claims, FileScope(path=path))

    def charge(size: int) -> None:
        # A program writes in place, so an open file can come to hold more than it did.
        if (left := call.context.kernel.store.file_labels.get(path)) is not None:
            call.has_read(file_label(permit.grant, path, left))
        meter(size)

    return await call.read(Read(stream=call.add(source, charge)))


def open_named(permit: Permit, call: Call) -> Source:
    """The file of one of the policy's resources. Each piece also takes the label of any session that has written it."""
    table, path = permit.grant.table, permit.path
    call.has_read(permit.bounds.label)
    source, _ = files.open_file(permit)

    async def read() -> tuple[bytes, bool]:
        piece = await source.read()
        if (left := call.context.kernel.store.file_labels.get(path)) is not None:
            call.read_own_writing = True
            for label in (left.label, *left.marks):
                call.has_read(sourced(table, shown_path(path, permit.grant.folder), label))
        return piece

    return Source(read, source.close)


async def read_files(call: Call, request: ReadFiles) -> Contents:
    claims, paths, grant, found = await _together(call, request, files.read_files)
    shown = {path: one.data for path, one in found.items() if not _withheld(grant, path, one, write=False)}
    call.charge(claims, len(whole := b"".join(shown.values())))
    if (secrets := call.context.kernel.secrets).appear_in(whole):
        shown = {path: secrets.strike_bytes(data) for path, data in shown.items()}
    return Contents(files=tuple(map(shown.get, paths)))


async def list_folders(call: Call, request: ListFolders) -> Listings:
    claims, paths, grant, found = await _together(call, request, files.list_folders)
    return Listings(folders=tuple(map((await _listings(call, claims, grant, found)).get, paths)))


async def list_folder(call: Call, request: ListFolder) -> Listing:
    claims = _present_folder(call, request.handle)
    path = _path_in(call, claims, request.path)
    found = await files.list_folder(await _permit_read(call, claims, path), request.part * MAX_ENTRIES, MAX_ENTRIES)
    # A program may have begun to write here meanwhile.
    grant = (await _permit_read(call, claims, path)).grant
    return (await _listings(call, claims, grant, {path: found}))[path]


async def _together(
    call: Call, request: ReadFiles | ListFolders, broker: Callable[[Permit], Awaitable[dict[str, Found]]]
) -> tuple[Claims, list[str], Grant, dict[str, Found]]:
    """Decide, open, and decide again if anything has changed meanwhile."""
    claims = _present_folder(call, request.handle, max(len(request.paths), 1))
    paths = [_path_in(call, claims, path) for path in request.paths]
    if not paths:
        return claims, paths, call.context.grant(), {}
    then, permit = _versions(call), await _permit_all(call, claims, paths)
    found = await broker(permit)
    if _versions(call) != then:
        permit = await _permit_all(call, claims, paths)
    return claims, paths, permit.grant, found


async def _listings(call: Call, claims: Claims, grant: Grant, found: dict[str, files.Entries]) -> dict[str, Listing]:
    assert isinstance(claims.scope, FolderScope)
    kernel, listings = call.context.kernel, {}
    stored = {path: left for folder in found for path, left in kernel.store.file_labels.inside(folder).items()}
    visibles, label = await trio.to_thread.run_sync(visible, grant, claims.scope, found, stored)
    call.has_read(label)
    call.read_own_writing |= bool(stored)
    for folder, shown in visibles.items():
        names, count = kernel.secrets.strike_each([name for name, _ in shown]), len(found[folder])
        listed = tuple((name, _type(status), status.st_size) for name, (_, status) in zip(names, shown, strict=True))
        listings[folder] = Listing(entries=listed, hidden=count - len(shown), cut=count == MAX_ENTRIES)
    return listings


async def write_file(call: Call, request: WriteFile) -> Done:
    data = call.unstage_spool(request.data)
    claims = call.present(request.handle)
    scope = claims.scope
    if not isinstance(scope, FileScope) or not scope.write:
        raise call.stop("handle", "That is not a handle for writing a file.")
    kernel, path = call.context.kernel, scope.path
    writers = kernel.backgrounds.paused(lambda one: any(beneath(path, root) for root in one.extent.writable))
    async with writers, kernel.one_write:
        await _write(await call.permit(claims, scope, payload=data), call, data)
    call.seen.pop(scope.path, None)
    return Done()


async def _write(permit: Permit, call: Call, data: Spool) -> None:
    with files.reported(permit):
        await _check_autorun(call, permit.grant, permit.path)
    old = await files.present_content(permit, before := Spool(folder=call.context.kernel.state_path))
    _check_write(call, permit.grant, permit.path, old)
    await _check_words(call, permit, data, before, exists=old is not None)
    copy, draft = _keep_copy(call, permit, data, before if old else None)
    try:
        await files.replace_file(permit, data, old, draft)
    except Refuse:
        call.context.kernel.store.undo.remove(copy)
        raise


def _present_folder(call: Call, handle: str, uses: int = 1) -> Claims:
    if not isinstance((claims := call.present(handle, uses)).scope, FolderScope):
        raise call.stop("handle", "That is not a folder's handle.")
    return claims


def _versions(call: Call) -> object:
    """Of the stored labels and the policy. While it is the same, a decision to read stands."""
    return call.context.kernel.store.database.version(), call.context.compiled.serial


def _path_in(call: Call, claims: Claims, relative: str) -> str:
    scope = claims.scope
    if not isinstance(scope, FileScope | FolderScope):
        raise call.stop("handle", "That is not a file's or a folder's handle.")
    path = os.path.normpath(os.path.join(scope.path, relative))
    inside = beneath(path, scope.path) if isinstance(scope, FolderScope) else path == scope.path
    if not inside or "\0" in path or path.startswith("//") or len(path) > MAX_PATH:
        raise call.stop("handle", "That path is outside the handle.")
    return path


async def _permit_read(call: Call, claims: Claims, path: str) -> Permit:
    """A folder's handle passes over, with no more said, what a listing would have hidden."""
    stored = call.context.kernel.store.file_labels.get(path)
    if isinstance(claims.scope, FolderScope):
        grant = call.context.grant()
        if _passed_over(grant, claims.scope, path, file_label(grant, path, stored)):
            raise Refuse("denied", f"{shown_path(path, grant.folder)} is hidden from this folder's handle")
    permit = await call.permit(claims, FileScope(path=path))
    call.has_read(permit.bounds.label)
    call.read_own_writing |= stored is not None
    return permit


async def _permit_all(call: Call, claims: Claims, paths: list[str]) -> Permit:
    """One path is decided for each group that no grant, mark or label tells apart."""
    labels, grant = call.context.kernel.store.file_labels, call.context.grant()
    deciding, stored = grant.deciding_path(mark.path for mark in labels.marks()), labels.among(paths)
    firsts = dict[object, str]()
    for path in paths:
        firsts.setdefault((deciding(path), stored.get(path)), path)
    # The person's rules go by the topics that have been read, so one more is decided after all the groups.
    decided = [*firsts.values(), *paths[1:2]] if call.order.every_use else firsts.values()
    permits = [await _permit_read(call, claims, path) for path in decided]
    if permits[-1].grant.table is not grant.table:
        raise Refuse("failed", "the policy changed while those files were decided; try again")
    return replace(permits[-1], paths=tuple(paths))


def _passed_over(grant: Grant, scope: FolderScope, path: str, label: Label) -> bool:
    return grant.table.levels.above(label.level, scope.level) or grant.bars_file(path, write=False) is not None


def visible(
    grant: Grant, scope: FolderScope, found: dict[str, files.Entries], stored: dict[str, StoredLabel]
) -> tuple[dict[str, files.Entries], Label]:
    """The entries to show of each folder, and the label of their names, which the sessions that wrote them chose."""
    shown, names = dict[str, files.Entries](), Label(level=grant.table.levels.lowest)
    deciding, hidden = grant.deciding_path(), dict[object, bool]()
    for folder, entries in found.items():
        shown[folder], prefix = [], os.path.join(folder, "")
        for name, status in (entry for entry in entries if not _is_private(grant, entry[1])):
            left = stored.get(path := prefix + name)
            if (group := (deciding(path), left)) not in hidden:
                label = file_label(grant, path, left)
                hidden[group] = _passed_over(grant, scope, path, label)
                names = grant.table.levels.join(names, label) if left and not hidden[group] else names
            if not hidden[group]:
                shown[folder].append((name, status))
    return shown, names


def check_content(grant: Grant, path: str, content: files.Content, *, write: bool) -> None:
    if why := _withheld(grant, path, content, write=write):
        raise Refuse("denied", f"{shown_path(path, grant.folder)} {why}")


def _withheld(grant: Grant, path: str, content: files.Content, *, write: bool) -> str | None:
    if _is_private(grant, content.status):
        return "is a link to Lockgate's own policy or secrets, which no grant gives"
    if PRIVATE_KEY.search(content.data, 0, files.SNIFFED_BYTES) and not grant.reveals(path, write=write):
        return "holds a private key; to use it, name it in a --grant"
    return None


async def _check_autorun(call: Call, grant: Grant, path: str) -> None:
    """The grant has barred those that are known by their names. Links and git's settings make others."""
    root, name = grant.root_of(path, write=True), shown_path(path, grant.folder)
    assert root is not None
    kernel, why = call.context.kernel, ""
    asked = path, root.path, [one.name for one in kernel.store.blobs.list(INCLUDED)]
    if not grant.names(path, write=True):
        keeper = kernel.keepers.of(call.context.session.id, grant.table.sandbox)
        why = await keeper.work(grant.guards, None, lambda peer, _: checked(str, peer.ask("refusal", *asked) or ""))
    if why:
        raise call.stop("grant", f"{name} {why}; to change it, name it in --grant write:PATH.", name)


def _check_write(call: Call, grant: Grant, path: str, old: files.Content | None) -> None:
    name = shown_path(path, grant.folder)
    if path in call.seen and (old is None or call.seen[path] != _version(old.status)):
        raise Refuse("failed", f"{name} changed after this call read it; read it again")
    if old is None:
        return
    check_content(grant, path, old, write=True)
    if not old.status.st_mode & 0o222:
        raise Refuse("failed", f"{name} is read-only")


async def _check_words(call: Call, permit: Permit, data: Spool, old: Spool, *, exists: bool) -> None:
    """The gate is not shown a file that is labelled above what the session knows."""
    levels, path = permit.grant.table.levels, permit.path
    name, masked = shown_path(path, permit.grant.folder), exists and holds_mask(data)
    if masked and (not holds_mask(old) or call.context.kernel.secrets.appear_in(old)):
        raise call.stop("mask", f"{name} would get {MASK} in place of a real secret; edit that file yourself.", name)
    hidden = permit.bounds.label is not None and levels.above(permit.bounds.label.level, permit.label.level)
    if masked and hidden:
        raise call.stop("mask", f"{name} could get {MASK} in place of a real secret; read it first.", name)
    if masked or (levels.private(permit.label) and path.lower().endswith((*PREVIEWED,))):
        by_person = call.context.kernel.store.file_labels.get(path) is None
        question = Writes(form="file", name=name, label=permit.label, by_person=by_person, masked=masked)
        await call.check_words(question, data, b"" if hidden else old)


def _keep_copy(call: Call, permit: Permit, data: Spool, before: Spool | None) -> tuple[int, str]:
    """Store the undo copy, and the label on the file and on the folders made for it, ahead of the write."""
    session, store, path = call.context.session, call.context.kernel.store, permit.path
    after = hashlib.sha256()
    for piece in data:
        after.update(piece)
    change = Change(path=path, after=after.hexdigest(), folders=disk.missing_folders(path), label=permit.bounds.label)
    with session.change():
        for written in (*change.folders, path):
            left = store.file_labels.settled(written) or StoredLabel(permit.label)
            store.file_labels.put(
                written, StoredLabel(permit.grant.table.levels.join(permit.label, left.label), left.overrides)
            )
        return store.undo.keep(session.id, change, before), change.draft


def _is_private(grant: Grant, status: os.stat_result) -> bool:
    return (status.st_dev, status.st_ino) in grant.guards.identities


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _type(status: os.stat_result) -> Literal["file", "folder", "other"]:
    return "file" if stat.S_ISREG(status.st_mode) else "folder" if stat.S_ISDIR(status.st_mode) else "other"
