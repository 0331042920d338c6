"""Path resolution, on a scratch tree with links in and out of a granted folder.

A path is taken as a tool's argument, and as a name under a folder's handle. Whatever is then opened is,
by its inode, a file inside the folder, and is the file that the system finds by that path.
"""

import functools
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.places import locate
from lockgate.capabilities.scopes import FileScope, FolderScope
from lockgate.kernel.requests import files
from lockgate.sandbox import disk
from lockgate.workers.gate.grants import Grant
from lockgate.workers.policy.load import load

MAX_PARTS = 12
"""The folder lies deeper than this, so that no input climbs out of the scratch tree."""

_LINKS = {"near": "sub/b", "into": "sub", "away": "../outside", "leak": "../outside/c", "up": "..", "loop": "loop"}


@dataclass(frozen=True)
class _Tree:
    scratch: tempfile.TemporaryDirectory[str]
    root: str
    grant: Grant
    inside: frozenset[int]


def seeds() -> list[bytes]:
    paths = ["a", "sub/b", "./sub//../a", ".env", "../root-two/d", "../outside/c", "missing/../a", "/root/a", *_LINKS]
    paths += ["into/b", "away/c", "away/../root/a", "up/root/a", "loop/../leak", "whole/c", "sub/back/a", "pipe"]
    return [path.encode() for path in paths]


def run(data: bytes) -> bool:
    tree, text = _tree(), data.decode(errors="replace")
    if text.count("/") >= MAX_PARTS:
        return False
    # An absolute path, and the home folder, are both moved into the scratch tree.
    text = os.path.dirname(tree.root) + text if text.startswith("/") else f"./{text}"
    return any([_as_argument(tree, text), _under_handle(tree, text)])


def _as_argument(tree: _Tree, text: str) -> bool:
    try:
        path = locate(text, tree.root)
    except ValueError:
        return False
    if tree.grant.bars_file(path, write=False) is not None or (inode := _opened(path)) is None:
        return False
    assert inode in tree.inside, "a grant gave a file outside its folder, or a secret one"
    assert locate(path, tree.root) == FileScope(path=path).path, "resolving it again changes it"
    spelled = os.path.join(tree.root, text)
    assert not os.path.exists(spelled) or os.stat(spelled).st_ino == inode, "the system finds another file"
    return True


def _under_handle(tree: _Tree, text: str) -> bool:
    call: Any = SimpleNamespace(stop=lambda rule, reason: Refuse("denied", reason))
    claims: Any = SimpleNamespace(scope=FolderScope(path=tree.root, level="internal"))
    try:
        path = files._path_in(call, claims, text)
    except Refuse:
        return False
    assert Path(FileScope(path=path).path).is_relative_to(tree.root), "a handle names a path outside its folder"
    if tree.grant.bars_file(path, write=False) is not None or (inode := _opened(path)) is None:
        return False
    assert inode in tree.inside, "a handle gave a file outside its folder, or a secret one"
    return True


def _opened(path: str) -> int | None:
    try:
        descriptor, status = disk.open_file(path)
    except OSError:
        return None
    os.close(descriptor)
    return status.st_ino


@functools.cache
def _tree() -> _Tree:
    scratch = tempfile.TemporaryDirectory(prefix="lockgate-fuzz-")
    root = Path(scratch.name).resolve().joinpath(*["deep"] * MAX_PARTS, "root")
    for name in ("a", "sub/b", ".env", "../outside/c", "../root-two/d"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    for name, target in (_LINKS | {"whole": str(root.parent / "outside"), "sub/back": ".."}).items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    policy = load(None, str(root.parent / "state"))
    grant = Grant.of(policy, str(root), (f"read:{root}",))
    inside = frozenset((root / name).stat().st_ino for name in ("a", "sub/b"))
    return _Tree(scratch, str(root), grant, inside)
