"""Reads the copy of a folder that Lockgate 0.1.0 made before each command, in case it crashed during one.

That version kept no journal, so a change may be the command's or the person's. Nothing is put back. The differences
become the command's undo, which sets aside whatever it replaces.
"""

import json
import os

from lockgate.workers.keeper import tree
from lockgate.workers.keeper.copies import Copies
from lockgate.workers.keeper.tree import Entry, Tree
from lockgate.workers.keeper.versions import Differences


def differences(copies: Copies, root: str, now: Tree) -> Differences:
    notes = (copies.old("notes", copies.digest(os.fsencode(name))) for name in (root, f"changes to {root}"))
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
            copies.store(copies.old("pieces", digest))
        found[path] = was, tree.with_content(path, entry, copies.digest) if entry and entry.kind == "file" else entry
    return found
