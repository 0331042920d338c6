"""Reads git's configuration as git does, and knows which settings cannot make git run a program.

The list is of what is safe. A setting that is not on it, such as one from a newer git, counts as unsafe.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SAFE_KEYS = {
    "author": "name email",
    "branch": "autosetupmerge autosetuprebase sort",
    "branch.*": "remote pushremote merge rebase description vscode-merge-base github-pr-owner-number gh-merge-base",
    "checkout": "defaultremote",
    "commit": "cleanup verbose",
    "committer": "name email",
    "core": (
        "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf eol "
        "safecrlf quotepath abbrev longpaths compression whitespace sparsecheckout sparsecheckoutcone untrackedcache"
    ),
    "diff": "algorithm renames context colormoved",
    "extensions": "objectformat refstorage worktreeconfig partialclone relativeworktrees",
    "fetch": "prune prunetags",
    "gc": "auto",
    "index": "sparse version",
    "init": "defaultbranch",
    "lfs": "repositoryformatversion",
    "log": "date decorate follow",
    "maintenance": "auto",
    "merge": "ff conflictstyle log",
    "pull": "rebase ff",
    "push": "default autosetupremote followtags",
    "rebase": "autostash autosquash updaterefs",
    "remote.*": "url fetch tagopt prune mirror promisor partialclonefilter gh-resolved",
    "rerere": "enabled autoupdate",
    "status": "short branch showuntrackedfiles",
    "submodule": "active",
    "submodule.*": "url path active branch update shallow ignore fetchrecursesubmodules",
    "tag": "sort",
    "user": "name email",
}
_SAFE_SECTIONS = ("advice", "color")
# These can hold an address, and `helper::address` or an unknown scheme names a program.
_ADDRESSES = ("url", "remote", "pushremote")
_PLAIN_ADDRESS = re.compile(r"(?:https?|ssh|git|file)://[^-].*|(?!-|[\w+.-]+::|.*://).*")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")

# Atomic groups, since before Python 3.11.5 a possessive group can keep part of a repetition that failed.
_TOKEN = re.compile(
    r"""[ \t\n]+ | [#;][^\n]*
    | \[ (?P<section>[A-Za-z0-9.-]+) (?: [ \t]+ " (?P<subsection> (?: [^"\\\n] | \\[^\n] )* ) " )? \]
    | (?P<key>[A-Za-z][A-Za-z0-9-]*) [ \t]*
      (?: = (?P<value> (?> (?: [^"\\\n#;] | \\. | " (?> (?: [^"\\\n] | \\. )* ) " )* ) ) (?= [\n#;] ) | (?=\n) )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPED = {"n": "\n", "t": "\t", "b": "\b", "\n": "", '"': '"', "\\": "\\"}


class Setting(NamedTuple):
    section: str
    subsection: str | None
    key: str
    value: str

    @property
    def name(self) -> str:
        """In lower case, with a star for any subsection: `remote.*.url`."""
        return f"{self.section}.{self.key}" if self.subsection is None else f"{self.section}.*.{self.key}"


def settings(content: bytes) -> Iterator[Setting]:
    """In order. Raises ValueError at the first thing that git could not read, or might read otherwise."""
    text = content.decode(errors="surrogateescape").removeprefix("\ufeff").replace("\r\n", "\n") + "\n"
    section, subsection, at = "", None, 0
    while at < len(text):
        token = _TOKEN.match(text, at)
        if token is None or _CONTROL.search(token[0]):
            raise ValueError("that is not a git configuration")
        at = token.end()
        if token["section"] is not None:
            section, subsection = _heading(token["section"], token["subsection"])
        elif token["key"] is not None:
            value = "true" if token["value"] is None else _unquoted(token["value"])
            yield Setting(section, subsection, token["key"].lower(), value)


def unsafe_settings(content: bytes) -> list[Setting]:
    """A branch or a remote may be renamed, so its name is left out."""
    found = (one for one in settings(content) if not _is_safe(one))
    return [one._replace(subsection="") if one.section in ("branch", "remote") else one for one in found]


def _is_safe(setting: Setting) -> bool:
    group, _, key = setting.name.rpartition(".")
    if _CONTROL.search(setting.value) or ("\n" in setting.value and key != "description"):
        return False
    if setting.section in _SAFE_SECTIONS:
        return True
    if key in _ADDRESSES and not _PLAIN_ADDRESS.fullmatch(setting.value):
        return False
    if key == "update" and setting.value not in ("checkout", "rebase", "merge", "none"):
        return False
    return key in _SAFE_KEYS.get(group, "").split()


def _heading(name: str, quoted: str | None) -> tuple[str, str | None]:
    """`[a.b]` is an older spelling of `[a "b"]`."""
    section, dot, rest = name.lower().partition(".")
    parts = [*([rest] if dot else []), *([] if quoted is None else [re.sub(r"\\(.)", r"\1", quoted)])]
    return section, ".".join(parts) if parts else None


def _unquoted(raw: str) -> str:
    def replace(match: re.Match[str]) -> str:
        if match[1] is not None and match[1] not in _ESCAPED:
            raise ValueError("that is not a git configuration")
        return "" if match[1] is None else _ESCAPED[match[1]]

    # Git drops white space until the value has begun, and neither empty quotes nor a joined line begin it.
    bare = re.sub(r'\A(?:[ \t]|""|\\\n)+', "", raw).rstrip(" \t")
    return re.sub(r'\\(.)|"', replace, bare, flags=re.DOTALL)
