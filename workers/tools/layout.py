"""Turns words with places on a page into lines, and keeps each cell of a table under its heading.

A PDF has no tables, only text that lines up. So an empty cell is known only by the room that it leaves.
"""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

JUMP = "\t"

_GAP = 0.75
"""A wider one, in heights of a line, parts two cells."""
_WRAPPED = 6
"""More lines than this with a single cell end a table."""
_PROSE = 30
"""Rows whose cells are all this long are columns of running text."""
_MARKER = re.compile(r"\W|\(?\w{1,2}[.)]")
_FIGURES = re.compile(r"[\W\d]*\d[\W\d]*")


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def level_with(self, other: "Box") -> bool:
        return min(self.top, other.top) - max(self.bottom, other.bottom) >= min(self.height, other.height) / 2

    def gap_to(self, other: "Box") -> float:
        """Across the page. Negative if one is above the other."""
        return max(other.left - self.right, self.left - other.right)

    def around(self, other: "Box") -> "Box":
        left, bottom = min(self.left, other.left), min(self.bottom, other.bottom)
        return Box(left, bottom, max(self.right, other.right), max(self.top, other.top))


class Run(NamedTuple):
    text: str
    box: Box


Row = list[Run]


def laid_out(words: list[Run], entered: list[Run]) -> str:
    """`words` are in the order of reading, and `JUMP` stands where the page leaves room and has no space.

    `entered` is what lies over the page, such as a form's values. It goes beside the text that it is level with.
    """
    runs = list(_joined(words, []))
    if len(runs) > 20 and sum(len(run.text) == 1 and run.text.isalpha() for run in runs) > 0.8 * len(runs):
        return "".join(run.text for run in runs + entered)  # Written downwards.
    split = [row for row in _rows(_downwards(runs)) if len(row) > 1]
    prose = sum(all(len(run.text) >= _PROSE for run in row) for row in split)
    if not entered and (not split or prose > max(len(split) / 3, 2)):
        rows = _rows(runs)
    else:
        rows = _rows(_downwards([*(_joined(words, split) if split else runs), *entered]))
    return "\n".join(line for block in _blocks(rows) for line in _lines(block))


def _joined(words: list[Run], table: list[Row]) -> Iterator[Run]:
    """Unbroken stretches of one line. In `table`, a figure ends its cell where another row's next cell starts."""
    starts = {round(run.box.left) for row in table for run in row[1:]}
    text, box, space = "", Box(0, 0, 0, 0), ""
    for word, place in words:
        if word.isspace():
            space += word
            continue
        reach = max(box.height, place.height) * (4 if len(text) < 5 and space and _MARKER.fullmatch(text) else 1)
        in_line = space == JUMP and round(place.left) in starts and _FIGURES.fullmatch(text.rpartition(" ")[2])
        cell = in_line and any(row[0].box.level_with(place) for row in table)
        if text and not cell and box.level_with(place) and box.gap_to(place) <= _GAP * reach:
            text, box = text + (space and " ") + word, box.around(place)
        else:
            if text:
                yield Run(text, box)
            text, box = word, place
        space = ""
    if text:
        yield Run(text, box)


def _downwards(runs: list[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: -(run.box.top + run.box.bottom))


def _rows(runs: list[Run]) -> list[Row]:
    rows: list[Row] = []
    for run in runs:
        if rows and min(rows[-1][0].box, rows[-1][-1].box, key=lambda box: box.height).level_with(run.box):
            rows[-1].append(run)
        else:
            rows.append([run])
    return [sorted(row, key=lambda run: run.box.left) for row in rows]


def _blocks(rows: list[Row]) -> Iterator[list[Row]]:
    block: list[Row] = []
    for single, group in itertools.groupby(rows, lambda row: len(row) == 1):
        stretch = list(group)
        if single and (not block or len(stretch) > _WRAPPED):
            yield block + stretch[:_WRAPPED]
            yield stretch[_WRAPPED:]
            block = []
        else:
            block += stretch
    yield block


def _lines(block: list[Row]) -> Iterator[str]:
    split = [row for row in block if len(row) > 1]
    if len(split) < 2:
        yield from ("  ".join(run.text for run in row) for row in block)
        return
    columns = _columns(split)
    if len(columns) > 2 and all(any(_FIGURES.fullmatch(run.text) for run in row) for row in split):
        yield "(No headings were found for this table. A column that is empty all the way down is left out.)"
    for row in block:
        if len(row) == 1 and (len(under := _under(columns, row[0].box)) != 1 or under == [0]):
            yield row[0].text
            continue
        cells: list[list[str]] = [[] for _ in columns]
        for run in row:
            cells[_under(columns, run.box)[0]].append(run.text.replace("|", "\\|"))
        yield f"| {' | '.join(' '.join(cell) for cell in cells)} |"


def _under(columns: list[Box], box: Box) -> list[int]:
    return [at for at, column in enumerate(columns) if column.gap_to(box) <= 0]


def _columns(rows: list[Row]) -> list[Box]:
    """The fullest rows and narrowest cells go first, so that a cell across two columns does not make them one."""
    columns: list[Box] = []
    placed = ((-len(row), run.box.right - run.box.left, run.box) for row in rows for run in row)
    for _, _, box in sorted(placed):
        match _under(columns, box):
            case []:
                columns.append(box)
            case [only]:
                columns[only] = columns[only].around(box)
    return _with_their_figures(sorted(columns), rows)


def _with_their_figures(columns: list[Box], rows: list[Row]) -> list[Box]:
    """A spreadsheet sets a heading to the left and its figures to the right, where the two may not overlap."""
    held: list[dict[int, str]] = [{} for _ in columns]
    for number, row in enumerate(rows):
        for run in row:
            held[_under(columns, run.box)[0]][number] = run.text
    merged: list[Box] = []
    for at, column in enumerate(columns):
        heading = min(held[at - 1]) if at and len(held[at - 1]) == 1 else len(rows)
        figures = all(number > heading and _FIGURES.fullmatch(text) for number, text in held[at].items())
        # With a column that has no heading on its other side too, it is not known whose heading it is.
        if figures and held[at] and (at < 2 or heading in held[at - 2] or merged[-2] != columns[at - 2]):
            merged[-1] = merged[-1].around(column)
        else:
            merged.append(column)
    return merged
