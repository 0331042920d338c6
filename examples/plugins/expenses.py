"""An example plugin: totals a CSV file of expenses, and can write the totals out."""

import csv
import io
from collections import defaultdict
from decimal import Decimal, DecimalException
from typing import Annotated

from lockgate.workers import ReadableFile, ToolError, WritableFile, tool


@tool
def total_expenses(
    sheet: Annotated[ReadableFile, "A CSV file with an `amount` column, as in 1234.50."],
    by: Annotated[str, "The column to group by."] = "category",
    report: Annotated[WritableFile | None, "Where to save the totals, if anywhere."] = None,
) -> str:
    """Add up expenses, grouped by a column."""
    rows = csv.DictReader(io.StringIO(sheet.read_text()), restval="")
    for column in ("amount", by):
        if column not in (rows.fieldnames or ()):
            raise ToolError(f"{sheet.name} has no column {column!r}. It has: {rows.fieldnames}.")
    totals: defaultdict[str, Decimal] = defaultdict(Decimal)
    for row in rows:
        try:
            totals[row[by]] += Decimal(row["amount"])
        except DecimalException:
            raise ToolError(f"Line {rows.line_num}: {row['amount']!r} is not an amount.") from None
    text = "".join(f"{group}: {total}\n" for group, total in sorted(totals.items()))
    if report:
        report.write_text(text)
    return text
