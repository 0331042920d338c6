"""Ends a message about a name that is not known."""

import difflib


def suggestion(word: str, known: list[str]) -> str:
    if close := difflib.get_close_matches(word.lower(), known, n=1):
        return f"; did you mean {close[0]!r}?"
    return f"; choose from {', '.join(known)}" if known else ""
