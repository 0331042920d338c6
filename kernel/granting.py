"""Takes the grants that a person types or a session delegates, and refuses any that could give nothing."""

import os.path

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.clock import Deadline
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.gating import Delegate
from lockgate.capabilities.grants import KINDS, Grant
from lockgate.capabilities.places import locate
from lockgate.capabilities.policy import Table
from lockgate.capabilities.stored.record import Record
from lockgate.capabilities.suggestions import suggestion
from lockgate.capabilities.urls import HostPattern


def canonical_grant(text: str, table: Table, folder: str) -> str:
    """A grant as typed, in the form that is stored, so that no later link or folder changes its meaning."""
    kind, _, target = text.partition(":")
    kind = kind.strip().lower()
    try:
        if kind not in KINDS or not target.strip():
            raise ValueError("a grant is read:PATH, write:PATH, web:HOST, send:ADDRESS or use:NAME")
        return f"{kind}:{_canonical_target(kind, target, table, folder)}"
    except ValueError as error:
        raise Misuse(f"cannot grant {text!r}: {error}") from None


def _canonical_target(kind: str, target: str, table: Table, folder: str) -> str:
    match kind:
        case "web":
            return str(HostPattern.parse(target))
        case "send":
            return parse_address(target)
        case "use":
            if target not in table.resources:
                raise ValueError(f"the policy has nothing of that name{suggestion(target, list(table.resources))}")
            return target
    path = locate(target, folder)
    if kind == "read" and not os.path.exists(path):
        raise ValueError(f"{path} does not exist")
    return path


def check_grant(grant: Grant) -> None:
    for root in grant.roots if grant.explicit else ():
        if bar := grant.bars_file(root.path, write=root.write):
            raise Misuse(f"cannot grant {root.path}: it {bar}")
    shell = grant.table.resource("shell", "shell")
    listed = (*grant.table.web, *(shell.program.hosts if shell and shell.program else ()))
    for pattern in grant.hosts if grant.table.path is not None else ():
        if pattern.host != "*" and not any(one.covers(pattern) for one in listed):
            raise Misuse(f"cannot grant {pattern}: it is not among the policy's [web] hosts")


def child_record(parent: str, record: Record, grant: Grant, request: Delegate) -> Record:
    """With a narrower grant and no longer a life than its parent's."""
    if record.gateway or len(record.narrowed) >= grant.table.limits.delegation_depth:
        raise Misuse("this session may not delegate further")
    seconds = min(request.seconds, record.expires.left()) if record.expires else request.seconds
    narrowed = (*record.narrowed, tuple(_within(grant, text) for text in request.grants))
    changes = {"narrowed": narrowed, "expires": Deadline.after(seconds), "task": "", "audience": None}
    return record.model_copy(update=changes | {"parent": parent})


def _within(grant: Grant, text: str) -> str:
    """One message for every fault, or it would tell what exists outside the grant."""
    beyond = Misuse(f"{text[:200]!r} is not a grant within this task's own, such as read:PATH or web:HOST")
    try:
        kind, _, target = canonical_grant(text, grant.table, grant.folder).partition(":")
    except Misuse:
        raise beyond from None
    match kind:
        case "web":
            given = all(any(one.covers(HostPattern.parse(target)) for one in layer.hosts) for layer in grant.layers)
        case "send":
            given = grant.bars_recipient(target) is None
        case "use":
            given = target in grant.uses
        case _:
            given = grant.bars_file(target, write=kind == "write") is None
    if not given:
        raise beyond
    return f"{kind}:{target}"
