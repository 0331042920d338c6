"""The one place where bytes become text: UTF-8 if they are that, else what chardet finds."""

import codecs
import io
from typing import BinaryIO

from lockgate.workers.errors import NotText, ToolError

SAMPLE = 1024 * 1024
"""The encoding is judged from this many bytes at the start."""

_BINARY = "The content is binary, or text in an unusual encoding."
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_LEGACY = (
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "koi8_r"),
    *("cp932", "euc_jp", "gb18030", "big5", "cp949"),
)
"""Left to choose among all its code pages, the library reads short Western text as rare ones."""
_SUPERSETS = {
    "ascii": None,
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "iso8859-11": "cp874",
    "tis-620": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
    "iso2022_jp": "iso2022_jp_ext",
}
"""What servers and mail programs mean by these names."""
_LABELS = {"windows-874": "cp874", "windows-949": "cp949", "windows-31j": "cp932", "iso-8859-8-i": "iso8859-8"}
"""Those that Python may not know."""


def codec_for(charset: str | None) -> str | None:
    """The codec that a header's charset stands for, or None if only the bytes can tell."""
    label = (charset or "ascii").strip().lower().removeprefix("x-")
    try:
        name = codecs.lookup(_LABELS.get(label, label)).name
        b"a".decode(name, "replace")  # Python has codecs that are not charsets, such as base64.
    except (LookupError, ValueError):
        return None
    return _SUPERSETS.get(name, name)


def encoding_of(data: bytes) -> str:
    """The codec for a file that starts with `data`. Raises NotText if it is binary."""
    sample = data[:SAMPLE]
    if len(sample) == SAMPLE and b"\0" not in sample:
        # A character cut in half would rule out the right encoding.
        sample = sample.rpartition(b"\n")[0] or sample
    if b"\0" not in sample and _is_utf8(sample):
        return "utf-8-sig"

    if b"\0" in sample and not any(_is_text(sample, codec) for codec in _WIDE):
        raise NotText(_BINARY)  # Whatever the library guessed, this would follow, and a search meets thousands.

    import chardet

    candidates = _WIDE if b"\0" in sample else _WIDE + _LEGACY
    found = chardet.detect(sample, max_bytes=SAMPLE, include_encodings=candidates, no_match_encoding=candidates[0])
    codec = codec_for(found["encoding"])
    if codec is None or not _is_text(sample, codec):
        raise NotText(_BINARY)
    return codec


def as_text(binary: BinaryIO, encoding: str | None = None) -> io.TextIOWrapper:
    """A binary file as streaming text. Lines end in LF, and a byte that does not decode reads as U+FFFD."""
    buffered = io.BufferedReader(binary, SAMPLE)  # type: ignore[type-var]  # Any readable file serves.
    try:
        return io.TextIOWrapper(buffered, encoding or encoding_of(buffered.peek()), errors="replace")
    except LookupError:
        raise ToolError(f"{encoding!r} is not a text encoding. Try utf-8, utf-16 or cp1252.") from None


def _is_utf8(sample: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample, final=len(sample) < SAMPLE)
    except UnicodeDecodeError:
        return False
    return True


def _is_text(sample: bytes, codec: str) -> bool:
    try:
        return "\0" not in codecs.getincrementaldecoder(codec)().decode(sample, final=len(sample) < SAMPLE)
    except UnicodeError:
        return False
