"""The owner's word on a file's or a note's label. It is the only way that one falls, and it is recorded."""

import os.path

from lockgate.capabilities.control import Relabel, Relabelled
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.grants import grant_of
from lockgate.capabilities.labels import Label, StoredLabel
from lockgate.capabilities.policy import Table
from lockgate.capabilities.reach import file_label, sourced
from lockgate.capabilities.stored.record import label_facts
from lockgate.kernel.commands.opening import person
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.store.blobs import Blobs, label_of, with_labels
from lockgate.kernel.store.file_labels import FileLabels


async def relabel(kernel: Kernel, front: Front, command: Relabel) -> None:
    table, store, is_note = (await kernel.policies.current()).table, kernel.store, command.path.startswith("note:")
    with store.database.transaction():
        done = _note(store.blobs, table, command) if is_note else _file(store.file_labels, table, command)
        if _changes(command) or command.reset:
            facts = {"before": label_facts(done.before, table), "label": label_facts(done.label, table)}
            what = "note" if is_note else "file"
            store.ledger.append(None, "relabel", {"actor": person(), what: store.ledger.digest(done.path), **facts})
    await front.emit(done)


def _file(labels: FileLabels, table: Table, command: Relabel) -> Relabelled:
    """A link has a label of its own, for its name and target. What it leads to is left as it is."""
    folder, name = os.path.split(command.path)
    grant, path = grant_of(table, "/", ()), os.path.normpath(os.path.join(os.path.realpath(folder), name))
    before, declared = file_label(grant, path, labels.get(path)), file_label(grant, path, None)
    wanted = _wanted(table, command, path, before)
    if _changes(command) and not (os.path.islink(path) or os.path.isfile(path)):
        raise Misuse(f"{path} is not a file; a folder is labelled under [files] in the policy")
    if command.reset:
        labels.remove(path)
    elif _changes(command):
        labels.put(path, StoredLabel(wanted, overrides=declared.level))
    return Relabelled(path=path, before=before, label=file_label(grant, path, labels.get(path)))


def _note(blobs: Blobs, table: Table, command: Relabel) -> Relabelled:
    """A reset returns a note to its writer's label."""
    path, found = command.path, blobs.list("note", name=command.path.removeprefix("note:"))
    if not found:
        raise Misuse(f"there is no {path[:80]!r}; the recall tool shows each note's id")
    before = sourced(table, path, label_of(head := found[0].head))
    if _changes(command) or command.reset:
        head = with_labels(head, relabelled=None if command.reset else _wanted(table, command, path, before))
        blobs.put("note", None, found[0].name, head, blobs.body("note", found[0].name), replace=True)
    return Relabelled(path=path, before=before, label=sourced(table, path, label_of(head)))


def _changes(command: Relabel) -> bool:
    return command.level is not None or command.topics is not None or command.trusted is not None


def _wanted(table: Table, command: Relabel, source: str, before: Label) -> Label:
    return table.levels.label(
        source,
        command.level or before.level,
        topics=before.topics if command.topics is None else tuple(one.lower() for one in command.topics),
        readers=before.readers or (),
        trusted=before.trusted if command.trusted is None else command.trusted,
        authors=() if command.trusted else before.authors,
    )
