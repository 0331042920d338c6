"""Where each key and table stands in a policy's text, so that a whole entry can be added or removed by its lines.

tomlkit counts a comment as part of the table above it. A person means it for the table right below.
"""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass

KeyPath = tuple[str, ...]
"""An entry of a list is named by its index."""

_PIECE = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|[\[\]{}\n]|[^\s"'#\[\]{}]+''', re.S
)


@dataclass(frozen=True)
class _Statement:
    """A table's header, a key with its value, or an item of a list that has its lines to itself."""

    path: KeyPath
    lines: range
    header: bool


def line_of(text: str, path: KeyPath) -> int | None:
    """The number of the first line that states `path`, or else the nearest table or key around it."""
    statements = list(_statements(text))
    around = (path[:length] for length in range(len(path), 0, -1))
    return next((one.lines.start + 1 for part in around for one in statements if _within(one, part)), None)


def without(text: str, path: KeyPath) -> str:
    """The comment right above each of its tables or keys goes with it. Every other comment stays where it is."""
    lines, gone = text.split("\n"), set[int]()
    for statement in (one for one in _statements(text) if _within(one, path)):
        start = statement.lines.start
        while start > 0 and _is_comment(lines[start - 1]) and start - 1 not in gone:
            start -= 1
        gone.update(range(start, statement.lines.stop))
    kept: list[str] = []
    for number, line in enumerate(lines):
        doubled = number - 1 in gone and not line.strip() and not (kept and kept[-1].strip())
        kept += [] if number in gone or doubled else [line]
    return "\n".join(kept)


def with_table(text: str, table: str, added: str) -> str:
    """`added` goes after the last entry of `table`, or with none at the end."""
    lines = text.removesuffix("\n").split("\n") if text else []
    ends, in_section = [], False
    for statement in _statements(text):
        in_section = _within(statement, (table,)) or (in_section and not statement.header)
        ends += [statement.lines.stop] * in_section
    end = below = max(ends, default=len(lines))
    while below < len(lines) and _is_comment(lines[below]):
        below += 1
    if below == len(lines) or not lines[below].strip():
        end = below  # those comments head no other table
    before, after = lines[end - 1 : end], lines[end : end + 1]
    lines[end:end] = [*[""] * any(map(str.strip, before)), added.strip("\n"), *[""] * any(map(str.strip, after))]
    return "\n".join(lines) + "\n"


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _within(statement: _Statement, path: KeyPath) -> bool:
    return statement.path[: len(path)] == path


def _statements(text: str) -> Iterator[_Statement]:
    """`text` is valid TOML."""
    lines, table, counts = text.split("\n"), tuple[str, ...](), dict[KeyPath, int]()
    for span in _spans(text):
        source = "\n".join(lines[span.start : span.stop]).lstrip()
        keys, value = _keys(tomllib.loads(source))
        if not source.startswith("["):
            yield _Statement((*table, *keys), span, False)
            first = span.start + 1
            items = list(_spans("\n".join(lines[first : span.stop - 1])))
            for index, item in enumerate(items if isinstance(value, list) and len(value) == len(items) else ()):
                yield _Statement((*table, *keys, str(index)), range(first + item.start, first + item.stop), False)
            continue
        table = ()
        for depth, key in enumerate(keys, 1):
            table += (key,)
            if depth == len(keys) and source.startswith("[["):
                counts[table] = counts.get(table, 0) + 1
            table += (str(counts[table] - 1),) if table in counts else ()
        yield _Statement(table, span, True)


def _spans(text: str) -> Iterator[range]:
    line, start, depth = 0, None, 0
    for piece in _PIECE.findall(text + "\n"):
        if start is None and piece[0] not in "#\n":
            start = line
        line += piece.count("\n")
        depth += (piece in "[{") - (piece in "]}")
        if piece == "\n" and depth == 0 and start is not None:
            yield range(start, line)
            start = None


def _keys(value: object) -> tuple[KeyPath, object]:
    keys: KeyPath = ()
    while isinstance(value, dict) and len(value) == 1:
        ((key, value),) = value.items()
        keys += (key,)
    return keys, value
