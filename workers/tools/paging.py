"""Cuts text to size: into a line, or into pages, reading no further than the page asked for.

The pages, joined, are the text: a page ends with a line where it can, and within one where it must.
A page also ends when it has its fill of pictures, and only the page asked for draws them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from lockgate.workers import Image, Item, ToolError

PAGE = 40_000
PICTURES = 5
"""On one page."""

PageNumber = Annotated[int, "Which page of a long result.", Field(ge=1)]


class Picture:
    """Its caption stands in the text, where it belongs."""

    def __init__(self, caption: str, draw: Callable[[], Image]) -> None:
        self.caption, self.draw = caption, draw


class Heading(str):
    """The line that opens a PDF's page, a sheet or a slide. A search gives it in place of a line's number."""

    @classmethod
    def of(cls, place: str, detail: str = "") -> "Heading":
        heading = cls(f"[{place}{detail}]\n")
        heading.place = place
        return heading

    place: str


Piece = str | Picture


@dataclass(frozen=True)
class Page:
    text: str
    number: int
    lines_before: int
    more: bool
    pictures: tuple[Picture, ...] = ()

    def closed(self, *notes: str) -> str:
        """The text, with one closing line if there is more of it or anything to note."""
        onward = f"There is more: call again with page={self.number + 1}." if self.more else ""
        if closing := " ".join(filter(None, (*notes, onward))):
            separator = "\n" if self.text and not self.text.endswith("\n") else ""
            return f"{self.text}{separator}[{closing}]"
        return self.text

    def item(self, *notes: str) -> Item:
        """The closed text, with its pictures drawn. One that is damaged costs the page nothing else."""
        images, faults = [], []
        for picture in self.pictures:
            try:
                images.append(picture.draw())
            except ToolError as error:
                if self.text.strip() == picture.caption and not self.more:
                    raise
                faults.append(f"{picture.caption} could not be shown: {error}")
        return Item(self.closed(*faults, *notes), images=images)


def one_line(text: str, longest: int = 1_000) -> str:
    line = " ".join(text.split())
    return line if len(line) <= longest else line[: longest - 1] + "…"


def page_of(pieces: Iterable[Piece], number: int) -> Page:
    for page in _pages(pieces):
        if page.number == number:
            return page
    raise ToolError(f"There is no page {number}: the last is page {page.number}.")


def _pages(pieces: Iterable[Piece]) -> Iterator[Page]:
    held, number, lines = "", 1, 0
    pictures: list[tuple[int, Picture]] = []
    """Each with the place in `held` at which its caption ends."""
    for piece in pieces:
        if len(pictures) == PICTURES and isinstance(piece, Picture | Heading):
            yield Page(held, number, lines, True, tuple(picture for _, picture in pictures))
            held, number, lines, pictures = "", number + 1, lines + held.count("\n"), []
        if isinstance(piece, Picture):
            held += f"{piece.caption}\n"
            pictures.append((len(held), piece))
        else:
            held += piece
        start = 0
        while len(held) - start > PAGE:
            end = held.rfind("\n", start + PAGE // 2, start + PAGE) + 1 or start + PAGE
            text = held[start:end]
            yield Page(text, number, lines, True, tuple(picture for at, picture in pictures if start < at <= end))
            start, number, lines = end, number + 1, lines + text.count("\n")
        held, pictures = held[start:], [(at - start, picture) for at, picture in pictures if at > start]
    yield Page(held, number, lines, False, tuple(picture for _, picture in pictures))
