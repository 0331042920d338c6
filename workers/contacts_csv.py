"""The rows of an address book that Google or Outlook has exported as CSV, with its headings in English.

A name vouches for the addresses beside it, so a file whose cells may have slipped is refused.
"""

import csv
import io
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

from lockgate.workers.errors import ToolError

LINES_BEFORE_HEADINGS = 10
LONGEST_VALUE = 4_000

# Outlook's "Title" is Mr or Dr. Google has changed its headings, and both sets are about.
_HEADINGS = {
    "name": "name",
    "given": "firstname|givenname",
    "middle": "middlename|additionalname",
    "family": "lastname|familyname",
    "nickname": "nickname",
    "address": "email[0-9]*(address|value)",
    "display": "email[0-9]*displayname",
    "phone": "phone[0-9]+value|(primary|home|business|mobile|other|car|companymain)phone[0-9]*",
    "organisation": "company|department|organization[0-9]*(name|department)",
    "title": "jobtitle|organization[0-9]*title",
}


def rows_in(text: str) -> Iterator[dict[str, list[str]]] | None:
    """The values in each row, by the keys of `_HEADINGS`. None if it is not such an export."""
    lines = io.StringIO(text)
    for number, line in enumerate(itertools.islice(lines, LINES_BEFORE_HEADINGS + 1), 1):
        for separator in ",;\t":
            fields = [_field(heading) for heading in line[:100_000].split(separator)]
            if {"address", "phone"} & {*fields} and {"name", "given", "family"} & {*fields}:
                return _rows(lines, separator, fields, number)
    return None


def _field(heading: str) -> str | None:
    plain = re.sub("[^a-z0-9]", "", heading.lower())
    return next((field for field, pattern in _HEADINGS.items() if re.fullmatch(pattern, plain)), None)


def _rows(lines: io.StringIO, separator: str, fields: list[str | None], above: int) -> Iterator[dict[str, list[str]]]:
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), above + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(fields) :]):
                raise csv.Error("it has more cells than there are headings")
            yield _values(fields, cells)
            start = above + reader.line_num + 1
    except csv.Error as error:
        raise ToolError(f"The address book's row at line {start} is damaged ({error}). Export it again.") from None


def _values(fields: list[str | None], cells: list[str]) -> dict[str, list[str]]:
    row: dict[str, list[str]] = defaultdict(list)
    for field, cell in zip(fields, cells, strict=False):
        if field and cell and len(cell) <= LONGEST_VALUE:
            # Google puts several values in one cell.
            row[field] += filter(None, (" ".join(value.split()) for value in cell.split(":::")))
    if any(address.lower().startswith("/o=") for address in row["address"]):
        # For a colleague, Outlook gives a path in Exchange, and the address only in "Ann Lee (ann@example.com)".
        row["address"] += [found[1] for name in row["display"] if (found := re.search(r"\(([^()\s]+)\)$", name))]
    return row
