"""Refuses a session's grants that could give nothing, and narrows those of a child."""

import os.path

from lockgate.capabilities.clock import Deadline
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.gating import Delegate
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.stored.record import Record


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
    """With no longer a life than its parent's. Whatever grants the gate names, they can only take away."""
    layers = () if request.grants is None else (tuple(map(_without_links, request.grants)),)
    too_deep = len(record.narrowed) >= grant.table.limits.delegation_depth if layers else record.parent is not None
    if record.gateway or too_deep:
        raise Misuse("this session may not delegate further")
    seconds = min(request.seconds, record.expires.left()) if record.expires else request.seconds
    narrowed = record.narrowed + layers
    changes = {"narrowed": narrowed, "expires": Deadline.after(seconds), "task": "", "audience": None}
    return record.model_copy(update=changes | {"parent": parent})


def _without_links(stored: str) -> str:
    """Every check of a path assumes that it is canonical, and a gate's word for that is not enough."""
    kind, _, target = stored.partition(":")
    return f"{kind}:{os.path.realpath(target)}" if kind in ("read", "write") else stored
