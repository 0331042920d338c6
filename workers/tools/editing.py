"""Replaces text in a file's bytes. Every byte outside the match stays as it was, or nothing is changed."""

import re

from lockgate.workers import ToolError, encoding_of

_BREAK = re.compile(r"\r\n|\r(?!\n)|(?<!\r)\n")
_KEEP = "surrogateescape"
"""Carries a byte that does not decode through to the output."""


def replace(data: bytes, old: str, new: str, *, everywhere: bool, encoding: str | None) -> tuple[bytes, int]:
    """The new bytes, and how many places changed."""
    codec = _keeping_bom(encoding or encoding_of(data), data)
    text = _decoded(data, codec)
    # The model reads every line ending as LF, so each of its breaks matches any kind.
    pattern = re.compile(f"(?:{_BREAK.pattern})".join(map(re.escape, _BREAK.split(old))))
    first = pattern.search(text)
    if first is None:
        raise ToolError("`old` is not in the file. Read the file and copy the text exactly, spaces included.")
    if not everywhere and pattern.search(text, first.start() + 1):
        count = max(sum(1 for _ in pattern.finditer(text)), 2)
        raise ToolError(f"`old` occurs {count:,} times. Add some text around it, or set replace_all=true.")
    # Whoever spells out a CR is choosing the line endings.
    lines = [new] if "\r" in old + new else new.split("\n")
    usual = _BREAK.search(text)

    def spelled(match: re.Match[str]) -> str:
        nearby = _BREAK.search(text, match.start(), match.end() + 1_000) if len(lines) > 1 else None
        ending = _BREAK.match(text, nearby.start()) if nearby else usual
        return (ending[0] if ending else "\n").join(lines)

    edited, count = pattern.subn(spelled, text)
    try:
        return edited.encode(codec, _KEEP), count
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise ToolError(
            f"The file reads as {codec}, which has no {character!r}. Leave it out, or give the encoding."
        ) from None


def _keeping_bom(encoding: str, data: bytes) -> str:
    """The codec that treats a byte-order mark as a character, and so neither adds, drops nor swaps one."""
    name = encoding.lower().replace("_", "-")
    if name in ("utf-16", "utf-32"):
        return f"{name}-be" if data.startswith((b"\xfe\xff", b"\0\0\xfe\xff")) else f"{name}-le"
    return name.removesuffix("-sig")


def _decoded(data: bytes, codec: str) -> str:
    try:
        text = data.decode(codec, _KEEP)
        if text.encode(codec, _KEEP) == data:
            return text
    except LookupError:
        raise ToolError(f"{codec!r} is not a text encoding. Try utf-8, utf-16 or cp1252.") from None
    except UnicodeError:
        pass
    raise ToolError(f"The file cannot be edited as {codec} without changing other bytes, so it is unchanged.")
