"""The short strings in a plugin's source. They are the names of the columns, keys and choices that it looks for."""

import itertools
import re
import site
from collections.abc import Iterator
from pathlib import Path

MAX_FILES, MAX_BYTES, MAX_WORDS = 50, 256 * 1024, 300
_QUOTED = re.compile(r"""(?<![\w"'])[rb]?(["'])([^"'\\\n{}]{1,30})\1""")


def words_of(places: tuple[str, ...], package: str | None) -> list[str]:
    """`places` are what its workers may read. The source is only searched, never parsed or imported."""
    words: dict[str, None] = {}
    for file in itertools.islice(_sources(places, package), MAX_FILES):
        with file.open(encoding="utf-8", errors="replace") as source:
            words |= dict.fromkeys(word for _, word in _QUOTED.findall(source.read(MAX_BYTES)) if word.count(" ") < 2)
    return list(words)[:MAX_WORDS]


def _sources(places: tuple[str, ...], package: str | None) -> Iterator[Path]:
    top = (package or "").partition(".")[0]
    roots = [Path(one) for one in places if Path(one).name != "site-packages"]
    if top:
        roots += [Path(one, name) for one in (*places, *site.getsitepackages()) for name in (top, f"{top}.py")]
    for root in roots:
        files = sorted(root.rglob("*.py")) if root.is_dir() else [root]
        yield from (one for one in files if one.is_file() and not one.is_symlink())
