"""The manual's pages, and the examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def example(mark, language="python"):
    """The one block that holds `mark`."""
    (block,) = (block for page in PAGES for block in blocks(page, language) if mark in block)
    return block


def spans(page):
    """What stands in backticks, outside blocks."""
    return re.findall(r"`([^`]+)`", re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M))
