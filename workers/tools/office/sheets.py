"""A sheet as lines: each row under its own number, and each cell under its column's letter."""

from collections.abc import Iterable, Iterator

from lockgate.workers.tools.paging import Heading

MAX_COLUMNS = 16_384
MAX_ROWS = 1_048_576


def sheet(name: str, rows: Iterable[tuple[int, dict[int, str]]], *, hidden: bool = False) -> Iterator[str]:
    """`rows` gives a row's number and its cells by column, both from 1. Empty rows are left out."""
    yield Heading.of(f"Sheet {' '.join(name.split())}", ", which is hidden" if hidden else "")
    width = 0
    for number, row in rows:
        cells = {column: " ".join(text.split()).replace("|", "\\|") for column, text in row.items() if text.strip()}
        if not cells:
            continue
        if max(cells) > width:
            width = max(cells)
            yield f"| Row | {' | '.join(map(_letters, range(1, width + 1)))} |\n"
        yield f"| {number} | {' | '.join(cells.get(column, '') for column in range(1, max(cells) + 1))} |\n"
    yield "\n" if width else "(It has no cells.)\n\n"


def _letters(column: int) -> str:
    rest, last = divmod(column - 1, 26)
    return (_letters(rest) if rest else "") + chr(ord("A") + last)
