"""Reads the copy of a folder that Lockgate 0.1.0 made before each command, in case it crashed during one.

That version kept no journal, so a change may be the command's or the person's. Nothing is put back. The differences
become the command's undo, which sets aside whatever it replaces. All of it blocks.
"""

import contextlib
import json
import os
import sqlite3

from lockgate.kernel.programs.changes import Differences
from lockgate.kernel.programs.copies import Copies
from lockgate.kernel.store.keys import Vault
from lockgate.workers.keeper import tree
from lockgate.workers.keeper.tree import Entry, Tree


def differences(file: str, vault: Vault, copies: Copies, root: str, now: Tree) -> Differences:
    if not os.path.exists(file):
        return {}
    with contextlib.closing(sqlite3.connect(file)) as old:

        def stored(table: str, column: str, key: str, purpose: str) -> bytes:
            found = old.execute(f"SELECT sealed FROM {table} WHERE {column} = ?", (key,)).fetchone()
            return b"" if found is None else vault.open(purpose, found[0])

        notes = (
            stored("notes", "name", vault.digest(os.fsencode(name)), "snapshot")
            for name in (root, f"changes to {root}")
        )
        whole, amendment = (json.loads(note or "{}") for note in notes)
        snapshot = whole | amendment if amendment.get("of") == whole.get("call") else whole
        if not snapshot.get("most"):
            return {}
        before = {path: Entry(*entry) for path, entry in (whole["entries"] | snapshot["entries"]).items() if entry}
        found: Differences = {}
        for path in {*before, *now}:
            was, entry = before.get(path), now.get(path)
            if tree.same(was, entry) or tree.under(path, snapshot["hidden"], root):
                continue
            for digest in was.content.split() if was and was.kind == "file" and was.content else ():
                copies.store(stored("pieces", "digest", digest, digest))
            found[path] = (
                was,
                tree.with_content(path, entry, copies.digest) if entry and entry.kind == "file" else entry,
            )
        return found
