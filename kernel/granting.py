"""Takes the grants that a person types, and refuses any that could give nothing."""

import os.path

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.grants import KINDS, Grant
from lockgate.capabilities.places import locate
from lockgate.capabilities.policy import Table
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
