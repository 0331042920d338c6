"""Puts a grant as someone typed it in the form that is stored, so that no later link or folder changes its meaning."""

from collections.abc import Callable, Sequence

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.grants import KINDS
from lockgate.capabilities.suggestions import suggestion
from lockgate.capabilities.urls import HostPattern


def split_grant(text: str) -> tuple[str, str]:
    kind, _, target = text.partition(":")
    return kind.strip().lower(), target


def stored_grant(text: str, resources: Sequence[str], resolve: Callable[[str, bool], str]) -> str:
    """`resolve` is given a path and whether it is to be written, and makes it canonical. Raises `ValueError`."""
    kind, target = split_grant(text)
    if kind not in KINDS or not target.strip():
        raise ValueError("a grant is read:PATH, write:PATH, web:HOST, send:ADDRESS or use:NAME")
    match kind:
        case "web":
            return f"web:{HostPattern.parse(target)}"
        case "send":
            return f"send:{parse_address(target)}"
        case "use":
            if target not in resources:
                raise ValueError(f"the policy has nothing of that name{suggestion(target, list(resources))}")
            return f"use:{target}"
    return f"{kind}:{resolve(target, kind == 'write')}"
