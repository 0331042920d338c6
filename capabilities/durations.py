"""Lengths of time as people write them."""

import re

_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_PART = re.compile(
    r"(\d+(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)\s*"
)


def parse_duration(duration: str) -> float:
    """The seconds in `90s`, `10m`, `1h30m` or `2 days`. Raises `ValueError`, for a bare number too."""
    text = duration.strip().lower()
    if not text or _PART.sub("", text):
        raise ValueError(f"{duration!r} is not a length of time, such as 90s, 10m or 1h30m")
    return sum(float(number) * _UNITS[unit[0]] for number, unit in _PART.findall(text))
