"""The owner's word on a file's or a note's label. It is the only way that one falls, and it is recorded."""

import os.path

from lockgate.capabilities.control import Relabel, Relabelled
from lockgate.capabilities.labels import Label
from lockgate.capabilities.memory import NOTE_PREFIX
from lockgate.capabilities.reach import sourced
from lockgate.kernel.calls.survey import file_label
from lockgate.kernel.commands.opening import known_level, person
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Misuse
from lockgate.kernel.front import Front
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.sessions import label_facts
from lockgate.kernel.store.blobs import label_of, with_labels
from lockgate.kernel.store.file_labels import Left
from lockgate.workers.policy.load import Policy


async def relabel(kernel: Kernel, front: Front, command: Relabel) -> None:
    grant, ledger = Grant.of(*kernel.rules(), "/", ()), kernel.store.ledger
    is_note = command.path.startswith(NOTE_PREFIX)
    with kernel.store.database.transaction():
        done = _note(kernel, grant.policy, command) if is_note else _file(kernel, grant, command)
        if _changes(command) or command.reset:
            facts = {"before": label_facts(done.before, grant.policy), "label": label_facts(done.label, grant.policy)}
            what = "note" if is_note else "file"
            ledger.append(None, "relabel", {"actor": person(), what: ledger.digest(done.path), **facts})
    await front.emit(done)


def _file(kernel: Kernel, grant: Grant, command: Relabel) -> Relabelled:
    """A link has a label of its own, for its name and target. What it leads to is left as it is."""
    folder, name = os.path.split(command.path)
    labels, path = kernel.store.file_labels, os.path.normpath(os.path.join(os.path.realpath(folder), name))
    before, declared = file_label(grant, path, labels.get(path)), file_label(grant, path, None)
    wanted = _wanted(grant.policy, command, path, before)
    if _changes(command) and not (os.path.islink(path) or os.path.isfile(path)):
        raise Misuse(f"{path} is not a file; a folder is labelled under [files] in the policy")
    if command.reset:
        labels.remove(path)
    elif _changes(command):
        labels.put(path, Left(wanted, overrides=declared.level))
    return Relabelled(path=path, before=before, label=file_label(grant, path, labels.get(path)))


def _note(kernel: Kernel, policy: Policy, command: Relabel) -> Relabelled:
    """A reset returns a note to its writer's label."""
    found = kernel.store.blobs.list("note", name=command.path.removeprefix(NOTE_PREFIX))
    if not found:
        raise Misuse(f"there is no {command.path[:80]!r}; the recall tool shows each note's id")
    head, before = found[0].head, sourced(policy.table, command.path, label_of(found[0].head))
    wanted = _wanted(policy, command, command.path, before)
    if _changes(command) or command.reset:
        head = with_labels(head, relabelled=None if command.reset else wanted)
        kernel.store.blobs.put("note", None, found[0].name, head, replace=True)
    return Relabelled(path=command.path, before=before, label=sourced(policy.table, command.path, label_of(head)))


def _changes(command: Relabel) -> bool:
    return command.level is not None or command.topics is not None or command.trusted is not None


def _wanted(policy: Policy, command: Relabel, source: str, before: Label) -> Label:
    return policy.levels.label(
        source,
        known_level(policy, command.level) or before.level,
        topics=before.topics if command.topics is None else tuple(one.lower() for one in command.topics),
        readers=before.readers or (),
        trusted=before.trusted if command.trusted is None else command.trusted,
        authors=() if command.trusted else before.authors,
    )
