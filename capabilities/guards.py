"""Paths that a granted folder does not give.

Lockgate's policy, state and secrets are outside every grant, and the code that it runs is outside
every grant to write. Secret-looking files, and files that some other program will execute later,
need a grant that names them.
"""

import fnmatch
import os.path
import re
from collections.abc import Sequence

from lockgate.capabilities.scopes import beneath
from lockgate.capabilities.values import Value

KEY_WORDS = b"PRIVATE KEY"
PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:\s|\\r|\\n)+(?:[\w+/]{40}|Proc-Type)")


class Guards(Value):
    private: tuple[str, ...]
    identities: frozenset[tuple[int, int]]
    """Device and inode of the private files, which a hard link shares."""
    code: tuple[str, ...]
    secret_looking: re.Pattern[str]
    """A match covers just one name in a path, from the slash before it."""
    not_secret: tuple[str, ...]
    autorun: re.Pattern[str]

    def is_private(self, path: str) -> bool:
        return _under_any(path, self.private)

    def is_code(self, path: str) -> bool:
        return _under_any(path, self.code)

    def runs_later(self, path: str) -> bool:
        return self.autorun.search(path) is not None

    def looks_secret(self, path: str) -> bool:
        return self.secret_looking.search(path) is not None and not matches_name(path, self.not_secret)


def matches_name(path: str, patterns: Sequence[str]) -> bool:
    name = os.path.basename(path).lower()
    return any(fnmatch.fnmatchcase(name, pattern.lower()) for pattern in patterns)


def _under_any(path: str, roots: tuple[str, ...]) -> bool:
    """Without regard to case, since some file systems have none."""
    folded = path.lower()
    return any(beneath(folded, root.lower()) for root in roots)
