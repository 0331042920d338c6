"""The kernel's own check of one scope, on the disk and the stored labels as they are now."""

import contextlib
import os
from dataclasses import replace

from lockgate.capabilities.gating import Surveyed
from lockgate.capabilities.proxying import ConnectionScope, connection_bounds
from lockgate.capabilities.reach import bounds_of
from lockgate.capabilities.scopes import FileScope, FolderScope, McpScope, Scope, ShellScope, beneath
from lockgate.kernel.context import Context
from lockgate.kernel.programs.extent import extent_of


def survey(context: Context, scope: Scope | ConnectionScope, name: str | None = None) -> Surveyed:
    """`name` is how the caller spelled it, so that a denial does not show where a link leads."""
    grant, labels, extent, stamp = context.grant(), context.kernel.store.file_labels, None, None
    if isinstance(scope, ConnectionScope):
        bounds, program = connection_bounds(scope, grant), scope.program
    else:
        stored = labels.get(scope.path) if isinstance(scope, FileScope | FolderScope) else None
        bounds = bounds_of(scope, grant, stored, name)
        program = scope.server if isinstance(scope, McpScope) else "shell" if isinstance(scope, ShellScope) else ""
    if program and bounds.barred is None:
        extent = replace(found := extent_of(program, grant), label=found.contents(labels)[0])
    if extent is not None and isinstance(scope, ShellScope):
        written = [one.stands_for for one in extent.folders if one.write]
        writable = (one for one in grant.table.paths if one.access in ("write", "inherit"))
        inner = (one for one in writable if any(beneath(one.path, it) for it in written))
        entries = (*filter(None, map(grant.table.labelling, written)), *inner)
        bounds = replace(bounds, shared_with=tuple(reader for entry in entries for reader in entry.shared_with))
    if isinstance(scope, FileScope) and bounds.barred is None:
        with contextlib.suppress(OSError):
            stamp = (status := os.lstat(scope.path)).st_ino, status.st_size, status.st_ctime_ns
    return Surveyed(scope=scope, bounds=bounds, extent=extent, stamp=stamp)
